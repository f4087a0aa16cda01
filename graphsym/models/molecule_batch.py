"""What the molecular network reads."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphsym.chemistry.elements import check_atomic_numbers, from_ogb_code
from graphsym.errors import InputError
from graphsym.tensors import check_edge_index, require, require_in_range

ATOM_CODE_SIZES = (3, 12, 12, 10, 6, 6, 2, 2)
BOND_CODE_SIZES = (5, 6, 2)
# The network reads OGB's codes. Where those of PyG's `from_smiles` differ: the column, and OGB's for each.
_PYG_ATOM_CODES = {6: (5, 5, 0, 1, 2, 3, 4, 5)}
_PYG_BOND_CODES = {0: (4, 0, 1, 2, *[4] * 8, 3, *[4] * 9), 1: (0, 5, 1, 2, 3, 4)}


class MoleculeBatch(NamedTuple):
    """Molecules side by side. A bond graph has the codes and bonds; a 3D structure has `pos`.

    Attributes:
        size: The number of molecules.
        batch: `[atoms]`, each atom's molecule.
        z: `[atoms]`, atomic numbers.
        scalars: `[atoms, columns]`, what is paired.
        atom_codes: `[atoms, 8]`: CIP label, degree, formal charge, hydrogens, radical electrons,
            hybridisation, aromatic, in a ring.
        bonds: `[2, bonds]`, each bond once.
        bond_codes: `[bonds, 3]`: type, stereo, conjugated.
        pos: `[atoms, 3]`, in angstroms.
        neighbours: `[2, pairs]`, the atoms within the cutoff, if `PairGNN.prepare` has found them.
        rings: `[bonds]`, the code of each bond's smallest ring, likewise.
    """

    size: int
    batch: Tensor
    z: Tensor
    scalars: Tensor | None = None
    atom_codes: Tensor | None = None
    bonds: Tensor | None = None
    bond_codes: Tensor | None = None
    pos: Tensor | None = None
    neighbours: Tensor | None = None
    rings: Tensor | None = None

    def to(self, device: torch.device) -> "MoleculeBatch":
        fields: list[Any] = [v.to(device, non_blocking=True) if isinstance(v, Tensor) else v for v in self]
        return MoleculeBatch(*fields)

    def need(self, field: str) -> Tensor:
        values = getattr(self, field)
        if values is None:
            raise InputError(f"the molecules have no {_HOW_TO_GET.get(field, field)}")
        return values

    @classmethod
    def from_pyg(cls, data: Any, is_3d: bool) -> "MoleculeBatch":
        """From a `Data` or `Batch` as graphsym's data sets or `AddAtomScalars` leave it."""
        if not hasattr(data, "edge_stores"):
            raise InputError(f"expected a PyG Data or Batch, not {type(data).__name__}")
        z = _attribute(data, "z")
        check_atomic_numbers(z)
        batch = torch.zeros_like(z, dtype=torch.long) if data.batch is None else data.batch
        size = 1 if data.batch is None else getattr(data, "num_graphs", None) or int(batch.max()) + 1
        molecules = cls(size, batch, z, data.get("atom_scalars"))
        if is_3d:
            return molecules._replace(pos=_attribute(data, "pos"))
        edge_index = _attribute(data, "edge_index")
        check_edge_index(edge_index)
        require_in_range(edge_index, len(z))
        forward, backward = edge_index[0] < edge_index[1], edge_index[0] > edge_index[1]
        keys = edge_index.min(0).values.long() * len(z) + edge_index.max(0).values
        if not torch.equal(keys[forward].sort().values, keys[backward].sort().values):
            raise InputError("edge_index must list every bond in both directions")
        x, edge_attr = _codes(data, "x", len(z), 9), _codes(data, "edge_attr", edge_index.shape[1], 3)
        if torch.equal(x[:, 0].long(), z.long()):  # OGB counts elements from hydrogen as 0
            x, edge_attr = (
                _recoded("x", x, _PYG_ATOM_CODES),
                _recoded("edge_attr", edge_attr, _PYG_BOND_CODES),
            )
        else:
            require(from_ogb_code(x[:, 0]) == z, "x holds unknown category codes: its elements are not z's")
        atom_codes, bond_codes = with_cip_labels(x, data.get("cip_label")), edge_attr[forward]
        for name, codes, sizes in (
            ("x", atom_codes, ATOM_CODE_SIZES),
            ("edge_attr", bond_codes, BOND_CODE_SIZES),
        ):
            require(
                (codes >= 0) & (codes < codes.new_tensor(sizes)), f"{name} holds an unknown category code"
            )
        return molecules._replace(
            atom_codes=atom_codes, bonds=edge_index[:, forward].long(), bond_codes=bond_codes
        )


_HOW_TO_GET = {"scalars": "atom_scalars: apply AddAtomScalars", "pos": "3D coordinates"}


def with_cip_labels(x: Tensor, cip_label: Tensor | None) -> Tensor:
    """OGB's atom codes without the element, and without the chiral tag, which depends on atom order."""
    labels = torch.zeros_like(x[:, 0]) if cip_label is None else cip_label.to(x.dtype)
    return torch.cat([labels.unsqueeze(1), x[:, 2:]], dim=1)


def _attribute(data: Any, name: str) -> Tensor:
    if name not in data:
        raise InputError(
            f"the graph has no attribute {name!r}" + (": apply AddAtomScalars" if name == "z" else "")
        )
    return data[name]


def _codes(data: Any, name: str, rows: int, columns: int) -> Tensor:
    codes = _attribute(data, name)
    if codes.shape != (rows, columns) or codes.is_floating_point():
        raise InputError(
            f"{name} must hold the integer codes of OGB or from_smiles, of shape {[rows, columns]}, "
            f"not {codes.dtype} of shape {list(codes.shape)}"
        )
    return codes


def _recoded(name: str, codes: Tensor, tables: Mapping[int, Sequence[int]]) -> Tensor:
    codes = codes.to(torch.long, copy=True)
    for column, table in tables.items():
        require(
            (codes[:, column] >= 0) & (codes[:, column] < len(table)),
            f"{name} holds an unknown category code",
        )
        codes[:, column] = codes.new_tensor(table)[codes[:, column]]
    return codes
