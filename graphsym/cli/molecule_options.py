"""The options that say how to read a user's file of molecules."""

from pathlib import Path
from typing import Annotated

import typer

LabelledFile = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="A .csv, .tsv, .txt, .sdf (each may be .gz), .xlsx or .parquet."),
]
Targets = Annotated[list[str], typer.Option("--target", metavar="NAME...", help="The columns of labels.")]
# An option takes one value, so the later names of `--target a b c` arrive as arguments.
MoreTargets = Annotated[list[str] | None, typer.Argument(hidden=True, metavar="MORE_TARGETS")]
Task = Annotated[
    str | None, typer.Option(metavar="regression|classification", help="By default, the labels decide.")
]
Split = Annotated[str | None, typer.Option(metavar="scaffold|random", help="80/10/10. Default: scaffold.")]
SplitColumn = Annotated[str | None, typer.Option(metavar="NAME", help="A column of train, val and test.")]
SmilesColumn = Annotated[str | None, typer.Option(metavar="NAME", help="Needed only if it is ambiguous.")]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet, if several hold molecules.")]
ThreeD = Annotated[bool, typer.Option("--3d", help="Use the coordinates in an SDF file.")]
Strict = Annotated[bool, typer.Option("--strict", help="Stop at an unreadable row instead of skipping it.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing output.")]
