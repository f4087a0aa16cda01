"""A column of labels as people type them: blanks, words for two classes, and numbers in either style."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from graphsym.errors import InputError

BLANKS = {
    "",
    "-",
    "--",
    "\N{EN DASH}",
    "\N{EM DASH}",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "none",
    "null",
}
_CLASSES = dict.fromkeys(("true", "t", "yes", "y", "active", "positive", "pos"), 1.0)
_CLASSES |= dict.fromkeys(("false", "f", "no", "n", "inactive", "negative", "neg"), 0.0)
_SPACE_OR_APOSTROPHE = r"[\s'\N{RIGHT SINGLE QUOTATION MARK}]"


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(({thousands}|{_SPACE_OR_APOSTROPHE})[0-9]{{3}})+"
    return re.compile(rf"[+-]?(({whole})({decimal}[0-9]*)?|{decimal}[0-9]+)(e[+-]?[0-9]+)?")


_NUMBERS = {".": _number_pattern(r"\.", ","), ",": _number_pattern(",", r"\.")}


def parse_labels(cells: Sequence[str], place: Callable[[int], str], delimiter: str = "") -> np.ndarray:
    """Float64 values, NaN for blanks. `place` describes where the cell at an index is, for messages."""
    texts = {
        index: text
        for index, cell in enumerate(cells)
        if (text := cell.strip().lower().replace("\N{MINUS SIGN}", "-")) not in BLANKS
    }
    numbers = {index: text for index, text in texts.items() if text not in _CLASSES}

    def refuse(index: int, cause: str) -> InputError:
        return InputError(f"{place(index)}: {cells[index].strip()[:60]!r} {cause}")

    needs: dict[str, int] = {}  # the first cell that can be read with only this decimal mark
    for index, text in numbers.items():
        marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(text)]
        if not marks:
            is_bound = text[0] in "<>\N{LESS-THAN OR EQUAL TO}\N{GREATER-THAN OR EQUAL TO}"
            what = "is a bound, not a value" if is_bound else "is not a number, true, false or a blank"
            raise refuse(index, f"{what}; write a number or leave the cell empty")
        if len(marks) == 1:
            needs.setdefault(marks[0], index)
    if len(needs) > 1:
        earlier, later = sorted(needs.values())
        raise refuse(later, f"has another decimal mark than {cells[earlier].strip()!r} above it")
    has_point = any("." in text for text in numbers.values())
    decimal = next(iter(needs), "," if delimiter == ";" and not has_point else ".")
    # 1,234 among decimal points, or 1.234 among decimal commas, may be grouped or just typed the other way.
    thousands = "," if decimal == "." else "."
    grouped = [index for index, text in numbers.items() if thousands in text]
    if grouped and all(_NUMBERS[thousands].fullmatch(numbers[index]) for index in grouped):
        raise refuse(grouped[0], f"is ambiguous: {thousands!r} may mark decimals or thousands")

    values = np.full(len(cells), math.nan)
    for index, text in texts.items():
        if text in _CLASSES:
            values[index] = _CLASSES[text]
        else:
            values[index] = float(
                re.sub(rf"[{thousands}]|{_SPACE_OR_APOSTROPHE}", "", text).replace(",", ".")
            )
            if math.isinf(values[index]):
                raise refuse(index, "is too large")
    if len(numbers) < len(texts) and not is_binary(values):
        raise refuse(min(texts.keys() - numbers.keys()), "names a class, but the column holds measurements")
    return values


def is_binary(values: np.ndarray) -> bool:
    """Whether the classes are 0 and 1, or -1 and 1."""
    seen = set(np.unique(values[~np.isnan(values)]).tolist())
    return seen <= {0, 1} or seen == {-1, 1}
