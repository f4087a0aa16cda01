"""`PairGNN` with other pair inputs, or none, and as many parameters as the default."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from graphsym.benchmarks.controls import ARMS
from graphsym.benchmarks.pair_inputs import PAIR_INPUTS, PairInputs
from graphsym.chemistry.elements import NUM_ELEMENTS
from graphsym.models.gated_messages import PAIR_INIT_SCALE
from graphsym.models.molecule_batch import MoleculeBatch
from graphsym.models.pair_gnn import PairGNN
from graphsym.training.property import count_parameters

_COMMON_ELEMENTS = (1, 6, 7, 8, 9, 15, 16, 17, 35, 53)
_LEARNED_CHANNELS = 12
_PILOT_PAIRS = 500_000


class ControlGNN(PairGNN):
    """The network of one of `ARMS`. Under one seed, every arm starts with the same weights where it can."""

    def __init__(self, out_channels: int, arm: str, **options: Any) -> None:
        default = PairGNN(out_channels, **options)
        super().__init__(out_channels, **options | ARMS[arm].network)
        self.inputs: nn.Module | None = None
        if kind := ARMS[arm].pair_inputs:
            self.pairs = None
            self.inputs, channels = _build_inputs(kind, self.num_scalars)
            self.read_edges = nn.Linear(channels + self.edge_channels, self.read_edges.out_features)
            if kind == "as-proposed":  # whitened, and so started as quietly as graphsym's features
                self.read_edges.weight.data[:, :channels] *= PAIR_INIT_SCALE / self.pair_scale
            if kind == "monomials":  # they are small already
                self.pair_scale = 1.0
        last, width = self.blocks[-1], self.output.in_features
        wider = width + round((count_parameters(default) - count_parameters(self)) / (2 * width + 1))
        last.hidden, last.output = nn.Linear(width, max(wider, 1)), nn.Linear(max(wider, 1), width)
        self._copy_shared_weights(default)

    def fit(self, molecules: Any) -> Self:
        batches = list(molecules)
        super().fit(batches)
        if isinstance(self.inputs, PairInputs):
            ends = torch.cat([self._standardised(b.need("scalars"))[self._pairs(b)] for b in batches], dim=1)
            ends = ends[:, :: 1 + ends.shape[1] // _PILOT_PAIRS]
            self.inputs.fit(*torch.cat([ends, ends.flip(0)], dim=1))
        return self

    def _pair_inputs(self, molecules: MoleculeBatch, scalars: Tensor, pairs: Tensor) -> Tensor | None:
        """Inputs that change with the order of the two atoms come for both directions, `[2, pairs, ...]`."""
        if self.inputs is None:
            return super()._pair_inputs(molecules, scalars, pairs)
        values = (
            molecules.z if isinstance(self.inputs, _ElementPairs) else self._standardised(scalars).float()
        )
        a, b = values.index_select(0, pairs[0]), values.index_select(0, pairs[1])
        if getattr(self.inputs, "is_symmetric", True):
            return self.inputs(a, b) * self.pair_scale
        return torch.stack([self.inputs(a, b), self.inputs(b, a)]) * self.pair_scale

    def _sum_messages(self, values: Tensor, gates: Tensor, pairs: Tensor) -> Tensor:
        if gates.ndim == 2:
            return super()._sum_messages(values, gates, pairs)
        messages = values.index_select(0, pairs.flip(0).flatten()) * gates.flatten(0, 1)
        return torch.zeros_like(values).index_add(0, pairs.flatten(), messages)

    @torch.no_grad()
    def _copy_shared_weights(self, default: PairGNN) -> None:
        theirs = dict(default.named_parameters())
        for name, own in self.named_parameters():
            if name == "read_edges.weight" and self.pairs is None:
                own[:, -self.edge_channels :] = theirs[name][:, -self.edge_channels :]
            elif name in theirs:
                shared = tuple(slice(min(sides)) for sides in zip(own.shape, theirs[name].shape, strict=True))
                own[shared] = theirs[name][shared]


def _build_inputs(kind: str, columns: int) -> tuple[nn.Module, int]:
    if kind == "element-pairs":
        return _ElementPairs(), _LEARNED_CHANNELS
    inputs = PAIR_INPUTS[kind]()
    if kind == "sum-product":
        return _ThroughMLP(inputs, columns * inputs.channels), 2 * _LEARNED_CHANNELS
    return inputs, columns * inputs.channels


class _ThroughMLP(nn.Module):
    """One hidden layer, to which the edge embedding adds a second."""

    def __init__(self, inputs: PairInputs, channels: int) -> None:
        super().__init__()
        self.inputs, self.hidden = inputs, nn.Linear(channels, 2 * _LEARNED_CHANNELS)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return nn.functional.silu(self.hidden(self.inputs(a.asinh(), b.asinh())))


class _ElementPairs(nn.Module):
    """Rare elements count as one, so that the table's size does not depend on the data."""

    row: Tensor

    def __init__(self) -> None:
        super().__init__()
        kind = torch.zeros(NUM_ELEMENTS, dtype=torch.long)
        kind[list(_COMMON_ELEMENTS)] = torch.arange(1, len(_COMMON_ELEMENTS) + 1)
        high, low = torch.maximum(kind, kind[:, None]), torch.minimum(kind, kind[:, None])
        self.register_buffer("row", high * (high + 1) // 2 + low)
        self.table = nn.Parameter(torch.randn(int(self.row.max()) + 1, _LEARNED_CHANNELS))

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return self.table.index_select(0, self.row[a, b])
