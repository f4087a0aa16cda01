"""Training on a user's file, and writing the model with its scores, predictions and plots."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphsym.chemistry.molecule import BOND_GRAPH_SCALARS
from graphsym.datasets.molecule_file import LabelledMolecules, MoleculeFile, load_molecules
from graphsym.datasets.molecule_table import unused_name
from graphsym.datasets.problem import PropertyProblem
from graphsym.datasets.table_output import table_writer
from graphsym.errors import check_integer
from graphsym.files import write_json
from graphsym.training import plots, ranks, run_folder
from graphsym.training.checkpoint import write_durably
from graphsym.training.ensemble import train_ensemble
from graphsym.training.loop import History
from graphsym.training.metrics import score
from graphsym.training.predict_file import prediction_cells, prediction_columns
from graphsym.training.property import validation_label
from graphsym.training.recipe import Recipe, default_recipe
from graphsym.training.run_folder import RunFolder
from graphsym.training.saved_model import DESCRIPTION, WEIGHTS, SavedModel, combine

Log = Callable[[str], None]
MAX_ENSEMBLE = 100


class TrainingResult(NamedTuple):
    model: SavedModel
    metrics: dict[str, Any]


def train(
    file: MoleculeFile,
    out: Path | str,
    *,
    epochs: int | None = None,
    ensemble: int | None = None,
    seed: int = 0,
    network: Mapping[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    log: Log = print,
) -> TrainingResult:
    """Train `ensemble` models on `file` and save them in the folder `out`.

    Args:
        epochs, ensemble: By default those of the recipe, which depends on the number of molecules.
        seed: Of the split, the first weights and the order of batches.
        network: Arguments of `PairGNN`, in place of the defaults.
        resume: Go on from the checkpoints that an interrupted run left in `out`.
        log: Is told, before training, what was read and what was skipped.
    """
    if ensemble is not None:
        check_integer("ensemble", ensemble, 1, MAX_ENSEMBLE)
    check_integer("seed", seed, 0, 2**31)
    folder = RunFolder(Path(out), resume, overwrite)
    folder.check(Path(file.path))
    with ranks.joined():
        is_first = ranks.rank() == 0
        data = load_molecules(file, seed)
        problem, recipe = data.problem, recipe_for(data.problem, epochs).with_network(**(network or {}))
        recipe = replace(recipe, ensemble=ensemble or recipe.ensemble)
        settings = {"data": problem.digest(), "targets": data.targets, "seed": seed} | asdict(recipe)
        if finished := folder.finished_model(settings):
            return TrainingResult(finished, json.loads((folder.path / run_folder.METRICS).read_bytes()))
        folder.begin(settings)
        if is_first:
            describe(data, log, folder.path / run_folder.SKIPPED)
        members, histories = train_ensemble(problem, recipe, seed, folder.checkpoint)
        model = SavedModel(data.targets, members, recipe.network, settings)
        held_out = {
            split: torch.stack([m.to_predictions(m.shared_outputs(problem.molecules, rows)) for m in members])
            for split, rows in problem.split.items()
            if split != "train" and len(rows)
        }
        metrics = _metrics(data, held_out, histories)
        if is_first:
            _write_results(folder, data, model, held_out, histories, metrics)
        ranks.wait_for_all()
    return TrainingResult(model, metrics)


def recipe_for(problem: PropertyProblem, epochs: int | None) -> Recipe:
    """The default recipe. A user's 3D structures have bonds too, and so the bond graph's scalars."""
    if epochs is not None:
        check_integer("epochs", epochs, 1)
    return default_recipe(problem, epochs).with_network(num_scalars=len(BOND_GRAPH_SCALARS))


def describe(data: LabelledMolecules, log: Log, skipped_list: Path | None = None) -> None:
    sizes = ", ".join(f"{len(rows):,} {name}" for name, rows in data.problem.split.items())
    task = "Classification" if data.problem.is_classification else "Regression"
    log(f"{task} of {', '.join(data.targets)}. Molecules: {sizes}.")
    if data.skipped:
        record, reason = data.skipped[0]
        listed = "" if skipped_list is None else f", which will be listed in {skipped_list}"
        log(
            f"Skipped {len(data.skipped):,} row(s){listed}. The first is {data.table.place(record)}: {reason}"
        )
    for note in data.notes:
        log(note)


def _metrics(
    data: LabelledMolecules, held_out: Mapping[str, Tensor], histories: list[History]
) -> dict[str, Any]:
    problem = data.problem

    def scores(labels: Tensor, predictions: Tensor) -> dict[str, Any]:
        names = ("roc_auc", "ap") if problem.is_classification else ("rmse", "mae")
        values = {name: score(name, labels, predictions) for name in names}
        return {name: None if math.isnan(value) else value for name, value in values.items()}

    metrics: dict[str, Any] = {}
    for split, values in held_out.items():
        labels, mean = problem.labels[problem.split[split]], values.mean(0)
        by_target = {name: scores(labels[:, [i]], mean[:, [i]]) for i, name in enumerate(data.targets)}
        metrics[split] = scores(labels, mean) | {"targets": by_target}
    rows = {split: len(rows) for split, rows in problem.split.items()} | {"skipped": len(data.skipped)}
    return metrics | {"rows": rows, "best_epochs": [history.best_epoch + 1 for history in histories]}


def _write_results(
    folder: RunFolder,
    data: LabelledMolecules,
    model: SavedModel,
    held_out: Mapping[str, Tensor],
    histories: list[History],
    metrics: dict[str, Any],
) -> None:
    problem, header = data.problem, data.table.header
    written = {DESCRIPTION, WEIGHTS, run_folder.METRICS, run_folder.PREDICTIONS}
    write_json(folder.path / run_folder.METRICS, metrics)

    warnings = dict(model.unseen_element_warnings(problem.molecules))
    columns = [unused_name("split", header), *prediction_columns(model, header)]
    with table_writer(folder.path / run_folder.PREDICTIONS, header + columns) as write:
        for split, values in held_out.items():
            rows = problem.split[split].tolist()
            added = prediction_cells(combine(values, [warnings.get(row, "") for row in rows]))
            write([*data.records[row].cells, split, *cells] for row, cells in zip(rows, added, strict=True))
    if data.skipped:
        written.add(run_folder.SKIPPED)
        columns = [unused_name("row", header), *header, unused_name("error", header)]
        with table_writer(folder.path / run_folder.SKIPPED, columns) as write:
            write([str(record.number), *record.cells, reason] for record, reason in data.skipped)

    pairs = {
        name: (problem.labels[problem.split[name]].numpy(), v.mean(0).numpy()) for name, v in held_out.items()
    }
    curves = {f"model {index + 1}": [history] for index, history in enumerate(histories)}
    figures = {
        run_folder.LEARNING_CURVE: plots.learning_curves(curves, validation_label(problem)),
        run_folder.ROC if problem.is_classification else run_folder.PARITY: plots.held_out_plot(
            data.targets, pairs, problem.is_classification
        ),
    }
    for name, figure in figures.items():
        write_durably(folder.path / name, plots.to_png(figure))
    model.save(folder.path)
    folder.finish(written | figures.keys())
