"""The PyG transform that adds pair features to edges."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, TypeVar

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData, InMemoryDataset
from torch_geometric.transforms import BaseTransform

from graphsym.errors import InputError
from graphsym.pairs.attribute import AttributePairs, EdgeType, EndValues
from graphsym.transforms import collated

Graph = TypeVar("Graph", Data, HeteroData)


class AddPairFeatures(AttributePairs, BaseTransform):
    """Give every edge the whitened, swap-invariant `PairFeatures` of its two endpoints.

    Call `fit` on the training graphs first. Put this transform after any that changes the edges. The pairs in
    an `edge_label_index` get features too, under the same name with "edge_label" for "edge".

    Args:
        node_attr: The node attribute that holds the scalars, `[nodes]` or `[nodes, columns]`; or one for the
            sources and one for the targets of bipartite edges.
        columns: Which of its columns to pair. Required for an integer attribute of several columns, or for
            more than 32, since those are seldom scalars.
        attr_name: Where the features go: a name with "edge" in it. `None` appends them to `edge_attr`.
        edge_types: Of a heterogeneous graph, as triples or relation names; by default all. They share a fit.
        degree, **options: Passed to `PairFeatures`.
    """

    def forward(self, data: Graph) -> Graph:
        for edge_type, store, values in self._relations(data):
            self._add(data, edge_type, store, values, "edge_index", self.output_name)
            if "edge_label_index" in store:
                name = self.output_name.replace("edge", "edge_label", 1)
                self._add(data, edge_type, store, values, "edge_label_index", name)
        return data

    def fit(
        self,
        graphs: Data | HeteroData | Iterable[Data | HeteroData],
        *,
        group: "torch.distributed.ProcessGroup | None" = None,
    ) -> Self:
        """Fit in one pass over a graph, a data set, a loader or any iterable of graphs.

        With a `group`, each of its ranks passes its own shard and all get the same fit.
        """
        return self._fit(self._edges([graphs] if isinstance(graphs, Data | HeteroData) else graphs), group)

    def apply_to(self, graphs: Iterable[Graph]) -> InMemoryDataset:
        """A new in-memory data set of these graphs with their features, computed in one call."""
        is_whole = collated.is_stored_as_served(graphs) and getattr(graphs, "_indices", None) is None
        dataset: InMemoryDataset = graphs if is_whole else collated.in_memory(graphs)
        if not self._is_read_at_once(dataset) or "edge_label_index" in dataset._data:
            return collated.in_memory(dataset, self)
        slices = dataset.slices["edge_index"]
        stored = self._stored(dataset, torch.arange(len(slices) - 1))
        features = self._features(dataset._data, self.output_name, *stored)
        return collated.with_stored_attribute(dataset, self.output_name, features, slices)

    def _check_name(self, attr_name: str) -> None:
        collated.check_attribute_name(attr_name)
        if "edge" not in attr_name:
            raise InputError(
                f"attr_name={attr_name!r} must contain 'edge': PyG would take it for a node attribute "
                "in any graph with as many nodes as edges"
            )

    def _add(
        self, data: Graph, edge_type: EdgeType | None, store: Any, values: EndValues, index: str, name: str
    ) -> None:
        store[name] = self._features(store, name, values, store[index])
        collated.register_like(data, edge_type, name, index)

    def _relations(self, data: Graph) -> list[tuple[EdgeType | None, Any, EndValues]]:
        """The type and store of each chosen set of edges, and the scalars at its ends."""
        if isinstance(data, Data):
            self._chosen_types([])
            return [(None, data._store, self._read(data._store, data._store, data._store))]
        if not isinstance(data, HeteroData):
            raise InputError(f"expected a PyG Data, HeteroData or Batch, not {type(data).__name__}")
        if not data.edge_types:
            raise InputError("the graph has no edge types")
        nodes, relations = dict(data.node_items()), list[tuple[EdgeType | None, Any, EndValues]]()
        for edge_type in self._chosen_types(data.edge_types):
            with self._naming(edge_type):
                ends = (nodes.get(node_type, {}) for node_type in edge_type[::2])
                relations.append((edge_type, data[edge_type], self._read(data[edge_type], *ends)))
        return relations

    def _read(self, edges: Any, sources: Any, targets: Any) -> EndValues:
        values = self.end_values(sources, targets)
        if "edge_index" not in edges:
            hint = ", and a sparse adjacency would list the edges in another order" * ("adj_t" in edges)
            raise InputError(f"the graph has no edge_index{hint}")
        if not isinstance(values, tuple):
            _check_rows(self.node_attrs[0], values, sources)
        elif sources is not targets:  # a bipartite `Data` has no count of either side
            for name, side, nodes in zip(self.node_attrs, values, (sources, targets), strict=True):
                _check_rows(name, side, nodes)
        return values

    def _is_read_at_once(self, graphs: object) -> bool:
        return self.node_attrs[0] == self.node_attrs[1] and collated.is_stored_as_served(graphs)

    def _stored(self, dataset: InMemoryDataset, graphs: Tensor | Sequence[int]) -> tuple[EndValues, Tensor]:
        [(_, _, values)] = self._relations(dataset._data)
        chosen = torch.as_tensor(graphs, dtype=torch.long) % dataset.len()
        return values, collated.stored_edges(dataset, self.node_attrs[0], chosen)

    def _edges(self, graphs: Any) -> Iterator[tuple[EndValues, Tensor]]:
        if self._is_read_at_once(graphs):
            # A subset still stores every graph, the test set's included.
            yield self._stored(graphs, graphs.indices())
            return
        for data in graphs:
            for _, store, values in self._relations(data):
                yield values, store["edge_index"]


def _check_rows(name: str, values: Tensor, store: Any) -> None:
    nodes = store["num_nodes"] if "num_nodes" in store else store.get("x", values).shape[0]
    if values.shape[0] != nodes:
        raise InputError(f"{name!r} has {values.shape[0]} rows, but the graph has {nodes} nodes")
