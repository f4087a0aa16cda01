"""Molecules with labels and a split: everything that training a property model needs."""

import hashlib
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from graphsym.datasets.packed import PackedMolecules

SPLITS = ("train", "valid", "test")


@dataclass(frozen=True)
class PropertyProblem:
    """A supervised problem on packed molecules.

    Attributes:
        labels: `[molecules, targets]`, NaN where unknown.
        split: The molecule numbers for each of `SPLITS`.
        metric: "rmse" or "mae" for regression; "roc_auc" or "ap" for binary classification.
    """

    molecules: PackedMolecules
    labels: Tensor
    split: dict[str, Tensor]
    metric: str

    @property
    def is_classification(self) -> bool:
        return self.metric in ("roc_auc", "ap")

    def digest(self) -> str:
        """Differs between any two problems that would train differently."""
        digest = hashlib.sha256(self.metric.encode())
        for tensor in (self.labels, *self.split.values(), *vars(self.molecules).values()):
            if tensor is not None:
                digest.update(str(tensor.shape).encode() + tensor.numpy().tobytes())
        return digest.hexdigest()[:16]

    def limited_to(self, **sizes: int) -> "PropertyProblem":
        """The same problem with a fixed random choice of at most so many molecules in the named splits."""
        split = dict(self.split)
        for name, size in sizes.items():
            if size < len(split[name]):
                split[name] = split[name][
                    torch.randperm(len(split[name]), generator=torch.Generator().manual_seed(0))[:size]
                ]
        return replace(self, split=split)
