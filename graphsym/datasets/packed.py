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
    from graphsym.chemistry.molecule import MoleculeArrays

_ATOM_FIELDS = ("z", "scalars", "atom_codes", "pos")
_ATOMS_AT_ONCE = 32_768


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
    def from_graphs(cls, parts: Sequence["MoleculeArrays"]) -> "PackedMolecules":
        from graphsym.chemistry.molecule import with_electronegativity  # imports RDKit

        columns = zip(parts[0]._fields, zip(*parts, strict=True), strict=True)
        arrays = {name: np.concatenate(column) for name, column in columns if column[0] is not None}
        arrays["scalars"] = with_electronegativity(arrays["scalars"], arrays["z"])
        fields = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return cls(offsets(fields.pop("atom_counts")), offsets(fields.pop("bond_counts")), **fields)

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
        """Batches of at most `size` molecules, and fewer where they are large, so that memory is bounded."""
        for chosen in molecules.split(size):
            atoms = self.atom_offsets[chosen + 1] - self.atom_offsets[chosen]
            counts = (atoms.cumsum(0) // _ATOMS_AT_ONCE).unique_consecutive(return_counts=True)[1]
            yield from map(self.batch, chosen.split(counts.tolist()) if len(counts) else [chosen])


def _rows(starts: Tensor, molecules: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    first = starts.index_select(0, molecules)
    counts = starts.index_select(0, molecules + 1) - first
    return *expand_ranges(first, counts), counts
