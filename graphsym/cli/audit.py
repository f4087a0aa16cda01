"""`graphsym audit`."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from graphsym.cli.options import Seed
from graphsym.errors import InputError
from graphsym.terminal import progress_bar, say


def audit(
    table: Annotated[
        str,
        typer.Argument(help="A .npy or .safetensors file, a model's folder, or a Hugging Face model name."),
    ],
    tensor: Annotated[str | None, typer.Option(help="The table's name, in a file of several.")] = None,
    names: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Row names: UTF-8, one a line.")
    ] = None,
    rows: Annotated[
        str | None, typer.Option(metavar="START:STOP", help="Audit only these rows, STOP excluded.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, max=1000, help="Length of each list.")] = 10,
    out: Annotated[
        Path | None, typer.Option(dir_okay=False, help="The plot. By default audit.png, or audit-2.png, ...")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing plot.")] = False,
    seed: Seed = 0,
) -> None:
    """Find near-duplicate rows and collisions a + b ~ c + d in an embedding table."""
    chosen = None if rows is None else _parse_rows(rows)

    from graphsym.audit.findings import examine
    from graphsym.audit.plot import plot_path, save_plot
    from graphsym.audit.report import print_findings
    from graphsym.audit.sources import read_tables

    path = plot_path(out, overwrite)
    audits = []
    for named in read_tables(table, tensor, names):
        with progress_bar("Searching", total=None):
            audits.append(examine(named, chosen, top, seed))
        print_findings(audits[-1])
        say("")
    save_plot(audits, path)
    say(f"Saved the plot to {path}")


def _parse_rows(text: str) -> range:
    if match := re.fullmatch(r"(\d{0,18}):(\d{0,18})", text):
        rows = range(int(match[1] or 0), int(match[2] or sys.maxsize))
        if rows:
            return rows
    raise InputError(f"--rows must be START:STOP with START below STOP, such as 0:5000, not {text!r}")
