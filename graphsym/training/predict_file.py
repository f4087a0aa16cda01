"""Predicting for every row of a file, a chunk at a time."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

import numpy as np
import torch

from graphsym.chemistry.featurise import Featuriser, worker_count
from graphsym.datasets.molecule_table import open_table, unused_name
from graphsym.datasets.table_output import output_delimiter, table_writer
from graphsym.errors import InputError
from graphsym.terminal import progress_bar
from graphsym.training.saved_model import Predictions, SavedModel


@dataclass
class PredictionCounts:
    """`columns` are the ones added. Of the `rows`, the `flagged` have a prediction and the `failed` none."""

    columns: list[str]
    rows: int = 0
    failed: int = 0
    flagged: int = 0


def predict(
    model: SavedModel | Path | str,
    file: Path | str,
    out: Path | str,
    *,
    smiles_column: str | None = None,
    sheet: str | None = None,
    overwrite: bool = False,
) -> PredictionCounts:
    """Copy `file`'s rows to the table `out`, each followed by its predictions and `error`."""
    file, out = Path(file), Path(out)
    output_delimiter(out)
    table = open_table(file, smiles_column, sheet)
    if out.exists() and out.samefile(file):
        raise InputError(f"{out} is the input; write the predictions to another file")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists; give --overwrite to replace it")
    if not isinstance(model, SavedModel):
        model = SavedModel.load(model)
    if model.three_d and not table.is_sdf:
        raise InputError(
            f"this model was trained in 3D, so it needs an SDF file with coordinates, not {file}"
        )
    counts = PredictionCounts(prediction_columns(model, table.header))
    chunks = Featuriser(table.is_sdf, model.three_d).stream(table.records(), attrgetter("structure"))
    with (
        table_writer(out, table.header + counts.columns) as write,
        progress_bar("Predicting", None) as advance,
        _cores_left_to_workers(),
    ):
        for records, featurised in chunks:
            predictions = model.predict_featurised(featurised)
            added = prediction_cells(predictions)
            write(record.cells + cells for record, cells in zip(records, added, strict=True))
            failed = sum(map(bool, featurised.errors))
            counts.rows += len(records)
            counts.failed += failed
            counts.flagged += sum(map(bool, predictions.errors)) - failed
            advance(len(records), note=f"{counts.rows:,} rows")
        if not counts.rows:
            raise InputError(f"{file} holds no molecules")
    return counts


def prediction_columns(model: SavedModel, header: Sequence[str]) -> list[str]:
    kinds = ("pred", "std") if len(model.members) > 1 else ("pred",)
    columns: list[str] = []
    for name in (*(f"{target}_{kind}" for kind in kinds for target in model.targets), "error"):
        columns.append(unused_name(name, [*header, *columns]))
    return columns


def prediction_cells(predictions: Predictions) -> Iterator[list[str]]:
    mean, std, errors = predictions
    for values, error in zip((mean if std is None else np.hstack([mean, std])).tolist(), errors, strict=True):
        yield [*("" if math.isnan(value) else f"{value:.10g}" for value in values), error]


@contextmanager
def _cores_left_to_workers() -> Iterator[None]:
    """Torch's threads spin while they wait, which would take the cores that featurising needs."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads - worker_count()))
    try:
        yield
    finally:
        torch.set_num_threads(threads)
