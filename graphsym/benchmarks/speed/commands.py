"""`graphsym train` and `predict` against Chemprop's, as whole processes with their defaults."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import torch
from rdkit import Chem, rdBase

from graphsym.benchmarks.speed.race import Cost, Row, Settings, once
from graphsym.datasets.ogb import OGBMolecules
from graphsym.errors import InputError
from graphsym.training.metrics import score

GRAPHSYM = (sys.executable, "-m", "graphsym")
_SETS = ("molfreesolv", "molesol", "molbace", "molbbbp", "mollipo")
_ABSENT = "Chemprop is absent: install it in its own environment and pass --chemprop"


def rows(settings: Settings) -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        names = _SETS[:1] if settings.quick else _SETS
        trained = []
        for name in names:
            trained.append(_train(OGBMolecules(name, settings.data), folder / name, settings))
            yield trained[-1]
        if not settings.quick:
            ours, peer = _total([row.ours for row in trained]), _total([row.peer for row in trained])
            yield Row("train", "all five", ours, "chemprop train", peer, 5, note="" if peer else _ABSENT)
        yield _predict(
            OGBMolecules("molesol" if settings.quick else "molhiv", settings.data),
            folder / names[-1],
            settings,
        )


def run_command(*arguments: object) -> Cost:
    def run() -> None:
        result = subprocess.run(
            [str(argument) for argument in arguments], capture_output=True, text=True, check=False
        )
        if result.returncode:
            raise InputError(f"{' '.join(result.args)} failed: {result.stderr[-500:]}")

    return once(run, sample_every=0.2)


def _train(dataset: OGBMolecules, folder: Path, settings: Settings) -> Row:
    problem, file = dataset.problem, folder / "molecules.csv"
    table = pd.DataFrame({"smiles": dataset.smiles, "y": problem.labels[:, 0].numpy(), "split": ""})
    for name, molecules in problem.split.items():
        table.loc[molecules.numpy(), "split"] = name.replace("valid", "val")
    folder.mkdir()
    table.to_csv(file, index=False)

    epochs = ("--epochs", 3) if settings.quick else ()
    ours = run_command(
        *GRAPHSYM,
        "train",
        file,
        "--target",
        "y",
        "--split-column",
        "split",
        "--out",
        folder / "ours",
        *epochs,
    )
    our_score = json.loads((folder / "ours" / "metrics.json").read_text(encoding="utf-8"))["test"][
        problem.metric
    ]
    note, peer = f"test {problem.metric} {our_score:.3f}", None
    if settings.chemprop:
        task = "classification" if problem.is_classification else "regression"
        columns = ("--smiles-columns", "smiles", "--target-columns", "y", "--splits-column", "split")
        peer = run_command(
            settings.chemprop, "train", "-i", file, "-t", task, *columns, "-o", folder / "peer", *epochs
        )
        predicted = pd.read_csv(folder / "peer" / "model_0" / "test_predictions.csv")[["y"]].to_numpy()
        truth = problem.labels[problem.split["test"].sort().values]
        note += f" against {score(problem.metric, truth, torch.tensor(predicted)):.3f}"
    return Row(
        "train", dataset.name, ours, "chemprop train", peer, note=note if peer else f"{note}. {_ABSENT}"
    )


def _predict(dataset: OGBMolecules, folder: Path, settings: Settings) -> Row:
    with rdBase.BlockLogs():  # Chemprop stops at the first SMILES that RDKit rejects
        smiles = [text for text in dataset.smiles if Chem.MolFromSmiles(text)]
    file = folder / "unlabelled.csv"
    pd.DataFrame({"smiles": smiles}).to_csv(file, index=False)
    ours, peer = run_command(*GRAPHSYM, "predict", folder / "ours", file, "--out", folder / "ours.csv"), None
    if settings.chemprop:
        paths = (
            "-i",
            file,
            "--model-path",
            folder / "peer" / "model_0" / "best.pt",
            "-o",
            folder / "peer.csv",
        )
        peer = run_command(settings.chemprop, "predict", *paths, "--use-cuikmolmaker-featurization")
    must = None if settings.quick else 2
    return Row(
        "predict",
        f"{len(smiles):,} SMILES",
        ours,
        "chemprop predict",
        peer,
        must,
        note="" if peer else _ABSENT,
    )


def _total(costs: Sequence[Cost | None]) -> Cost | None:
    known = [cost for cost in costs if cost]
    return Cost(sum(cost.seconds for cost in known), max(cost.megabytes for cost in known)) if known else None
