"""Many small networks, trained side by side as one batch but independently."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from graphsym.training.loop import Task

PARAMETERS = 2000
STEPS_PER_CHECK = 20
_LAST_WIDTH = 32
_BATCH = 64


class StackedMLPs(nn.Module):
    """`copies` networks of two hidden layers. The first is as wide as `PARAMETERS` each allows."""

    def __init__(self, copies: int, channels: int) -> None:
        super().__init__()
        width = round((PARAMETERS - 2 * _LAST_WIDTH - 1) / (channels + 1 + _LAST_WIDTH))
        shapes = ((channels, width), (width, _LAST_WIDTH), (_LAST_WIDTH, 1))

        def as_in_linear(inputs: int, *shape: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(copies, *shape).uniform_(-1, 1) / math.sqrt(inputs))

        self.weights = nn.ParameterList(as_in_linear(i, i, o) for i, o in shapes)
        self.biases = nn.ParameterList(as_in_linear(i, 1, o) for i, o in shapes)

    def forward(self, x: Tensor) -> Tensor:
        """From `[copies, points, channels]` to `[copies, points]`."""
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.baddbmm(bias, F.silu(x) if layer else x, weight)
        return x.squeeze(2)


class StackedRegression(Task):
    """`inputs` and `labels` have a row for each network under "train" and "valid".

    `curves` gains each network's validation RMSE at every check, and `best` keeps its weights at the lowest.
    """

    def __init__(self, inputs: Mapping[str, Tensor], labels: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.inputs, self.labels, self.curves = inputs, labels, list[Tensor]()
        copies, _, channels = inputs["train"].shape
        self.networks = StackedMLPs(copies, channels)
        self.best = StackedMLPs(copies, channels).requires_grad_(False)

    @property
    def steps_per_epoch(self) -> int:
        return STEPS_PER_CHECK

    def batches(self, epoch: int) -> Iterator[Tensor]:
        size = self.labels["train"].shape[1]
        return iter(
            torch.from_numpy(np.random.default_rng(epoch).integers(size, size=(STEPS_PER_CHECK, _BATCH)))
        )

    def forward(self, batch: Tensor, progress: float) -> Tensor:
        errors = self.networks(self.inputs["train"][:, batch]) - self.labels["train"][:, batch]
        return errors.square().mean(1).sum()

    def validate(self) -> float:
        self.curves.append(rmse(self.networks(self.inputs["valid"]), self.labels["valid"]))
        lowest = torch.stack(self.curves).amin(0)
        is_best = self.curves[-1] <= lowest
        for kept, current in zip(self.best.parameters(), self.networks.parameters(), strict=True):
            kept[is_best] = current[is_best]
        return lowest.mean().item()


def rmse(predictions: Tensor, labels: Tensor) -> Tensor:
    return (predictions - labels).square().mean(1).sqrt()
