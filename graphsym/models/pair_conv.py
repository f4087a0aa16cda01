"""The PyG layer that reads pair features."""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torch_geometric.nn import MessagePassing

from graphsym.models.gated_messages import GatedMessages
from graphsym.tensors import check_edge_index


class PairConv(MessagePassing):
    """`out_i = W x_i + b + sum_j (V x_j) * MLP([edge_pair_ij, edge_attr_ij])`, over edges `j -> i`.

    Args:
        in_channels, out_channels: The widths of the node features.
        pair_channels: The width of `edge_pair`, such as a fitted transform's `out_channels`.
        edge_dim: The width of `edge_attr`, if there is one.
        hidden_channels: The MLP's hidden width, by default `out_channels`.
        **kwargs: Passed to `MessagePassing`, such as `aggr="mean"`.

    Shapes:
        `x` is `[nodes, in_channels]` and the output `[nodes, out_channels]`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        pair_channels: int,
        edge_dim: int = 0,
        hidden_channels: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"aggr": "add", **kwargs})
        self.in_channels, self.out_channels = in_channels, out_channels
        self.core = GatedMessages(in_channels, out_channels, pair_channels, edge_dim, hidden_channels)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.core.reset_parameters()

    def forward(
        self, x: Tensor, edge_index: Tensor, edge_pair: Tensor | None = None, edge_attr: Tensor | None = None
    ) -> Tensor:
        check_edge_index(edge_index)
        gate = self.core.gate(self.core.edge_inputs(edge_index.shape[1], edge_pair, edge_attr))
        return self.core.root(x) + self.propagate(edge_index, x=self.core.message(x), gate=gate)

    def message(self, x_j: Tensor, gate: Tensor) -> Tensor:
        return x_j * gate
