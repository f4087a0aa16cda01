"""The PyG transform that adds pair features to edges."""

from collections.abc import Iterable, Iterator
from typing import Self

import torch
from torch import Tensor
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.transforms import BaseTransform

from graphsym.errors import InputError
from graphsym.pairs.attribute import AttributePairs, join_edge_features
from graphsym.tensors import check_edge_index, require_in_range
from graphsym.transforms import collated

_FIT_CHUNK = 1 << 18


class AddPairFeatures(AttributePairs, BaseTransform):
    """Give every edge the whitened, swap-invariant `PairFeatures` of its two endpoints.

    Call `fit` on the training graphs first. Put this transform after any that changes the edges.

    Args:
        node_attr: The node attribute that holds the scalars, `[nodes]` or `[nodes, columns]`.
        columns: Which of its columns to pair. Required for an integer attribute of several columns, or for
            more than 32, since those are seldom scalars.
        attr_name: Where the features go. `None` appends them to `edge_attr`.
        degree, **options: Passed to `PairFeatures`.
    """

    def fit(self, graphs: Data | Iterable[Data]) -> Self:
        """Fit in one pass over a graph, a data set, a loader or any iterable of graphs."""
        self.pairs.fit(self._endpoints([graphs] if isinstance(graphs, Data) else graphs))
        return self

    def forward(self, data: Data) -> Data:
        values, edge_index = self._read(data)
        name, features = self._features(data, values, edge_index)
        data[name] = features
        if collated.is_separable(data) and "edge_index" in data._slice_dict:
            collated.register_in_batch(data, name, data._slice_dict["edge_index"])
        return data

    def apply_to(self, graphs: Iterable[Data]) -> InMemoryDataset:
        """A new in-memory data set of these graphs with their features, computed in one call."""
        dataset: InMemoryDataset = (
            graphs if collated.is_stored_as_served(graphs) else collated.in_memory(graphs)
        )
        if not collated.is_stored_as_served(dataset):
            return collated.in_memory(map(self, dataset))
        values, slices = self._read_stored(dataset), dataset.slices["edge_index"]
        edge_index = collated.stored_edges(dataset, self.node_attr, torch.arange(len(slices) - 1))
        return collated.with_stored_attribute(
            dataset, *self._features(dataset._data, values, edge_index), slices
        )

    def _features(self, data: Data, values: Tensor, edge_index: Tensor) -> tuple[str, Tensor]:
        features = self.pairs.edges(values, edge_index)
        if self.attr_name is None:
            return "edge_attr", join_edge_features(data.edge_attr, features)
        collated.check_attribute_name(self.attr_name)
        return self.attr_name, features

    def _read(self, data: Data) -> tuple[Tensor, Tensor]:
        if not isinstance(data, Data):
            raise InputError(f"expected a PyG Data or Batch, not {type(data).__name__}")
        store = data._store
        values = self.scalars(store)
        if "edge_index" not in store:
            raise InputError("the graph has no edge_index")
        nodes = store["num_nodes"] if "num_nodes" in store else store.get("x", values).shape[0]
        if values.shape[0] != nodes:
            raise InputError(
                f"{self.node_attr!r} has {values.shape[0]} rows, but the graph has {nodes} nodes"
            )
        return values, store["edge_index"]

    def _read_stored(self, dataset: InMemoryDataset) -> Tensor:
        values, edge_index = self._read(dataset._data)
        check_edge_index(edge_index)
        return values

    def _endpoints(self, graphs: Iterable[Data]) -> Iterator[tuple[Tensor, Tensor]]:
        for values, edge_index in self._graphs(graphs):
            for start in range(0, edge_index.shape[1], _FIT_CHUNK):
                sources, targets = edge_index[:, start : start + _FIT_CHUNK]
                yield values.index_select(0, sources), values.index_select(0, targets)

    def _graphs(self, graphs: Iterable[Data]) -> Iterator[tuple[Tensor, Tensor]]:
        if collated.is_stored_as_served(graphs):
            dataset: InMemoryDataset = graphs
            # A subset still stores every graph, the test set's included.
            chosen = torch.as_tensor(dataset.indices(), dtype=torch.long) % dataset.len()
            yield self._read_stored(dataset), collated.stored_edges(dataset, self.node_attr, chosen)
            return
        for data in graphs:
            values, edge_index = self._read(data)
            check_edge_index(edge_index)
            require_in_range(edge_index, len(values))
            yield values, edge_index
