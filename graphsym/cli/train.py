"""`graphsym train`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from graphsym.benchmarks.controls import ARMS, OURS, PLAIN_ARMS
from graphsym.cli import molecule_options as options
from graphsym.cli.options import Epochs, Seed
from graphsym.errors import check_choice
from graphsym.terminal import print_table, say


def train(
    file: options.LabelledFile,
    targets: options.Targets,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Folder for the model, scores and plots.")],
    more_targets: options.MoreTargets = None,
    task: options.Task = None,
    split: options.Split = None,
    split_column: options.SplitColumn = None,
    smiles_column: options.SmilesColumn = None,
    sheet: options.Sheet = None,
    three_d: options.ThreeD = False,
    strict: options.Strict = False,
    ensemble: Annotated[
        int | None, typer.Option(min=1, help="Networks to train and average. Default: 3, or 1 in 3D.")
    ] = None,
    arm: Annotated[str, typer.Option(help=f"Which ideas are on: {', '.join(PLAIN_ARMS)}.")] = OURS,
    epochs: Epochs = None,
    seed: Seed = 0,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from an interrupted run.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a model on your own molecules."""
    check_choice("--arm", arm, PLAIN_ARMS)

    from graphsym import training
    from graphsym.datasets import MoleculeFile

    names = [*targets, *(more_targets or [])]
    source = MoleculeFile(file, names, task, split, split_column, smiles_column, sheet, three_d, strict)
    _, metrics = training.train(
        source,
        out,
        epochs=epochs,
        ensemble=ensemble,
        seed=seed,
        network=ARMS[arm].network,
        resume=resume,
        overwrite=overwrite,
        log=say,
    )
    if os.environ.get("RANK", "0") == "0":
        _print_scores(metrics)
        say(f"The model, its held-out predictions and its plots are in {out}")


def _print_scores(metrics: dict[str, Any]) -> None:
    splits = [split for split in ("valid", "test") if split in metrics]
    columns = [(split, name) for split in splits for name in metrics[split] if name != "targets"]
    rows = [
        [target, *(metrics[split]["targets"][target][name] for split, name in columns)]
        for target in metrics["valid"]["targets"]
    ]
    if len(rows) > 1:
        rows.append(["mean", *(metrics[split][name] for split, name in columns)])
    cells = [["-" if cell is None else cell for cell in row] for row in rows]
    print_table("Scores on held-out molecules", ["target", *map(" ".join, columns)], cells)
