"""The DGL layers that read pair features."""

import dgl
import torch
from torch import Tensor, nn

from graphsym.dgl.edges import edge_index_of
from graphsym.errors import InputError, check_choice
from graphsym.models.attended_messages import AttendedMessages
from graphsym.models.gated_messages import GatedMessages
from graphsym.models.layer_inputs import NodeTensors, both_sides
from graphsym.pairs.features import PairFeatures
from graphsym.tensors import require

_REDUCERS = {"add": "sum", "sum": "sum", "mean": "mean"}


class _PairLayer(nn.Module):
    def __init__(self, core: GatedMessages, aggr: str) -> None:
        super().__init__()
        check_choice("aggr", aggr, _REDUCERS)
        self.core, self.aggr = core, aggr

    def reset_parameters(self) -> None:
        self.core.reset_parameters()

    def forward(
        self,
        graph: dgl.DGLGraph,
        x: NodeTensors,
        edge_pair: Tensor | None = None,
        edge_attr: Tensor | None = None,
        node_values: NodeTensors | None = None,
    ) -> Tensor:
        if not isinstance(graph, dgl.DGLGraph):
            raise InputError(f"the first argument must be a DGL graph, not {type(graph).__name__}")
        if len(graph.canonical_etypes) != 1:
            raise InputError("the graph has several edge types: pass graph[etype], or use HeteroGraphConv")
        source_type, _, target_type = graph.canonical_etypes[0]
        nodes = graph.num_src_nodes(source_type), graph.num_dst_nodes(target_type)
        core, edge_index = self.core, edge_index_of(graph, graph.canonical_etypes[0])
        senders, receivers = both_sides("x", _by_end("x", x, graph))
        core.check_nodes(senders, receivers)
        for side, count in zip((senders, receivers), nodes, strict=True):
            if side.shape[0] != count:
                raise InputError(f"x has {side.shape[0]} rows for {count} nodes")
        values = None if node_values is None else _by_end("node_values", node_values, graph)
        edge_pair = core.edge_pair(edge_pair, values, edge_index, nodes)
        inputs = core.edge_inputs(edge_index.shape[1], edge_pair, edge_attr)
        weights = core.edge_weights(senders, receivers, edge_index[0], edge_index[1], inputs)
        sent, root = core.message(senders), core.root(receivers)
        # DGL's kernels want one dtype, and a sum in half precision stalls at a node with many neighbours.
        dtype = torch.promote_types(weights.dtype, torch.float32)
        with torch.autocast(sent.device.type, enabled=False):
            received = dgl.ops.gspmm(graph, "mul", _REDUCERS[self.aggr], sent.to(dtype), weights.to(dtype))
        return root + received.to(root.dtype)


class PairConv(_PairLayer):
    """`graphsym.models.PairConv` for DGL, with the same `state_dict`; `aggr` is "add" or "mean".

    Call `conv(graph, x, edge_pair, edge_attr, node_values)` on a graph, batch or block of one edge type.
    `x` and `node_values` belong to the source nodes, or are tuples `(sources, destinations)`.
    """

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        pair_channels: int = 0,
        edge_dim: int = 0,
        hidden_channels: int | None = None,
        *,
        pairs: PairFeatures | None = None,
        aggr: str = "add",
    ) -> None:
        core = GatedMessages(in_channels, out_channels, pair_channels, edge_dim, hidden_channels, pairs)
        super().__init__(core, aggr)


class PairAttentionConv(_PairLayer):
    """`graphsym.models.PairAttentionConv` for DGL, with the same `state_dict`; called like `PairConv`."""

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        pair_channels: int = 0,
        edge_dim: int = 0,
        hidden_channels: int | None = None,
        *,
        heads: int = 1,
        dropout: float = 0.0,
        pairs: PairFeatures | None = None,
    ) -> None:
        core = AttendedMessages(
            in_channels, out_channels, pair_channels, edge_dim, hidden_channels, pairs, heads, dropout
        )
        super().__init__(core, "add")


def _by_end(name: str, values: NodeTensors, graph: dgl.DGLGraph) -> NodeTensors:
    """One tensor serves both ends only if the destination nodes are the first of the source nodes."""
    if not isinstance(values, Tensor):
        return values
    source_type, _, target_type = graph.canonical_etypes[0]
    needs_both = f"this graph's destination nodes are not its first source nodes: {name} must be a tuple"
    if source_type != target_type:
        raise InputError(needs_both)
    if not graph.is_block:
        return values
    count = graph.num_dst_nodes(target_type)
    if count > graph.num_src_nodes(source_type):
        raise InputError(needs_both)
    sources, targets = graph.srcnodes[source_type].data, graph.dstnodes[target_type].data
    if dgl.NID in sources and dgl.NID in targets:
        require(sources[dgl.NID][:count] == targets[dgl.NID], needs_both)
    return values, values[:count]
