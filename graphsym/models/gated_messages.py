"""The weights of a pair convolution, apart from any graph library."""

import copy

import torch
from torch import Tensor, nn

from graphsym.errors import InputError, check_integer
from graphsym.models.layer_inputs import NodeTensors, both_sides, check_node_features, edge_columns
from graphsym.pairs.features import PairFeatures

# Whitening gives rough channels as much variance as smooth ones, so they start with little say.
PAIR_INIT_SCALE = 0.1


class GatedMessages(nn.Module):
    """The parts of `out_i = root(x_i) + sum_j message(x_j) * gate(pair_ij, attr_ij)`; callers do the sum.

    See `graphsym.models.PairConv` for the arguments.
    """

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        pair_channels: int,
        edge_dim: int,
        hidden_channels: int | None = None,
        pairs: PairFeatures | None = None,
    ) -> None:
        super().__init__()
        if pairs is not None:
            pair_channels = _channels_of(pairs, pair_channels)
        check_integer("out_channels", out_channels, 1)
        check_integer("pair_channels", pair_channels, 0)
        check_integer("edge_dim", edge_dim, 0)
        check_integer("pair_channels + edge_dim", pair_channels + edge_dim, 1)
        self.pair_channels, self.edge_dim = pair_channels, edge_dim
        # A copy, so that refitting or moving the layer and the transform never reaches the other.
        self.pairs = copy.deepcopy(pairs)
        hidden_channels = hidden_channels or out_channels
        sender, receiver = channel_pair(in_channels)
        self.root = linear(receiver, out_channels)
        self.message = linear(sender, out_channels, bias=False)
        self.gate_input = nn.Linear(pair_channels + edge_dim, hidden_channels)
        self.gate_output = nn.Linear(hidden_channels, out_channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for layer in self.children():
            if isinstance(layer, nn.Linear):
                layer.reset_parameters()
        with torch.no_grad():
            self.gate_input.weight[:, : self.pair_channels] *= PAIR_INIT_SCALE

    def check_nodes(self, senders: Tensor, receivers: Tensor) -> None:
        check_node_features(senders, self.message.in_features)
        check_node_features(receivers, self.root.in_features)

    def edge_pair(
        self,
        stored: Tensor | None,
        node_values: NodeTensors | None,
        edge_index: Tensor,
        nodes: tuple[int, int],
    ) -> Tensor | None:
        """The `stored` pair features, or those of `node_values` on the edges as they are now."""
        if node_values is None:
            if stored is None and self.pairs is not None:
                raise InputError("this layer needs node_values, or else edge_pair")
            return stored
        if stored is not None:
            raise InputError("pass either edge_pair or node_values, not both")
        if self.pairs is None:
            raise InputError("to take node_values, build the layer with pairs=, such as a transform's pairs")
        sides = both_sides("node_values", node_values)
        for values, count in zip(sides, nodes, strict=True):
            if values.shape[0] != count:
                raise InputError(f"node_values has {values.shape[0]} rows for {count} nodes")
        return self.pairs.edges(node_values if isinstance(node_values, Tensor) else sides, edge_index)

    def edge_inputs(self, edges: int, edge_pair: Tensor | None, edge_attr: Tensor | None) -> Tensor:
        """Both kinds of edge feature side by side, once their shapes are known to fit `edges` edges."""
        parts = edge_columns("edge_pair", edge_pair, edges, self.pair_channels)
        parts += edge_columns("edge_attr", edge_attr, edges, self.edge_dim)
        parts = [part.to(self.gate_input.weight.dtype) for part in parts]
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)

    def gate(self, edge_inputs: Tensor) -> Tensor:
        return self.gate_output(self._hidden(edge_inputs))

    def edge_weights(
        self, senders: Tensor, receivers: Tensor, source: Tensor, target: Tensor, edge_inputs: Tensor
    ) -> Tensor:
        """`[edges, out_channels]`: what multiplies the message from each `source` to its `target`."""
        return self.gate(edge_inputs)

    def _hidden(self, edge_inputs: Tensor) -> Tensor:
        return nn.functional.silu(self.gate_input(edge_inputs))


def channel_pair(in_channels: int | tuple[int, int]) -> tuple[int, int]:
    first, second = in_channels if isinstance(in_channels, tuple | list) else (in_channels, in_channels)
    return first, second


def linear(in_channels: int, out_channels: int, bias: bool = True) -> nn.Linear:
    """As in PyG, a width of -1 is read from the first input."""
    if in_channels == -1:
        return nn.LazyLinear(out_channels, bias)
    check_integer("in_channels", in_channels, 1)
    return nn.Linear(in_channels, out_channels, bias)


def _channels_of(pairs: PairFeatures, stated: int) -> int:
    if not isinstance(pairs, PairFeatures):
        raise InputError(f"pairs must be PairFeatures, such as transform.pairs, not {type(pairs).__name__}")
    if stated and pairs.is_fitted and stated != pairs.out_channels:
        raise InputError(f"pair_channels is {stated}, but pairs gives {pairs.out_channels} channels")
    return stated or pairs.out_channels
