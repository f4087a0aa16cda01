"""Progress bars and tables. Text is never read as Rich markup, because some of it is the user's."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

_WIDTH_WHEN_PIPED = 200


def say(message: str, *, stderr: bool = False) -> None:
    Console(stderr=stderr).print(Text(message), soft_wrap=True)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows under a title; floats get four significant digits."""
    table = Table(box=box.SIMPLE_HEAD)
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*(Text(f"{cell:#.4g}" if isinstance(cell, float) else str(cell)) for cell in row))
    say(f"\n{title}")
    Console(width=None if Console().is_terminal else _WIDTH_WHEN_PIPED).print(table)


@contextmanager
def progress_bar(label: str | None, total: int | None) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1, note=...)`. The bar shows only on a terminal, and never without a label."""
    console = Console(stderr=True)
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=label is None or not console.is_terminal,
    ) as progress:
        task = progress.add_task(label or "", total=total, note="")
        yield lambda steps=1, **note: progress.update(task, advance=steps, **note)
