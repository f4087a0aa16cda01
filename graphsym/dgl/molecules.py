"""graphsym's molecule data sets as DGL graphs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import dgl
import torch
from torch import Tensor
from torch.utils.data import Dataset

from graphsym.errors import InputError

if TYPE_CHECKING:
    from graphsym.datasets.molecule_dataset import MoleculeDataset


class MoleculeGraphs(Dataset):
    """A graphsym molecule data set as `(graph, labels)`, for DGL's `GraphDataLoader`.

    Attributes keep their names: `z`, `atom_scalars` and `x` or `pos` in `ndata`, `edge_attr` in `edata`.
    A slice or a tensor of indices gives a subset.

    Args:
        molecules: Such as `OGBMolecules("ogbg-molesol")`, or a subset of it.
        transform: Applied to each DGL graph as it is read.
    """

    def __init__(
        self, molecules: "MoleculeDataset", transform: Callable[[dgl.DGLGraph], dgl.DGLGraph] | None = None
    ) -> None:
        if not hasattr(molecules, "problem"):
            raise InputError(f"expected a data set from graphsym.datasets, not {type(molecules).__name__}")
        self.molecules, self.transform = molecules, transform
        # With one atom, or as many atoms as edges, shapes do not tell what an attribute belongs to.
        slices = molecules.slices
        self._not_per_atom = {name for name in slices if not torch.equal(slices[name], slices["z"])} | {"y"}

    def get_idx_split(self) -> dict[str, Tensor]:
        """The molecule numbers of "train", "valid" and "test" in the whole data set."""
        return self.molecules.get_idx_split()

    def __len__(self) -> int:
        return len(self.molecules)

    def __getitem__(self, index: Any) -> Any:
        data = self.molecules[index]
        if isinstance(data, type(self.molecules)):
            return MoleculeGraphs(data, self.transform)
        graph = dgl.graph(tuple(data.edge_index), num_nodes=len(data.z))
        for name, values in data:
            if name == "edge_index" or not isinstance(values, Tensor):
                continue
            if "edge" in name:
                graph.edata[name] = values
            elif name not in self._not_per_atom and values.shape[:1] == data.z.shape:
                graph.ndata[name] = values
        return graph if self.transform is None else self.transform(graph), data.y[0]
