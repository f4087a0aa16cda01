"""A user's labelled file as a problem to train on. Whatever would spoil training is found here, first."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

import numpy as np
import torch

from graphsym.chemistry.featurise import Featuriser
from graphsym.datasets.labels import BLANKS, is_binary, parse_labels
from graphsym.datasets.molecule_table import MoleculeTable, Record, open_table
from graphsym.datasets.packed import PackedMolecules
from graphsym.datasets.problem import SPLITS, PropertyProblem
from graphsym.datasets.splits import SPLIT_WORDS, identity, scaffold, split_groups
from graphsym.errors import InputError, check_choice

_HELD_OUT = 0.1
_FEWEST_FOR_TRAINING = 2


@dataclass(frozen=True)
class MoleculeFile:
    """A file of molecules with labels, and how to read and split it.

    Attributes:
        targets: The names of the label columns, in any letter case.
        task: "regression" or "classification". By default, labels of two classes mean classification.
        split: "scaffold", which is the default, or "random". Both hold out a tenth each.
        split_column: A column that says `train`, `val` or `test` instead.
        three_d: Read the coordinates of an SDF file, not only its bonds.
        strict: Stop at a row that cannot be read, rather than skip it.
    """

    path: Path | str
    targets: Sequence[str] | str
    task: str | None = None
    split: str | None = None
    split_column: str | None = None
    smiles_column: str | None = None
    sheet: str | None = None
    three_d: bool = False
    strict: bool = False


@dataclass(frozen=True)
class LabelledMolecules:
    """`records` are the problem's molecules, in its order; `skipped` are the others, with the reasons."""

    problem: PropertyProblem
    targets: list[str]
    table: MoleculeTable
    records: list[Record]
    skipped: list[tuple[Record, str]]
    notes: list[str]


def load_molecules(file: MoleculeFile, seed: int = 0) -> LabelledMolecules:
    check_choice("the task", file.task or "regression", ("regression", "classification"))
    check_choice("the split", file.split or "scaffold", ("scaffold", "random"))
    if file.split and file.split_column:
        raise InputError("give --split or --split-column, not both")
    table = open_table(Path(file.path), file.smiles_column, file.sheet)
    if file.three_d and not table.is_sdf:
        raise InputError(f"3D needs an SDF file with coordinates, not {table.path}")
    columns = [
        table.column(name) for name in ([file.targets] if isinstance(file.targets, str) else file.targets)
    ]
    if not columns or len(set(columns)) < len(columns):
        raise InputError("name at least one target, and each only once")
    targets = [table.header[column].strip() for column in columns]
    split_column = None if file.split_column is None else table.column(file.split_column)
    by_scaffold = split_column is None and file.split != "random"

    featuriser = Featuriser(table.is_sdf, file.three_d, scaffold if by_scaffold else identity, canonical=True)
    molecules, records, groups, skipped = _featurise(table, featuriser, file.strict)
    # Only rows with a molecule are read further, so that a row of units or totals cannot sway the rest.
    labels = np.column_stack([_labels(table, records, column) for column in columns])
    is_classification = _is_classification(file.task, targets, labels)
    given = (
        None if split_column is None else [_given_split(table, record, split_column) for record in records]
    )
    used = []
    for index, is_blank in enumerate(np.isnan(labels).all(1)):
        if is_blank or (given and not given[index]):
            skipped.append((records[index], f"the row has no {'label' if is_blank else 'split'}"))
        else:
            used.append(index)
    if not used:
        raise InputError(f"no row can be used; for example {table.place(skipped[-1][0])}: {skipped[-1][1]}")

    notes: list[str] = []
    splits = _splits(given and [given[i] for i in used], [groups[i] for i in used], by_scaffold, seed, notes)
    problem = PropertyProblem(
        molecules,
        torch.from_numpy(labels.clip(min=0) if is_classification else labels),
        {name: torch.from_numpy(np.array(used)[np.array(splits) == name]) for name in SPLITS},
        "roc_auc" if is_classification else "rmse",
    )
    if given:
        notes += _shared_molecules(problem, groups)
    notes += _check_labels(problem, targets)
    skipped.sort(key=lambda pair: pair[0].number)
    return LabelledMolecules(problem, targets, table, records, skipped, notes)


