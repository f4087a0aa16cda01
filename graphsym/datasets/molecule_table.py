"""A user's file of molecules: its header, the column that holds the structures, and its rows."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from graphsym.chemistry.featurise import Structure
from graphsym.chemistry.parsing import is_smiles
from graphsym.datasets import table_formats as formats
from graphsym.datasets.table_formats import Row
from graphsym.errors import InputError

_HEAD_ROWS = 50
_SMILES_NAME = re.compile(r"(canonical|isomeric|iso|cx)?[.-]?smiles|smi")
_NAMES_LISTED = 20


class Record(NamedTuple):
    number: int
    cells: list[str]
    structure: Structure


@dataclass(frozen=True)
class MoleculeTable:
    """`records()` reads the file afresh, and gives each record a cell for every name in `header`."""

    path: Path
    header: list[str]
    records: Callable[[], Iterator[Record]]
    smiles_column: int | None
    delimiter: str = ""

    @property
    def is_sdf(self) -> bool:
        return self.smiles_column is None

    def column(self, name: str) -> int:
        return _find_column(self.path, self.header, name)

    def place(self, record: Record, column: int | None = None) -> str:
        named = "" if column is None else f", column {self.header[column].strip()!r}"
        return f"{self.path}, {'record' if self.is_sdf else 'row'} {record.number}{named}"


class _NoMolecules(InputError):
    pass


def open_table(path: Path, smiles_column: str | None = None, sheet: str | None = None) -> MoleculeTable:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if sheet is not None and suffix != ".xlsx":
        raise InputError(f"{path} has no sheets, so leave out --sheet")
    if suffix in (".csv", ".tsv", ".txt"):
        delimiter = formats.find_delimiter(path)
        return _under_header(path, partial(formats.delimited_rows, path, delimiter), smiles_column, delimiter)
    if suffix in (".sdf", ".sd"):
        return _sdf_table(path)
    if suffix == ".smi":
        return _smi_table(path)
    if path.suffix.lower() == ".xlsx":
        return _sheet_table(path, smiles_column, sheet)
    if path.suffix.lower() in (".parquet", ".pq"):
        return _under_header(path, partial(formats.parquet_rows, path), smiles_column)
    raise InputError(f"cannot read {path}: give a .csv, .tsv, .txt, .smi, .sdf, .xlsx or .parquet file")


def unused_name(name: str, taken: Iterable[str]) -> str:
    """`name`, or `name_2` and so on if a column is already called that."""
    keys, unused, number = set(map(_key, taken)), name, 1
    while _key(unused) in keys:
        number += 1
        unused = f"{name}_{number}"
    return unused


def _sdf_table(path: Path) -> MoleculeTable:
    fields = list(dict.fromkeys(name for record in formats.sdf_records(path) for name in record.fields))

    def records() -> Iterator[Record]:
        for number, record in enumerate(formats.sdf_records(path), start=1):
            yield Record(number, [record.title, *(record.fields.get(f, "") for f in fields)], record.block)

    return MoleculeTable(path, [unused_name("name", fields), *fields], records, None)


def _smi_table(path: Path) -> MoleculeTable:
    def records() -> Iterator[Record]:
        for index, (number, cells) in enumerate(formats.smi_rows(path)):
            if index or not _SMILES_NAME.fullmatch(_key(cells[0]).lstrip("#")):
                yield Record(number, cells, cells[0])

    return MoleculeTable(path, ["smiles", "name"], records, 0)


def _sheet_table(path: Path, smiles_column: str | None, wanted: str | None) -> MoleculeTable:
    names = formats.sheet_names(path)
    chosen = [name for name in names if wanted is None or _key(name) == _key(wanted)]
    tables = {}
    for name in chosen:
        try:
            rows, width = partial(formats.sheet_rows, path, name), formats.sheet_width(path, name)
            tables[name] = _under_header(path, rows, smiles_column, columns=width)
        except _NoMolecules:
            if len(chosen) == 1:
                raise
    if len(tables) > 1:
        raise InputError(
            f"{path} has molecules on several sheets, {_listed(list(tables))}; choose with --sheet"
        )
    if not tables:
        lacking = "with a SMILES column" if wanted is None else repr(wanted)
        raise InputError(f"{path} has no sheet {lacking}; it has {_listed(names)}")
    return tables.popitem()[1]


def _under_header(
    path: Path,
    rows: Callable[[], Iterator[Row]],
    smiles_column: str | None,
    delimiter: str = "",
    columns: int | None = None,
) -> MoleculeTable:
    head = list(islice((row for row in rows() if _width(row.cells)), _HEAD_ROWS))
    if not head:
        raise _NoMolecules(f"{path} is empty")
    usual = max(2, mode(_width(row.cells) for row in reversed(head)))
    top = max(head, key=lambda row: _header_likeness(row.cells, smiles_column, usual))  # the first of equals
    below = [row.cells for row in head if row.number > top.number]
    header = top.cells if columns is None else _padded(top.cells, columns)
    column = _smiles_column(path, header, below, smiles_column)

    def records() -> Iterator[Record]:
        for number, cells in rows():
            width = _width(cells)
            # Of one column, a quoted empty cell is a row that lacks its molecule; an empty line is nothing.
            if number > top.number and (width or cells == [""] * len(header) == [""]):
                kept = _padded(cells, len(header))
                structure: Structure = kept[column]
                if width > len(header):
                    extra = ", ".join(map(repr, cells[len(header) : width]))
                    structure = InputError(f"the row has more cells than the header has names: {extra}")
                yield Record(number, kept, structure)

    return MoleculeTable(path, header, records, column, delimiter)


def _header_likeness(cells: list[str], smiles_column: str | None, usual_width: int) -> tuple[bool, int, bool]:
    """A header names the SMILES column, and is wider than any title above it."""
    keys = list(map(_key, cells))
    is_named = (
        any(map(_SMILES_NAME.fullmatch, keys)) if smiles_column is None else _key(smiles_column) in keys
    )
    return is_named, min(_width(cells), usual_width), any("smiles" in key for key in keys)


def _smiles_column(path: Path, header: list[str], below: list[list[str]], wanted: str | None) -> int:
    if wanted is not None:
        return _find_column(path, header, wanted)

    def valid_share(column: int) -> float:
        cells = [row[column] for row in below if column < len(row) and row[column].strip()]
        return sum(map(is_smiles, cells)) / max(len(cells), 1)

    keys = list(map(_key, header))
    found = [i for i, key in enumerate(keys) if "smiles" in key or _SMILES_NAME.fullmatch(key)]
    if len(found) > 1:
        found = [column for column in found if valid_share(column)] or found
    if not found:
        found = [
            i for i in range(len(header)) if valid_share(i) > 0.5 or (not below and is_smiles(header[i]))
        ]
        if any(is_smiles(header[column]) for column in found):
            raise InputError(f"{path} has no header row; add one that names the columns, such as smiles")
    if not found:
        raise _NoMolecules(
            f"{path} has no SMILES column among {_listed(header)}; name it with --smiles-column"
        )
    if len(found) > 1:
        names = _listed([header[column] for column in found])
        raise InputError(f"{path} has several possible SMILES columns, {names}; choose with --smiles-column")
    return found[0]


def _find_column(path: Path, header: list[str], name: str) -> int:
    found = [column for column, cell in enumerate(header) if _key(cell) == _key(name)]
    found = [column for column in found if header[column].strip() == name.strip()] or found
    if not found:
        raise _NoMolecules(f"{path} has no column {name!r}; it has {_listed(header)}")
    if len(found) > 1:
        places = " and ".join(str(column + 1) for column in found)
        raise InputError(f"{path} has {len(found)} columns named {name!r}, numbers {places}; rename one")
    return found[0]


def _key(name: str) -> str:
    return re.sub(r"[\s_]", "", name).casefold()


def _width(cells: list[str]) -> int:
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def _padded(cells: list[str], length: int) -> list[str]:
    return cells[:length] + [""] * (length - len(cells))


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else ""
    return ", ".join(repr(name.strip()[:60]) for name in names[:_NAMES_LISTED]) + more
