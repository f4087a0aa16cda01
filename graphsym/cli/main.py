"""The `graphsym` command."""

import sys
from collections.abc import Sequence

import typer

from graphsym.cli import bench_molecules, demo
from graphsym.errors import InputError
from graphsym.terminal import say

app = typer.Typer(
    help="Swap-invariant edge features and spherical embeddings: train, audit and benchmark.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
bench = typer.Typer(help="Run a benchmark.", no_args_is_help=True)
app.command()(demo.demo)
app.add_typer(bench, name="bench")
bench.command()(bench_molecules.ogb)
bench.command()(bench_molecules.qm9)


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments, prog_name="graphsym")
    except (InputError, OSError) as error:
        say(f"error: {' '.join(str(error).splitlines())}", stderr=True)
        sys.exit(1)
