"""The exact additive energy of a table, in logarithms.

The energy is the mean of `K(z_i + z_j - z_k - z_l)`, `K(r) = exp(-|r|^2 / (2 tau^2))`, over the ordered
quadruples of unit rows with `{i, j} != {k, l}`. They fall in two parts: those whose pairs share an
index, which measure near-duplicate rows, and the disjoint ones, which are the additive collisions.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from graphsym.errors import InputError
from graphsym.sphere.disjoint import log_disjoint_sum
from graphsym.sphere.tables import check_finite, check_table, cosines

MAX_EXACT_ROWS = 512


class EnergyParts(NamedTuple):
    """The logarithm of the mean kernel within each part."""

    shared: Tensor
    disjoint: Tensor

    def log_mean(self, rows: int) -> Tensor:
        """The logarithm of the mean over both parts, in a table of this many rows."""
        shared, disjoint = _shared_count(rows), _disjoint_count(rows)
        log_sum = torch.logaddexp(self.shared + math.log(shared), self.disjoint + math.log(disjoint))
        return log_sum - math.log(shared + disjoint)

    def soft_distances(self, tau: float) -> Tensor:
        """`D = -2 tau^2 log(mean K)` for the two parts: a soft minimum of the squared distance."""
        return -2 * tau**2 * torch.stack(self)


def log_additive_energy(table: Tensor, tau: float = 0.2) -> Tensor:
    """The logarithm of the mean kernel over all nontrivial quadruples of 2 to 512 rows, normalised first.

    Differentiable once. The result is float64 for a float64 table and float32 otherwise.
    """
    return _exact_parts(table, tau).log_mean(len(table)).to(result_dtype(table))


def log_energy_parts(table: Tensor, tau: float = 0.2) -> EnergyParts:
    """`log_additive_energy` for the shared-index and the disjoint quadruples separately."""
    return EnergyParts(*(part.to(result_dtype(table)) for part in _exact_parts(table, tau)))


def parts_from_cosines(cosines: Tensor, tau: float) -> EnergyParts:
    """Both parts from the float64 cosines of at least two rows, unchecked."""
    n = len(cosines)
    return EnergyParts(
        shared=log_pair_energy(cosines, tau),
        disjoint=log_disjoint_sum(cosines, tau) - math.log(_disjoint_count(n)),
    )


def log_pair_energy(cosines: Tensor, tau: float) -> Tensor:
    """The logarithm of the mean of `K(z_j - z_l)` over `j != l`: the shared-index part."""
    n = len(cosines)
    exponents = ((cosines - 1) / tau**2).fill_diagonal_(-torch.inf)
    return exponents.logsumexp((0, 1)) - math.log(n * (n - 1))


def result_dtype(table: Tensor) -> torch.dtype:
    return torch.promote_types(table.dtype, torch.float32)


def check_tau(tau: float, name: str = "tau") -> None:
    if not 1e-4 <= tau <= 1e4:
        raise InputError(f"{name} must be a width from 0.0001 to 10000, not {tau!r}")


def _exact_parts(table: Tensor, tau: float) -> EnergyParts:
    check_table(table)
    check_tau(tau)
    if not 2 <= len(table) <= MAX_EXACT_ROWS:
        raise InputError(
            f"the exact energy needs 2 to {MAX_EXACT_ROWS} rows, not {len(table)}; "
            "energy_summary and CollisionPenalty take larger tables"
        )
    check_finite(table)
    return parts_from_cosines(cosines(table), tau)


def _shared_count(rows: int) -> int:
    return 4 * rows * (rows - 1) ** 2


def _disjoint_count(rows: int) -> int:
    return rows * (rows - 1) * (rows**2 - 3 * rows + 3)
