"""`graphsym predict`."""

from pathlib import Path
from typing import Annotated

import typer

from graphsym.cli import molecule_options as options
from graphsym.terminal import say


def predict(
    model: Annotated[Path, typer.Argument(metavar="DIR", help="The folder that train wrote.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Any file that train reads, or a .smi file.")],
    out: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="A .csv or .tsv to write.")],
    smiles_column: options.SmilesColumn = None,
    sheet: options.Sheet = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Predict for every row of a file with a trained model."""
    from graphsym import training

    counts = training.predict(model, file, out, smiles_column=smiles_column, sheet=sheet, overwrite=overwrite)
    say(f"Wrote {counts.rows:,} row(s) to {out}, adding the columns {', '.join(counts.columns)}.")
    if counts.failed:
        say(f"{counts.failed:,} row(s) could not be read; the column {counts.columns[-1]} says why.")
    if counts.flagged:
        say(f"{counts.flagged:,} row(s) have elements that training never saw, and are flagged there.")
