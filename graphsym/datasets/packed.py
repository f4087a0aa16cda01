"""Many molecules in a few flat tensors, from which batches are sliced rather than collated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from graphsym.models.molecule_batch import MoleculeBatch
from graphsym.tensors import expand_ranges, offsets

if TYPE_CHECKING:
    from graphsym.chemistry.molecule import MoleculeGraph

_ATOM_FIELDS = ("z", "scalars", "atom_codes", "pos")


@dataclass(frozen=True)
class PackedMolecules:
    """The fields of `MoleculeBatch`, except that `bonds` is `[bonds, 2]` and counts within each molecule.

    Molecule `m` has the atoms from `atom_offsets[m]` up to `atom_offsets[m + 1]`, and likewise the bonds.
    """

    atom_offsets: Tensor
    bond_offsets: Tensor
    z: Tensor
    scalars: Tensor
    bonds: Tensor
    atom_codes: Tensor | None = None
    bond_codes: Tensor | None = None
    pos: Tensor | None = None

    @classmethod
    def from_graphs(cls, graphs: Sequence["MoleculeGraph"]) -> "PackedMolecules":
        fields = zip(graphs[0]._fields, zip(*graphs, strict=True), strict=True)
        return cls(
            atom_offsets=offsets(torch.tensor([len(graph.z) for graph in graphs])),
            bond_offsets=offsets(torch.tensor([len(graph.bonds) for graph in graphs])),
            **{name: torch.from_numpy(np.concatenate(parts)) for name, parts in fields},
        )

    def __len__(self) -> int:
        return len(self.atom_offsets) - 1

    def batch(self, molecules: Tensor) -> MoleculeBatch:
        atoms, batch, atom_counts = _rows(self.atom_offsets, molecules)
        stored = {name: getattr(self, name) for name in _ATOM_FIELDS}
        fields = {
            name: values.index_select(0, atoms) for name, values in stored.items() if values is not None
        }
        if self.bond_codes is not None:
            bonds, owner, _ = _rows(self.bond_offsets, molecules)
            first_atoms = offsets(atom_counts).index_select(0, owner)
            fields["bonds"] = (self.bonds.index_select(0, bonds).T + first_atoms).contiguous()
            fields["bond_codes"] = self.bond_codes.index_select(0, bonds)
        return MoleculeBatch(len(molecules), batch, **fields)

    def batches(self, molecules: Tensor, size: int = 256) -> Iterator[MoleculeBatch]:
        return map(self.batch, molecules.split(size))


def _rows(starts: Tensor, molecules: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    first = starts.index_select(0, molecules)
    counts = starts.index_select(0, molecules + 1) - first
    return *expand_ranges(first, counts), counts
