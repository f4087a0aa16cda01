"""The errors that a caller can put right. The command line prints them as one line."""

from collections.abc import Collection
from numbers import Integral


class InputError(ValueError):
    """An argument, tensor or file is not usable; the message names the cause."""


class NotFittedError(InputError):
    """Something that needs a pilot sample was used before `fit`."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_integer(name: str, value: object, low: int, high: int | None = None) -> None:
    if isinstance(value, Integral) and low <= int(value) and (high is None or int(value) <= high):
        return
    bounds = f"of at least {low}" if high is None else f"from {low} to {high}"
    raise InputError(f"{name} must be an integer {bounds}, not {value!r}")
