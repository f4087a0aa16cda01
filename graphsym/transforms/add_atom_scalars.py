"""The PyG transform that gives atoms chemical scalars to pair."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import BaseTransform

from graphsym.chemistry.elements import check_atomic_numbers
from graphsym.chemistry.geometry import element_scalars, geometry_scalars
from graphsym.errors import InputError, check_choice
from graphsym.tensors import require_in_range
from graphsym.transforms import collated

# In the nine category codes that `from_smiles` and OGB give an atom.
_CODE_COLUMNS, _ELEMENT, _CHARGE_AND_HYDROGENS = 9, 0, [3, 4]


class AddAtomScalars(BaseTransform):
    """Give each atom scalars to pair, in the graph's own atom order. SMILES also give `z` and `cip_label`.

    | source | reads | columns |
    |---|---|---|
    | "smiles" | `smiles`, `edge_index` | Gasteiger charge, Crippen logP and refractivity, electronegativity |
    | "geometry" | `z`, `pos` | electronegativity, polarity, coordination |
    | "elements" | `z` | electronegativity, covalent radius |

    Args:
        attr_name: Where the scalars go.
        source: By default, the first in the table whose attributes the graph has.
    """

    def __init__(self, attr_name: str = "atom_scalars", source: str | None = None) -> None:
        collated.check_attribute_name(attr_name)
        check_choice("source", source, (None, *_READS))
        self.attr_name, self.source = attr_name, source

    def forward(self, data: Data) -> Data:
        if not isinstance(data, Data):
            raise InputError(f"expected a PyG Data or Batch, not {type(data).__name__}")
        source = self._source(data)
        if source == "smiles":
            graphs = data.to_data_list() if isinstance(data, Batch) else [data]
            z, scalars, labels = (
                torch.from_numpy(np.concatenate(parts))
                for parts in zip(*map(_from_smiles, graphs), strict=True)
            )
            added = {name: values for name, values in (("z", z), ("cip_label", labels)) if name not in data}
            added[self.attr_name] = scalars
        elif source == "geometry":
            check_atomic_numbers(data.z)
            batch = torch.zeros_like(data.z, dtype=torch.long) if data.batch is None else data.batch
            added = {self.attr_name: geometry_scalars(data.z, data.pos, batch)}
        else:
            added = {self.attr_name: element_scalars(data.z)}
        for name, values in added.items():
            data[name] = values.to(data[_READS[source][-1]].device)
            if collated.is_separable(data):
                collated.register_in_batch(data, name, data.ptr.cpu())
        return data

    def _source(self, data: Data) -> str:
        allowed = [self.source] if self.source else list(_READS)
        for source in allowed:
            if all(name in data for name in _READS[source]):
                return source
        needs = ", or ".join(" and ".join(_READS[source]) for source in allowed)
        raise InputError(f"atom scalars need {needs}, but the graph has only {sorted(data.keys())}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(attr_name={self.attr_name!r}, source={self.source!r})"


_READS = {"smiles": ("smiles", "edge_index"), "geometry": ("z", "pos"), "elements": ("z",)}


def _from_smiles(data: Data) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from graphsym.chemistry.alignment import aligned_attributes  # loads RDKit

    z: Tensor | None = data.get("z")
    states: Tensor | None = None
    if z is not None:
        check_atomic_numbers(z)
    if data.x is not None and data.x.shape[1:] == (_CODE_COLUMNS,) and not data.x.is_floating_point():
        z, states = data.x[:, _ELEMENT] if z is None else z, data.x[:, _CHARGE_AND_HYDROGENS]
    atoms = data.num_nodes if z is None else len(z)
    require_in_range(data.edge_index, atoms)
    known = (None if values is None else values.numpy(force=True) for values in (z, states))
    return aligned_attributes(data.smiles, atoms, data.edge_index.numpy(force=True), *known)
