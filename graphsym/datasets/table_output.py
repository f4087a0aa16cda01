"""Writing tables that hold a user's text."""

import csv
import gzip
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from graphsym.errors import InputError
from graphsym.files import atomic_path

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_FORMULA = re.compile(r"\s*[=+@-]\s*\S")
_SIGNED_NUMBER = re.compile(r"\s*[+-]([.,]?\d[\d.,]*(e[+-]?\d+)?%?|inf|infinity|nan)\s*", re.I)


def as_text(cell: str) -> str:
    """The cell, behind an apostrophe if a spreadsheet would otherwise run it as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell) else cell


def output_delimiter(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in _DELIMITERS:
        raise InputError(f"cannot write {path}: give a name that ends in .csv or .tsv, or in .csv.gz")
    return _DELIMITERS[suffix]


@contextmanager
def table_writer(path: Path, header: Sequence[str]) -> Iterator[Callable[[Iterable[Sequence[str]]], None]]:
    """Yield a function that writes rows. The file, in UTF-8, appears only once it is whole."""
    delimiter = output_delimiter(path)
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with atomic_path(path) as scratch, opener(scratch, "wt", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)

        def write(rows: Iterable[Sequence[str]]) -> None:
            writer.writerows(map(as_text, row) for row in rows)

        write([header])
        yield write
