"""`graphsym compare`."""

from pathlib import Path
from typing import Annotated

import typer

from graphsym.benchmarks.controls import ARMS
from graphsym.cli import molecule_options as options
from graphsym.cli.options import Epochs, ResultsFolder, Seed
from graphsym.terminal import say


def compare(
    file: options.LabelledFile,
    targets: options.Targets,
    more_targets: options.MoreTargets = None,
    out: ResultsFolder = Path("results/compare"),
    controls: Annotated[
        list[str] | None,
        typer.Option("--arm", help=f"A further control: {', '.join(ARMS)}, or all. Repeatable."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=2, help="Runs of each model.")] = 5,
    epochs: Epochs = None,
    seed: Seed = 0,
    task: options.Task = None,
    split: options.Split = None,
    split_column: options.SplitColumn = None,
    smiles_column: options.SmilesColumn = None,
    sheet: options.Sheet = None,
    three_d: options.ThreeD = False,
    strict: options.Strict = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Find out whether pair features, the sphere and the penalty help on your molecules."""
    from graphsym.benchmarks import compare as work
    from graphsym.datasets import MoleculeFile

    names = [*targets, *(more_targets or [])]
    source = MoleculeFile(file, names, task, split, split_column, smiles_column, sheet, three_d, strict)
    result = work.compare(
        source,
        out,
        controls=controls or (),
        seeds=seeds,
        epochs=epochs,
        split_seed=seed,
        overwrite=overwrite,
        log=say,
    )
    say("")
    for contrast in result.gains:
        say(result.sentence(contrast))
    say(f"\nThe report is {out / work.REPORT}")