def _featurise(
    table: MoleculeTable, featuriser: Featuriser, strict: bool
) -> tuple[PackedMolecules, list[Record], list[str], list[tuple[Record, str]]]:
    """The readable molecules with their records and groups, and the other records with the reasons."""
    parts, records, groups, skipped = [], [], [], []
    for chunk, featurised in featuriser.stream(table.records(), attrgetter("structure")):
        for record, error in zip(chunk, featurised.errors, strict=True):
            if error and strict:
                raise InputError(f"{table.place(record, table.smiles_column)}: {error}")
            if error:
                skipped.append((record._replace(structure=""), error))
            else:
                records.append(record._replace(structure=""))
        parts.append(featurised.arrays)
        groups += featurised.groups
    if not records:
        example = f"; for example {table.place(skipped[0][0])}: {skipped[0][1]}" if skipped else ""
        raise InputError(f"{table.path} holds no readable molecules{example}")
    return PackedMolecules.from_graphs(parts), records, groups, skipped


def _labels(table: MoleculeTable, records: list[Record], column: int) -> np.ndarray:
    cells = [record.cells[column] for record in records]
    return parse_labels(cells, lambda index: table.place(records[index], column), table.delimiter)


def _is_classification(task: str | None, targets: list[str], labels: np.ndarray) -> bool:
    measured = [name for name, column in zip(targets, labels.T, strict=True) if not is_binary(column)]
    if task == "classification" and measured:
        raise InputError(f"classification needs two classes, such as 0 and 1, but {measured[0]!r} has others")
    binary = [
        name for name, c in zip(targets, labels.T, strict=True) if is_binary(c) and not np.isnan(c).all()
    ]
    if task is None and measured and binary:
        raise InputError(
            f"{binary[0]!r} holds two classes but {measured[0]!r} holds measurements; "
            "train them apart, or give --task regression"
        )
    return task != "regression" and not measured


def _given_split(table: MoleculeTable, record: Record, column: int) -> str:
    word = record.cells[column].strip().lower()
    if word not in SPLIT_WORDS and word not in BLANKS:
        raise InputError(f"{table.place(record, column)}: {word[:60]!r} is not train, val, valid or test")
    return SPLIT_WORDS.get(word, "")


def _splits(
    given: list[str] | None, groups: list[str], by_scaffold: bool, seed: int, notes: list[str]
) -> list[str]:
    if given is None:
        splits = split_groups(groups, {"valid": _HELD_OUT, "test": _HELD_OUT}, seed)
    elif "valid" not in given and "train" in given:
        train = [group for group, split in zip(groups, given, strict=True) if split == "train"]
        divided = iter(split_groups(train, {"valid": _HELD_OUT}, seed))
        splits = [next(divided) if split == "train" else split for split in given]
        notes.append("The split column names no validation rows, so a random tenth of training serves.")
    else:
        splits = given
    sizes = Counter(splits)
    least = 1 if given else max(1, _HELD_OUT * len(splits) / 2)
    if (
        sizes["train"] < _FEWEST_FOR_TRAINING
        or sizes["valid"] < least
        or (not given and sizes["test"] < least)
    ):
        counts = ", ".join(f"{sizes[name]} for {name}" for name in SPLITS)
        if by_scaffold and len(set(groups)) < len(groups):
            raise InputError(
                f"the {len(set(groups))} scaffold(s) of these molecules cannot fill three splits ({counts}); "
                "use --split random or --split-column"
            )
        raise InputError(f"too few distinct molecules with labels to train on: {counts}")
    return splits


def _shared_molecules(problem: PropertyProblem, identities: list[str]) -> list[str]:
    train = {identities[row] for row in problem.split["train"].tolist()}
    shared = sum(identities[row] in train for row in problem.split["test"].tolist())
    return (
        [f"The split column puts {shared} test molecule(s) in training too, which flatters the score."]
        if shared
        else []
    )


def _check_labels(problem: PropertyProblem, targets: list[str]) -> list[str]:
    """Refuse a target that cannot be learned, and describe those that cannot be scored."""
    notes = []
    for split, rows in problem.split.items():
        for name, column in zip(targets, problem.labels[rows].T, strict=True):
            values = len(column[~column.isnan()].unique())
            if values >= (2 if problem.is_classification or split == "train" else 1):
                continue
            has = (
                "no labels" if not values else f"only one {'class' if problem.is_classification else 'value'}"
            )
            if split == "train":
                raise InputError(f"{name!r} has {has} in the training rows, so there is nothing to learn")
            if len(rows):
                notes.append(f"{name!r} has {has} in the {split} split, so it gets no score there.")
    return notes
