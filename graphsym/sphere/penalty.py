"""The loss that keeps the rows of a table, and their pair sums, apart."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from graphsym.errors import InputError, check_integer
from graphsym.sphere.energy import check_tau, parts_from_cosines, result_dtype
from graphsym.sphere.subsets import SubsetSampler
from graphsym.sphere.tables import Rows, check_finite, check_table, cosines, distinct_rows

# Tau moves in stages so that the reference, which depends on it, is computed only this many times.
_TAU_STAGES = 16
_REFERENCE_TABLES = 12


class CollisionPenalty(nn.Module):
    """`sum over the two parts of max(0, D_ref - D)^2`, where `D = -2 tau^2 log(mean kernel)`.

    `D` is a soft minimum squared distance: between rows for the shared-index part, and between pair
    sums for the disjoint part. It is exact on up to `subset` rows; a larger table gets a new subset
    on every call in training mode. Rows are normalised here, so pass the raw weights.

    Args:
        tau: The kernel's width at the start of training.
        final_tau: Its width once `set_progress` reaches 1. `None` keeps `tau` throughout.
        threshold: `D_ref`, as one number or as `(shared, disjoint)`. By default it is the mean `D` of
            random tables put through the same subsets and tau, so that a random table scores about zero.
        subset: The most rows penalised in one call.
        mined: How many of those are near neighbours of the others. By default one in 16.
        pool: The number of random rows among which neighbours are sought. By default `4 * subset`.
        every: In training mode, return `every` times the penalty on every such call and zero on the rest.
        sparse: Give the table a sparse gradient, as `nn.Embedding` can. Added to a dense one it is dense.
        seed: Seeds the subsets. No global generator is used.
    """

    def __init__(
        self,
        tau: float = 0.2,
        final_tau: float | None = 0.03,
        *,
        threshold: float | tuple[float, float] | None = None,
        subset: int = 64,
        mined: int | None = None,
        pool: int | None = None,
        every: int = 1,
        sparse: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.initial_tau, self.final_tau = tau, tau if final_tau is None else final_tau
        check_tau(self.initial_tau)
        check_tau(self.final_tau, "final_tau")
        check_integer("every", every, 1)
        check_integer("seed", seed, 0, 2**53)
        self.threshold = None if threshold is None else _threshold_pair(threshold)
        mined, pool = subset // 16 if mined is None else mined, 4 * subset if pool is None else pool
        self.sampler = SubsetSampler(subset, mined, pool)
        self.every, self.sparse, self.seed = every, sparse, seed
        self.calls, self.progress = 0, 0.0
        self._last_rows: tuple[int, Tensor, Tensor] | None = None

    @property
    def tau(self) -> float:
        """The current width: its logarithm moves to that of `final_tau` as `progress^4`."""
        # A narrow kernel gives a few rows all the gradient, which does harm while the learning rate is high.
        stage = min(int(self.progress**4 * _TAU_STAGES), _TAU_STAGES - 1) / (_TAU_STAGES - 1)
        return self.initial_tau * (self.final_tau / self.initial_tau) ** stage

    def set_progress(self, fraction: float) -> None:
        """Say how much of training is done, from 0 to 1."""
        if not 0 <= fraction <= 1:
            raise InputError(f"progress must be a fraction from 0 to 1, not {fraction!r}")
        self.progress = float(fraction)

    def forward(self, table: Tensor, rows: Rows | None = None) -> Tensor:
        """The unweighted penalty of `table`, or of its `rows` (indices, which may repeat, or a mask)."""
        check_table(table)
        call, every = self.calls, self.every if self.training else 1
        self.calls += self.training
        if call % every:  # detached from the table, to spare it a dense gradient of zeros
            return table.new_zeros((), dtype=result_dtype(table), requires_grad=table.requires_grad)
        in_use = None if rows is None else self._distinct(rows, len(table))
        index = self.sampler.draw(table, in_use, np.random.default_rng([self.seed, call]))
        chosen = nn.functional.embedding(index, table, sparse=self.sparse)
        if chosen.is_cpu:  # elsewhere the check would stall the device on every step
            check_finite(chosen)
        if len(chosen) < 2:
            return chosen[:0].sum().to(result_dtype(table))
        rows_read = min(len(table if in_use is None else in_use), self.sampler.rows_read)
        reference = self.threshold or _random_distances(self.sampler, rows_read, table.shape[1], self.tau)
        distances = parts_from_cosines(cosines(chosen), self.tau).soft_distances(self.tau)
        shortfall = (
            torch.tensor(reference, dtype=torch.float64).to(table.device, non_blocking=True) - distances
        )
        return (every * shortfall.relu().square().sum()).to(result_dtype(table))

    def _distinct(self, rows: Rows, count: int) -> Tensor:
        """`distinct_rows`, remembered because sorting a vocabulary would cost more than the penalty."""
        given, last = torch.as_tensor(rows, device="cpu"), self._last_rows
        if last is None or (last[0], last[1].dtype) != (count, given.dtype) or not last[1].equal(given):
            last = self._last_rows = (count, given.clone(), distinct_rows(given, count))
        return last[2]

    def get_extra_state(self) -> Tensor:
        # A tensor, so that safetensors can hold it; not a buffer, which `.half()` would round.
        return torch.tensor([self.seed, self.calls, self.progress], dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        seed, calls, self.progress = state.tolist()
        self.seed, self.calls = int(seed), int(calls)

    def extra_repr(self) -> str:
        return (
            f"tau={self.initial_tau}, final_tau={self.final_tau}, threshold={self.threshold}, "
            f"subset={self.sampler.size}, mined={self.sampler.mined}, pool={self.sampler.pool}, "
            f"every={self.every}, sparse={self.sparse}, seed={self.seed}"
        )


def _threshold_pair(threshold: float | tuple[float, float]) -> tuple[float, ...]:
    pair = tuple(threshold) if isinstance(threshold, tuple | list) else (threshold, threshold)
    if len(pair) != 2 or not all(0 <= distance < math.inf for distance in pair):
        raise InputError(f"threshold must be a squared distance, or two of them, not {threshold!r}")
    return pair


@lru_cache(maxsize=4096)
def _random_distances(sampler: SubsetSampler, rows: int, width: int, tau: float) -> tuple[float, ...]:
    """The mean `D` of each part over seeded random tables."""
    tables = _random_cosines(sampler, rows, width)
    distances = torch.stack([parts_from_cosines(table, tau).soft_distances(tau) for table in tables])
    return tuple(distances.mean(0).tolist())


@lru_cache(maxsize=8)
def _random_cosines(sampler: SubsetSampler, rows: int, width: int) -> list[Tensor]:
    rng = np.random.default_rng([rows, width])
    tables = (
        torch.from_numpy(rng.standard_normal((rows, width), np.float32)) for _ in range(_REFERENCE_TABLES)
    )
    return [cosines(table[sampler.draw(table, None, rng)]) for table in tables]
