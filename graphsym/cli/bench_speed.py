"""`graphsym bench speed`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from graphsym.benchmarks.speed import GROUPS
from graphsym.cli.options import DataFolder, Quick
from graphsym.terminal import print_table, say


def speed(
    groups: Annotated[
        list[str] | None,
        typer.Option("--only", help=f"One of {', '.join(GROUPS)}. Repeatable. Default: all."),
    ] = None,
    chemprop: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="The chemprop command, if it is not on PATH."),
    ] = None,
    quick: Quick = False,
    data: DataFolder = None,
    out: Annotated[Path, typer.Option(help="Folder for the results.")] = Path("results/speed"),
) -> None:
    """Time graphsym and its peers side by side on the CPU. Keep the machine otherwise idle."""
    import torch

    from graphsym.benchmarks.speed.race import Settings
    from graphsym.benchmarks.speed.run import HEADER, cells, run_speed
    from graphsym.benchmarks.study import Study

    found = chemprop or shutil.which("chemprop")
    settings = Settings(quick, data, Path(found).absolute() if found else None)
    for group, rows in run_speed(Study(out), groups or GROUPS, settings):
        print_table(
            f"{group}: float32, {torch.get_num_threads()} threads on each side", HEADER, map(cells, rows)
        )
    say(f"Saved in {out}")
