"""The weights of a pair attention layer, apart from any graph library."""

import torch
from torch import Tensor, nn

from graphsym.errors import InputError, check_integer
from graphsym.models.gated_messages import GatedMessages, channel_pair, linear
from graphsym.pairs.features import PairFeatures


class AttendedMessages(GatedMessages):
    """Gated messages, each head's share of which is also scaled by its attention weight.

    See `graphsym.models.PairAttentionConv` for the formula and the arguments.
    """

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        pair_channels: int,
        edge_dim: int,
        hidden_channels: int | None,
        pairs: PairFeatures | None,
        heads: int,
        dropout: float,
    ) -> None:
        super().__init__(in_channels, out_channels, pair_channels, edge_dim, hidden_channels, pairs)
        check_integer("heads", heads, 1)
        if out_channels % heads:
            raise InputError(f"heads={heads} must divide out_channels={out_channels}, which counts all heads")
        if not 0 <= dropout < 1:
            raise InputError(f"dropout must be from 0 to below 1, not {dropout}")
        self.heads, self.dropout = heads, nn.Dropout(dropout)
        sender, receiver = channel_pair(in_channels)
        self.query = linear(receiver, out_channels)
        # A constant added to every key, or to every score, would cancel in the softmax.
        self.key = linear(sender, out_channels, bias=False)
        self.score = nn.Linear(self.gate_input.out_features, heads, bias=False)

    def edge_weights(
        self, senders: Tensor, receivers: Tensor, source: Tensor, target: Tensor, edge_inputs: Tensor
    ) -> Tensor:
        hidden, by_head = self._hidden(edge_inputs), (self.heads, self.query.out_features // self.heads)
        products = self.query(receivers).index_select(0, target) * self.key(senders).index_select(0, source)
        scores = products.unflatten(1, by_head).sum(2) * by_head[1] ** -0.5 + self.score(hidden)
        attention = self.dropout(_softmax_by_target(scores, target.long(), receivers.shape[0]))
        return (self.gate_output(hidden).unflatten(1, by_head) * attention.unsqueeze(2)).flatten(1)


def _softmax_by_target(scores: Tensor, target: Tensor, nodes: int) -> Tensor:
    """In plain torch and at least float32: DGL's own has no second derivative, and half sums stall."""
    exact = scores.to(torch.promote_types(scores.dtype, torch.float32))
    zeros = exact.new_zeros(nodes, exact.shape[1])
    index = target.unsqueeze(1).expand_as(exact)
    largest = zeros.scatter_reduce(0, index, exact.detach(), "amax", include_self=False)
    weights = (exact - largest.index_select(0, target)).exp()
    return (weights / zeros.scatter_add(0, index, weights).index_select(0, target)).to(scores.dtype)
