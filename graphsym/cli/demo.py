"""`graphsym demo`."""

from pathlib import Path
from typing import Annotated

import typer

from graphsym.cli.options import Seed
from graphsym.terminal import print_table, say


def demo(
    out: Annotated[Path, typer.Option(file_okay=False, help="Folder for the picture.")] = Path("results"),
    epochs: Annotated[int, typer.Option(min=1, help="Passes over the training set.")] = 30,
    seed: Seed = 0,
) -> None:
    """Train on a real assay of 1,017 compounds, with and without the two ideas. Needs no download."""
    from graphsym.benchmarks.demo import run_demo

    out.mkdir(parents=True, exist_ok=True)
    picture = out / "demo.png"
    print_table(
        "Activity of held-out compounds", ["model", "test RMSE"], run_demo(picture, epochs, seed).items()
    )
    say("This is one seed on a small set, so a small gap between the two models is noise.")
    say(f"Saved {picture}")
