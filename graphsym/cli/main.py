"""The `graphsym` command."""

import sys
from collections.abc import Sequence

import typer

from graphsym.errors import InputError
from graphsym.terminal import say

app = typer.Typer(
    help="Swap-invariant edge features and spherical embeddings: train, audit and benchmark.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
bench = typer.Typer(help="Run a benchmark.", no_args_is_help=True)
app.add_typer(bench, name="bench")


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments, prog_name="graphsym")
    except (InputError, OSError) as error:
        say(f"error: {' '.join(str(error).splitlines())}", stderr=True)
        sys.exit(1)
