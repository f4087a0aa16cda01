"""The DGL transform that adds pair features to edges."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import torch
from dgl import BaseTransform, DGLGraph
from torch import Tensor

from graphsym.dgl.edges import edge_index_of
from graphsym.errors import InputError
from graphsym.pairs.attribute import AttributePairs, EdgeType, EndValues


class AddPairFeatures(AttributePairs, BaseTransform):
    """`graphsym.transforms.AddPairFeatures` for a DGL graph, batch, block or heterograph.

    It takes the same arguments and the same `state_dict`. Unlike DGL's own transforms, it leaves its input
    alone: the result shares the input's structure and tensors, and has the features in its `edata`.
    """

    def fit(self, graphs: Any, *, group: "torch.distributed.ProcessGroup | None" = None) -> Self:
        """Fit in one pass over a graph, or a data set or loader of graphs or of `(graph, label)`.

        With a `group`, each of its ranks passes its own shard and all get the same fit.
        """
        relations = (relation for graph in _graphs(graphs) for relation in self._relations(graph))
        return self._fit(((values, edge_index) for _, values, edge_index in relations), group)

    def __call__(self, graph: DGLGraph) -> DGLGraph:
        relations = self._relations(graph)
        graph = graph.local_var()
        for edge_type, values, edge_index in relations:
            attributes = graph.edges[edge_type].data
            attributes[self.output_name] = self._features(attributes, self.output_name, values, edge_index)
        return graph

    def _relations(self, graph: DGLGraph) -> list[tuple[EdgeType, EndValues, Tensor]]:
        if not isinstance(graph, DGLGraph):
            raise InputError(f"expected a DGL graph, not {type(graph).__name__}")
        relations = []
        for edge_type in self._chosen_types(graph.canonical_etypes):
            source, _, target = edge_type
            sources = graph.srcnodes[source].data
            targets = graph.dstnodes[target].data if graph.is_block or source != target else sources
            with self._naming(edge_type, len(graph.canonical_etypes) > 1):
                values = self.end_values(sources, targets)
            relations.append((edge_type, values, edge_index_of(graph, edge_type)))
        return relations


def _graphs(graphs: DGLGraph | Iterable[Any]) -> Iterator[DGLGraph]:
    for item in [graphs] if isinstance(graphs, DGLGraph) else graphs:
        parts = item if isinstance(item, tuple | list) else [item]
        # A sampler's loader gives (input nodes, output nodes, blocks).
        flat = (entry for part in parts for entry in (part if isinstance(part, list) else [part]))
        found = [entry for entry in flat if isinstance(entry, DGLGraph)]
        if not found:
            raise InputError(f"expected DGL graphs, or tuples that hold them, not {type(item).__name__}")
        yield from found
