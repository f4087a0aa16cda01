"""The rows of each kind of file, as text, one at a time."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile

import charset_normalizer

from graphsym.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_DELIMITERS = ",;\t|"
_BLOCK_BYTES = 1 << 15
_SAMPLE_LINES = 40
_SAMPLE_LINE_LENGTH = 2000
_NOT_LAYOUT = re.compile(r"\x00| \|[^|\s][^|\n]*\|")  # NUL, and the bars and commas of CXSMILES
_SMI_LINE = re.compile(r"\s*(\S+(?: \|[^|]*\|)?)\s*(.*?)\s*", re.S)
_SDF_FIELD = re.compile(r"^>[^<\n]*<([^\n]*)>[^>\n]*\n((?:[^\n]*\S[^\n]*\n?)*)", re.M)


class Row(NamedTuple):
    """`number` counts from 1, as an editor or spreadsheet shows it."""

    number: int
    cells: list[str]


class SdfRecord(NamedTuple):
    block: str
    title: str
    fields: dict[str, str]


def find_delimiter(path: Path) -> str:
    import clevercsv

    with _open_text(path) as file:
        lines = [line.rstrip("\r\n") for line in islice(filter(str.strip, file), _SAMPLE_LINES)]
    sample = "".join(f"{line}\n" for line in lines if len(line) < _SAMPLE_LINE_LENGTH)
    dialect = clevercsv.Detector().detect(_NOT_LAYOUT.sub("", sample), delimiters=_DELIMITERS)
    # Only the delimiter is taken: the backslashes of SMILES look like escapes.
    return dialect.delimiter if dialect and dialect.delimiter else ","


def delimited_rows(path: Path, delimiter: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))
    lines: list[str] = []

    def remembered(file: IO[str]) -> Iterator[str]:
        for line in file:
            lines.append(line)
            yield line

    number = 1
    with _open_text(path, newline="") as file:
        try:
            for cells in csv.reader(remembered(file), delimiter=delimiter):
                if len(lines) > 1:  # a stray quote must not swallow the rows after it
                    list(csv.reader(lines, delimiter=delimiter, strict=True))
                elif f'{delimiter} "' in lines[0]:
                    cells = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
                yield Row(number, cells)
                number += len(lines)
                lines.clear()
        except csv.Error as error:
            raise InputError(f"{path}, row {number}: a quote is never closed ({error})") from error


def smi_rows(path: Path) -> Iterator[Row]:
    with _open_text(path) as file:
        for number, line in enumerate(file, start=1):
            if match := _SMI_LINE.fullmatch(line):
                yield Row(number, list(match.groups()))


def sdf_records(path: Path) -> Iterator[SdfRecord]:
    """Split here rather than by RDKit, so that a record that it cannot read keeps its place and fields."""
    with _open_text(path) as file:
        lines: list[str] = []
        for line in file:
            if line.rstrip() == "$$$$":
                yield _sdf_record("".join(lines))
                lines.clear()
            else:
                lines.append(line)
        if any(map(str.strip, lines)):
            yield _sdf_record("".join(lines))


def sheet_names(path: Path) -> list[str]:
    with _open_workbook(path, computed=True) as workbook:
        return [sheet.title for sheet in workbook.worksheets if sheet.sheet_state == "visible"]


def sheet_width(path: Path, name: str) -> int:
    """The last column with a value in any row. The size that a file records is often wrong."""
    with _open_workbook(path, computed=False) as workbook:
        workbook[name].reset_dimensions()
        filled = (cell.column for row in workbook[name] for cell in row if cell.value is not None)
        return max(filled, default=0)


def sheet_rows(path: Path, name: str) -> Iterator[Row]:
    """A formula gives its saved result, or its own text if no spreadsheet program has computed it."""
    with _open_workbook(path, computed=True) as results, _open_workbook(path, computed=False) as formulas:
        sheets = results[name], formulas[name]
        for sheet in sheets:
            sheet.reset_dimensions()
        for number, (computed, typed) in enumerate(zip(*sheets, strict=True), start=1):
            cells = (
                formula if cell.value is None and cell.data_type == "n" else cell
                for cell, formula in zip(computed, typed, strict=True)
            )
            yield Row(number, [_cell_text(cell.value, cell.number_format or "") for cell in cells])


def parquet_rows(path: Path) -> Iterator[Row]:
    """The names of the columns come first, as row 0."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    with (
        _reading(path, pa.ArrowException),
        ParquetFile(path, buffer_size=_BLOCK_BYTES, pre_buffer=False) as file,
    ):
        yield Row(0, file.schema_arrow.names)
        number = 0
        for batch in file.iter_batches(1024, use_threads=False):
            # Arrow prints a float32 with the digits that it was given; Python would invent more.
            columns = [c.cast(pa.string()) if pa.types.is_floating(c.type) else c for c in batch.columns]
            for values in zip(*(column.to_pylist() for column in columns), strict=True):
                number += 1
                yield Row(number, [_cell_text(value) for value in values])


def _sdf_record(text: str) -> SdfRecord:
    block, end, data = text.partition("\nM  END")
    fields = {name: value.rstrip("\n") for name, value in _SDF_FIELD.findall(data if end else text)}
    return SdfRecord(f"{block}{end}\n", block.partition("\n")[0], fields)


def _cell_text(value: Any, number_format: str = "") -> str:
    if isinstance(value, datetime) and value.time() == time() and value.tzinfo is None:
        return str(value.date())
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if type(value) is int and re.fullmatch("0+", number_format):
        return str(value).zfill(len(number_format))
    return "" if value is None else str(value)


@contextmanager
def _open_workbook(path: Path, computed: bool) -> Iterator[Any]:
    import openpyxl

    with (
        _reading(path, BadZipFile, KeyError, SyntaxError),
        closing(openpyxl.load_workbook(path, read_only=True, data_only=computed)) as workbook,
    ):
        yield workbook


@contextmanager
def _open_text(path: Path, newline: str | None = None) -> Iterator[IO[str]]:
    with _reading(path, UnicodeError, gzip.BadGzipFile):
        file: Any = gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # noqa: SIM115
        with file:
            match = charset_normalizer.from_bytes(_telling_bytes(file), cp_isolation=_ENCODINGS).best()
            if match is None:
                raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
            file.seek(0)
            encoding = "utf_8_sig" if match.encoding == "utf_8" else match.encoding
            yield io.TextIOWrapper(file, encoding, newline=newline)


def _telling_bytes(file: IO[bytes]) -> bytes:
    """The first block, and the next that is not ASCII: a file's only accent may be on its last row."""
    blocks: list[bytes] = []
    while len(blocks) < 2 and (block := file.read(_BLOCK_BYTES)):
        while not block[-2:].isascii() and len(block) < 2 * _BLOCK_BYTES and (more := file.read(2)):
            block += more  # so that it ends between characters
        if not blocks or not block.isascii():
            blocks.append(block)
    return b"".join(blocks)


@contextmanager
def _reading(path: Path, *signs_of_damage: type[Exception]) -> Iterator[None]:
    signs_of_damage += (EOFError, zlib.error)
    try:
        yield
    except signs_of_damage as error:
        raise InputError(f"{path} is damaged, or not what its name says: {error}") from error
