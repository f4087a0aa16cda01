"""A trained ensemble, and its folder of `model.json` and `model.safetensors`. Nothing is unpickled."""

import hashlib
import inspect
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
from rdkit import Chem
from torch import Tensor, nn

from graphsym.chemistry.featurise import Featurised, Featuriser
from graphsym.datasets.packed import PackedMolecules
from graphsym.errors import InputError
from graphsym.files import write_json
from graphsym.models.pair_gnn import PairGNN
from graphsym.tensors import best_device
from graphsym.training.checkpoint import to_safetensors, write_durably
from graphsym.training.property_model import PropertyModel

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"
_MOLECULES_AT_ONCE = 128


class Predictions(NamedTuple):
    """`mean` and `std` over the ensemble are `[molecules, targets]`, and NaN for unreadable molecules.

    `errors` says why, or warns of elements unseen in training, or is empty. One model has no `std`.
    """

    mean: np.ndarray
    std: np.ndarray | None
    errors: list[str]


@dataclass(frozen=True)
class SavedModel:
    """Models of the same `targets`. `network` holds arguments of `PairGNN`; `training` is only a record."""

    targets: list[str]
    members: Sequence[PropertyModel]
    network: Mapping[str, Any]
    training: Mapping[str, Any]

    @property
    def three_d(self) -> bool:
        return self.members[0].network.cutoff is not None

    @property
    def seen_elements(self) -> list[int]:
        return self.members[0].network.seen_elements.tolist()

    def predict(self, structures: Iterable[str]) -> Predictions:
        """Predict for SMILES or, with a 3D model, for mol blocks."""
        if isinstance(structures, str):
            raise InputError("predict takes a list of molecules, not one string")
        featuriser = Featuriser(is_sdf=self.three_d, three_d=self.three_d)
        chunks = [featurised for _, featurised in featuriser.stream(structures, _text)] or [featuriser([])]
        means, stds, errors = zip(*map(self.predict_featurised, chunks), strict=True)
        std = None if stds[0] is None else np.concatenate(stds)
        return Predictions(np.concatenate(means), std, [error for part in errors for error in part])

    def predict_featurised(self, chunk: Featurised) -> Predictions:
        errors, readable = list(chunk.errors), np.flatnonzero([not error for error in chunk.errors])
        values = torch.full(
            (len(self.members), len(errors), len(self.targets)), torch.nan, dtype=torch.float64
        )
        if len(readable):
            molecules = PackedMolecules.from_graphs([chunk.arrays])
            sliced = molecules.batches(torch.arange(len(readable)), _MOLECULES_AT_ONCE)
            batches = list(map(self.members[0].network.prepare, sliced))
            with torch.no_grad():
                for own, member in zip(values, self.members, strict=True):
                    own[readable] = member.to_predictions(torch.cat(list(map(member, batches))))
            for index, warning in self.unseen_element_warnings(molecules):
                errors[readable[index]] = warning
        return combine(values, errors)

    def unseen_element_warnings(self, molecules: PackedMolecules) -> Iterator[tuple[int, str]]:
        z, starts = molecules.z.numpy(), molecules.atom_offsets.numpy()
        unseen = np.flatnonzero(~np.isin(z, self.seen_elements))
        for index in np.unique(starts.searchsorted(unseen, side="right") - 1).tolist():
            elements = np.setdiff1d(z[starts[index] : starts[index + 1]], self.seen_elements).tolist()
            symbols = ", ".join(map(Chem.GetPeriodicTable().GetElementSymbol, elements))
            yield index, f"unreliable: {symbols} not seen in training"

    def save(self, folder: Path) -> None:
        """The description is written last, so a folder that has one has a whole model."""
        weights = to_safetensors(nn.ModuleList(self.members).state_dict(prefix="members."))
        description = {
            "format_version": FORMAT_VERSION,
            "graphsym_version": version("graphsym"),
            "task": "classification" if self.members[0].is_classification else "regression",
            "targets": self.targets,
            "members": len(self.members),
            "network": _with_defaults(self.network),
            "seen_elements": self.seen_elements,
            "training": self.training,
        }
        write_durably(folder / WEIGHTS, weights)
        write_json(folder / DESCRIPTION, description | {"sha256": _checksum(description, weights)})

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        description, weights = _read(Path(folder))
        targets, network = description["targets"], description["network"]
        try:
            with torch.random.fork_rng([]):  # loading must not use up the caller's random numbers
                members = [
                    PropertyModel(len(targets), description["task"] == "classification", **network)
                    for _ in range(description["members"])
                ]
            ensemble = nn.ModuleDict({"members": nn.ModuleList(members)})
            ensemble.load_state_dict(safetensors.torch.load(weights))
        except (TypeError, RuntimeError) as error:
            raise InputError(
                f"the model in {folder} does not fit this graphsym's network: {error}"
            ) from error
        ensemble.to(best_device()).eval()
        return cls(targets, members, network, description["training"])


def combine(values: Tensor, errors: list[str]) -> Predictions:
    """From each member's predictions, `[members, molecules, targets]`."""
    array = values.numpy()
    return Predictions(array.mean(0), array.std(0, ddof=1) if len(array) > 1 else None, errors)


def _text(structure: object) -> str:
    return structure if isinstance(structure, str) else ""  # such as None, or a data frame's NaN


def _with_defaults(network: Mapping[str, Any]) -> dict[str, Any]:
    """Every argument but the number of outputs, so that new defaults cannot change a saved model."""
    _, *arguments = inspect.signature(PairGNN).parameters.values()
    return {argument.name: argument.default for argument in arguments} | dict(network)


def _checksum(description: Mapping[str, Any], weights: bytes) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode() + weights).hexdigest()


def _read(folder: Path) -> tuple[dict[str, Any], bytes]:
    for name in (DESCRIPTION, WEIGHTS):
        if not (folder / name).is_file():
            raise InputError(f"{folder} is not a saved model: it has no {name}")
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        is_newer = description["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"the model in {folder} is damaged: {DESCRIPTION} cannot be read") from error
    if is_newer:
        raise InputError(
            f"the model in {folder} has format {description['format_version']}, newer than the "
            f"{FORMAT_VERSION} that this graphsym reads; upgrade graphsym"
        )
    weights = (folder / WEIGHTS).read_bytes()
    if description.pop("sha256", None) != _checksum(description, weights):
        raise InputError(f"the model in {folder} is damaged or was edited: its checksum does not match")
    return description, weights
