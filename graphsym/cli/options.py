"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DataFolder = Annotated[
    Path | None,
    typer.Option(
        "--data",
        envvar="GRAPHSYM_DATA",
        exists=True,
        file_okay=False,
        help="Folder of data sets, never written to. What it lacks is downloaded to the cache folder.",
    ),
]
ResultsFolder = Annotated[
    Path, typer.Option("--out", help="Folder for the results. Finished runs kept there are not repeated.")
]
Quick = Annotated[bool, typer.Option("--quick", help="A small run of about a minute.")]
Seed = Annotated[int, typer.Option("--seed", min=0, max=2**31, help="The same seed gives the same result.")]
Epochs = Annotated[int | None, typer.Option("--epochs", min=1, help="Passes over the training set.")]
