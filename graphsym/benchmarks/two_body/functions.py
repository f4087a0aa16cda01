"""Symmetric functions from physics, each with a plausible distribution of its two arguments."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class PairFunction(NamedTuple):
    """The arguments are independent, and uniform in value or in logarithm from `low` to `high`."""

    formula: Callable[[Tensor, Tensor], Tensor]
    low: float
    high: float
    is_smooth: bool
    is_log_uniform: bool = False

    def sample(self, size: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Arguments `[2, size, 1]`, and values `[size]`."""
        u = torch.rand(2, size, 1, generator=generator)
        ends = (
            self.low * (self.high / self.low) ** u
            if self.is_log_uniform
            else self.low + (self.high - self.low) * u
        )
        return ends, self.formula(*ends).squeeze(1)


def _lennard_jones(a: Tensor, b: Tensor) -> Tensor:
    """At 4 angstroms, with Lorentz's rule for the two diameters."""
    attraction = ((a + b) / 8) ** 6
    return 4 * (attraction**2 - attraction)


FUNCTIONS = {
    "reduced mass": PairFunction(lambda a, b: a * b / (a + b), 1, 100, True, is_log_uniform=True),
    "Lennard-Jones": PairFunction(_lennard_jones, 2.5, 4.2, True),
    "ionic character": PairFunction(
        lambda a, b: 1 - torch.exp(-((a - b) ** 2) / 4), 0.8, 4, True
    ),  # Pauling's
    "bond polarity": PairFunction(lambda a, b: (a - b).abs(), 0.8, 4, False),
    "Hertz contact": PairFunction(
        lambda a, b: (a + b - 2).relu() ** 1.5 * (a * b / (a + b)).sqrt(), 0.5, 1.5, False
    ),
    "limiting reagent": PairFunction(torch.minimum, 0.1, 10, False, is_log_uniform=True),
}
