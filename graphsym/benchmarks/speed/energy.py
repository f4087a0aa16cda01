"""The exact additive energy and its gradient."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from graphsym.benchmarks.speed.peers import cdist_energy
from graphsym.benchmarks.speed.race import Row, Settings, race
from graphsym.sphere.energy import log_additive_energy

_WIDTH = 128


def rows(settings: Settings) -> Iterator[Row]:
    for size in (64,) if settings.quick else (64, 100, 128):
        table = torch.randn(size, _WIDTH, requires_grad=True)
        for tau in (0.2, 0.03):
            energies = {"ours": log_additive_energy, "peer": cdist_energy}
            costs = race(
                {name: partial(_step, energy, table, tau) for name, energy in energies.items()}, rounds=3
            )
            must = (10 if size < 100 else 50) / (1 if tau == 0.2 else 2)
            yield Row(
                "energy and gradient",
                f"{size} x {_WIDTH}, tau {tau}",
                costs["ours"],
                "cdist",
                costs["peer"],
                must,
            )


def _step(energy: Callable[[Tensor, float], Tensor], table: Tensor, tau: float) -> None:
    torch.autograd.grad(energy(table, tau), table)
