"""The weights of a pair convolution, apart from any graph library."""

import torch
from torch import Tensor, nn

from graphsym.errors import InputError, check_integer

# Whitening gives rough channels as much variance as smooth ones, so they start with little say.
_PAIR_INIT_SCALE = 0.1


class GatedMessages(nn.Module):
    """The parts of `out_i = root(x_i) + sum_j message(x_j) * gate(pair_ij, attr_ij)`; callers do the sum."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        pair_channels: int,
        edge_dim: int,
        hidden_channels: int | None = None,
    ) -> None:
        super().__init__()
        check_integer("pair_channels", pair_channels, 0)
        check_integer("edge_dim", edge_dim, 0)
        check_integer("pair_channels + edge_dim", pair_channels + edge_dim, 1)
        self.pair_channels, self.edge_dim = pair_channels, edge_dim
        hidden_channels = hidden_channels or out_channels
        self.root = nn.Linear(in_channels, out_channels)
        self.message = nn.Linear(in_channels, out_channels, bias=False)
        self.gate_input = nn.Linear(pair_channels + edge_dim, hidden_channels)
        self.gate_output = nn.Linear(hidden_channels, out_channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for layer in (self.root, self.message, self.gate_input, self.gate_output):
            layer.reset_parameters()
        with torch.no_grad():
            self.gate_input.weight[:, : self.pair_channels] *= _PAIR_INIT_SCALE

    def edge_inputs(self, edges: int, edge_pair: Tensor | None, edge_attr: Tensor | None) -> Tensor:
        """Both kinds of edge feature side by side, once their shapes are known to fit `edges` edges."""
        parts = []
        for name, values, width in (
            ("edge_pair", edge_pair, self.pair_channels),
            ("edge_attr", edge_attr, self.edge_dim),
        ):
            if values is None:
                if width:
                    raise InputError(f"this layer needs {name} with {width} columns")
                continue
            values = values.unsqueeze(1) if values.ndim == 1 else values
            if values.shape[0] != edges:
                raise InputError(
                    f"{name} has {values.shape[0]} rows for {edges} edges: were edges changed after it?"
                )
            if values.ndim != 2 or values.shape[1] != width:
                raise InputError(
                    f"this layer takes {name} with {width} columns, not shape {list(values.shape)}"
                )
            parts.append(values.to(self.gate_input.weight.dtype))
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)

    def gate(self, edge_inputs: Tensor) -> Tensor:
        return self.gate_output(nn.functional.silu(self.gate_input(edge_inputs)))
