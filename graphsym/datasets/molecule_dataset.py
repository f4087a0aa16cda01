"""Packed molecules as an ordinary PyG data set."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, InMemoryDataset

from graphsym.datasets.problem import PropertyProblem


class MoleculeDataset(InMemoryDataset):
    """Graphs with `z`, `atom_scalars`, `y` and each bond in both directions of `edge_index`.

    `problem` holds the whole data set in packed form, whichever subset this object serves.
    """

    def __init__(
        self,
        problem: PropertyProblem,
        transform: Callable[[Data], Data] | None,
        per_atom: dict[str, Tensor],
        per_molecule: dict[str, Any],
    ) -> None:
        super().__init__(transform=transform, log=False)
        self.problem, molecules = problem, problem.molecules
        per_edge = {
            "edge_index": torch.stack([molecules.bonds, molecules.bonds.flip(1)], 1)
            .view(-1, 2)
            .T.contiguous()
        }
        if molecules.bond_codes is not None:
            per_edge["edge_attr"] = molecules.bond_codes.long().repeat_interleave(2, dim=0)
        groups = (
            ({"z": molecules.z, "atom_scalars": molecules.scalars, **per_atom}, molecules.atom_offsets),
            (per_edge, 2 * molecules.bond_offsets),
            ({"y": problem.labels, **per_molecule}, torch.arange(len(molecules) + 1)),
        )
        self._data = Data(**{name: values for group, _ in groups for name, values in group.items()})
        self.slices = {name: slices for group, slices in groups for name in group}

    def get_idx_split(self) -> dict[str, Tensor]:
        """The molecule numbers of "train", "valid" and "test" in the whole data set."""
        return {name: molecules.clone() for name, molecules in self.problem.split.items()}
