"""The PyG layers that read pair features."""

from __future__ import annotations

import torch
from torch import Tensor
from torch_geometric.nn import Aggregation, MessagePassing

from graphsym.errors import InputError, check_choice
from graphsym.models.attended_messages import AttendedMessages
from graphsym.models.gated_messages import GatedMessages, channel_pair
from graphsym.models.layer_inputs import NodeTensors, both_sides
from graphsym.pairs.features import PairFeatures
from graphsym.pairs.pilot import as_edge_index
from graphsym.tensors import require_in_range

_FORWARD, _BACKWARD = "source_to_target", "target_to_source"


class _PairLayer(MessagePassing):
    def __init__(self, core: GatedMessages, aggr: str | Aggregation, flow: str) -> None:
        check_choice("flow", flow, (_FORWARD, _BACKWARD))
        if isinstance(aggr, list | tuple):
            raise InputError(f"aggr must be one aggregation, not {aggr}: several would widen the output")
        super().__init__(aggr=aggr, flow=flow)
        self.core = core

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.core.reset_parameters()

    def forward(
        self,
        x: NodeTensors,
        edge_index: Tensor,
        edge_pair: Tensor | None = None,
        edge_attr: Tensor | None = None,
        node_values: NodeTensors | None = None,
    ) -> Tensor:
        core, sides, edge_index = self.core, both_sides("x", x), as_edge_index(edge_index)
        j, i = (0, 1) if self.flow == _FORWARD else (1, 0)
        core.check_nodes(sides[j], sides[i])
        nodes = sides[0].shape[0], sides[1].shape[0]
        for row in (0, 1):
            require_in_range(edge_index[row], nodes[row])
        edge_pair = core.edge_pair(edge_pair, node_values, edge_index, nodes)
        inputs = core.edge_inputs(edge_index.shape[1], edge_pair, edge_attr)
        weights = core.edge_weights(sides[j], sides[i], edge_index[j], edge_index[i], inputs)
        sent, root = core.message(sides[j]), core.root(sides[i])
        # One tensor and a size, never a tuple: PyG's generated code reads a tuple's wrong side when the flow
        # is reversed. Stacking drops an `EdgeIndex` wrapper, beside which it would ignore the size.
        plain = torch.stack([edge_index[0], edge_index[1]]).long()
        return root + self.propagate(plain, size=nodes, x=sent, weights=weights).to(root.dtype)

    def message(self, x_j: Tensor, weights: Tensor) -> Tensor:
        # A sum in half precision stalls at a node with a few hundred neighbours.
        return (x_j * weights).to(torch.promote_types(weights.dtype, torch.float32))


class PairConv(_PairLayer):
    """`out_i = W x_i + b + sum_j (V x_j) * MLP([edge_pair_ij, edge_attr_ij])`, over edges `j -> i`.

    Args:
        in_channels: The width of `x`, two widths for a bipartite graph, or -1 to read it from the input.
        out_channels: The width of the output.
        pair_channels: The width of `edge_pair`, such as a fitted transform's `out_channels`.
        edge_dim: The width of `edge_attr`, if there is one.
        hidden_channels: The MLP's hidden width, by default `out_channels`.
        pairs: Fitted `PairFeatures`, such as `transform.pairs`, which then set `pair_channels`. The layer
            keeps a copy, and can be given `node_values` to pair at call time in place of `edge_pair`.
        aggr, flow: As in `MessagePassing`.

    Shapes:
        `x` is `[nodes, in_channels]`, `node_values` `[nodes]` or `[nodes, columns]`, and the output
        `[nodes, out_channels]`. For a bipartite graph both inputs are tuples, one entry for each row of
        `edge_index`.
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
        aggr: str | Aggregation = "add",
        flow: str = _FORWARD,
    ) -> None:
        widths = _senders_first(in_channels, flow)
        core = GatedMessages(widths, out_channels, pair_channels, edge_dim, hidden_channels, pairs)
        super().__init__(core, aggr, flow)
        self.in_channels, self.out_channels = in_channels, out_channels


class PairAttentionConv(_PairLayer):
    """`PairConv`, with each head's channels of every message scaled by an attention weight:

        a_ij = softmax_j((Q x_i) . (K x_j) / sqrt(out_channels / heads) + MLP([edge_pair_ij, edge_attr_ij]))

    The two MLPs share their hidden layer. A node without incoming edges gets `W x_i + b`.

    Args:
        heads: Their number, which must divide `out_channels`.
        dropout: Of the attention weights. The other arguments and the shapes are those of `PairConv`.
    """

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
        flow: str = _FORWARD,
    ) -> None:
        widths = _senders_first(in_channels, flow)
        core = AttendedMessages(
            widths, out_channels, pair_channels, edge_dim, hidden_channels, pairs, heads, dropout
        )
        super().__init__(core, "add", flow)
        self.in_channels, self.out_channels = in_channels, out_channels


def _senders_first(in_channels: int | tuple[int, int], flow: str) -> tuple[int, int]:
    first, second = channel_pair(in_channels)
    return (first, second) if flow == _FORWARD else (second, first)
