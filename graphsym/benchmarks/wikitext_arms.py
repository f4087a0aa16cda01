"""The arms of the WikiText-2 study, and the two control losses."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from graphsym.sphere.energy import log_pair_energy
from graphsym.sphere.measurements import nontrivial_quadruples, squared_gaps
from graphsym.sphere.penalty import CollisionPenalty
from graphsym.sphere.subsets import SubsetSampler
from graphsym.sphere.tables import cosines, unit_rows
from graphsym.training.language import Regulariser

# The proposal's three weights, and one that cuts the disjoint energy to about a tenth.
PENALTY_WEIGHTS = (1e-4, 1e-3, 1e-2, 0.06)
UNIFORMITY_WEIGHTS = (0.05, 0.1)
EVERY = 2  # a step of this model is so short that penalising each one would add over 5%


@dataclass(frozen=True)
class Arm:
    kind: str  # free, sphere, penalty, fixed tau, as proposed or uniformity
    weight: float = 0.0

    @property
    def name(self) -> str:
        return f"{self.kind} {self.weight:g}" if self.weight else self.kind

    def regulariser(self, seed: int) -> Regulariser | None:
        if not self.weight:
            return None
        loss = _LOSSES[self.kind](seed)
        return lambda table, progress: self.weight * loss(table, progress)


FREE, SPHERE = Arm("free"), Arm("sphere")
PENALTIES = tuple(Arm("penalty", weight) for weight in PENALTY_WEIGHTS)
DEFAULT = Arm("penalty", 1e-2)
UNIFORMITIES = tuple(Arm("uniformity", weight) for weight in UNIFORMITY_WEIGHTS)
# The proposal's largest weight, since its penalty errs on the side of doing nothing.
AS_PROPOSED = Arm("as proposed", 1e-2)


def _scheduled(penalty: CollisionPenalty) -> Regulariser:
    def loss(table: Tensor, progress: float) -> Tensor:
        penalty.set_progress(progress)
        return penalty(table)

    return loss


def proposed_penalty(seed: int, subset: int = 64, quadruples: int = 1024) -> Regulariser:
    """`max(0, E - rho)^2` on quadruples sampled from random rows, with `rho = 0`, its strictest value."""
    rng, sampler, schedule = np.random.default_rng(seed), SubsetSampler(subset), CollisionPenalty()

    def loss(table: Tensor, progress: float) -> Tensor:
        schedule.set_progress(progress)
        unit = unit_rows(table.index_select(0, sampler.draw(table, None, rng)))
        index = nontrivial_quadruples(len(unit), quadruples, rng).to(table.device)
        gaps = squared_gaps(torch.nn.functional.embedding(index, unit))
        return (-gaps / (2 * schedule.tau**2)).exp().mean().square()

    return loss


def uniformity_loss(seed: int, subset: int = 256, tau: float = 0.2) -> Regulariser:
    """The soft maximum of `-|z_i - z_j|^2` over pairs of random rows: it knows nothing of pair sums."""
    rng, sampler = np.random.default_rng(seed), SubsetSampler(subset)

    def loss(table: Tensor, progress: float) -> Tensor:
        chosen = table.index_select(0, sampler.draw(table, None, rng))
        return 2 * tau**2 * log_pair_energy(cosines(chosen), tau).to(table.dtype)

    return loss


_LOSSES = {
    "penalty": lambda seed: _scheduled(CollisionPenalty(every=EVERY, sparse=True, seed=seed)),
    "fixed tau": lambda seed: _scheduled(
        CollisionPenalty(final_tau=None, every=EVERY, sparse=True, seed=seed)
    ),
    "as proposed": proposed_penalty,
    "uniformity": uniformity_loss,
}
