"""The `graphsym` command."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence

import typer

from graphsym.cli import (
    audit,
    bench_molecules,
    bench_speed,
    bench_two_body,
    bench_wikitext,
    compare,
    demo,
    predict,
    train,
)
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
app.command()(train.train)
app.command()(predict.predict)
app.command()(compare.compare)
app.command()(audit.audit)
app.add_typer(bench, name="bench")
bench.command()(bench_two_body.two_body)
bench.command()(bench_molecules.ogb)
bench.command()(bench_molecules.qm9)
bench.command()(bench_wikitext.wikitext)
bench.command()(bench_speed.speed)


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        _collect_garbage_seldom()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a user's names may not exist in the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = app(arguments, prog_name="graphsym", standalone_mode=False)
    except typer.TyperException as error:  # a mistake in the arguments, which Typer would draw a box round
        _report(error.format_message())
        status = error.exit_code
    except (InputError, OSError) as error:
        _report(str(error))
        status = 1
    sys.exit(status or 0)


def _collect_garbage_seldom() -> None:
    """Full collections while torch is imported, and at exit, free nothing and take a second."""
    gc.set_threshold(5000, 100, 100)
    atexit.register(gc.freeze)


def _report(message: str) -> None:
    if message:  # a bare `graphsym` has printed its help instead
        say(f"error: {' '.join(message.splitlines())}", stderr=True)
