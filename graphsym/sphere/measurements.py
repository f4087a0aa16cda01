"""Measuring a table: its energy, the two estimates that the proposal gives, and its neighbourhoods."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from graphsym.errors import InputError, check_integer
from graphsym.sphere.energy import MAX_EXACT_ROWS, EnergyParts, check_tau, parts_from_cosines
from graphsym.sphere.subsets import SubsetSampler
from graphsym.sphere.tables import Rows, check_finite, check_table, cosines, distinct_rows, unit_rows

_SUBSET_ROWS = 128
_BLOCK = 2**22


@dataclass(frozen=True)
class SoftDistance:
    """`D = -2 tau^2 log(mean kernel)` of one part, with the 95% interval of its mean over subsets.

    A larger `D` is a lower energy. For an exact value `low` and `high` equal `distance`.
    """

    distance: float
    low: float
    high: float
    log_energy: float


@dataclass(frozen=True)
class EnergySummary:
    """The two parts of a table's energy. Compare only summaries of equal `tau` and `subset_rows`."""

    shared: SoftDistance
    disjoint: SoftDistance
    log_energy: float  # over all nontrivial quadruples of `subset_rows` rows
    tau: float
    rows: int
    subset_rows: int
    subsets: int

    @property
    def exact(self) -> bool:
        return self.subset_rows == self.rows


def energy_summary(
    table: Tensor, tau: float = 0.2, rows: Rows | None = None, seed: int = 0, subsets: int = 64
) -> EnergySummary:
    """Both parts of the energy: exact up to 512 rows, else the mean over seeded subsets of 128."""
    from scipy.special import stdtrit

    check_tau(tau)
    check_integer("subsets", subsets, 2)
    table, rng = _measured_rows(table, rows), _generator(seed)
    exact = len(table) <= MAX_EXACT_ROWS
    sampler = SubsetSampler(MAX_EXACT_ROWS if exact else _SUBSET_ROWS)
    draws = [sampler.draw(table, None, rng) for _ in range(1 if exact else subsets)]
    logs = torch.stack([torch.stack(parts_from_cosines(cosines(table[index]), tau)) for index in draws])
    mean = EnergyParts(*logs.mean(0))
    spread = torch.zeros(2) if exact else 2 * tau**2 * logs.std(0) / math.sqrt(subsets)
    margins = (spread * float(stdtrit(subsets - 1, 0.975))).tolist()
    shared, disjoint = (
        SoftDistance(distance, distance - margin, distance + margin, log.item())
        for distance, margin, log in zip(mean.soft_distances(tau).tolist(), margins, mean, strict=True)
    )
    size = len(draws[0])
    return EnergySummary(shared, disjoint, mean.log_mean(size).item(), tau, len(table), size, len(draws))


def sampled_log_energy(
    table: Tensor, tau: float = 0.2, rows: Rows | None = None, seed: int = 0, quadruples: int = 100_000
) -> float:
    """The logarithm of the mean kernel over random nontrivial quadruples.

    This is the proposal's estimate. A few rare quadruples hold most of the energy of a wide table, so
    it is noisy there and usually too low.
    """
    check_tau(tau)
    check_integer("quadruples", quadruples, 1)
    table = _measured_rows(table, rows)
    index = nontrivial_quadruples(len(table), quadruples, _generator(seed)).to(table.device)
    step = max(1, _BLOCK // (4 * table.shape[1]))
    unit = unit_rows(table.float())
    squared = torch.cat([squared_gaps(unit[block]) for block in index.split(step)]).double()
    return (-squared / (2 * tau**2)).logsumexp(0).item() - math.log(quadruples)


def nontrivial_quadruples(rows: int, count: int, rng: np.random.Generator) -> Tensor:
    """`[count, 4]` indices, uniform over the ordered quadruples with `{i, j} != {k, l}`."""
    index = np.zeros((count, 2, 2), np.int64)
    while (trivial := (np.sort(index[:, 0]) == np.sort(index[:, 1])).all(1)).any():
        index[trivial] = rng.integers(rows, size=(trivial.sum(), 2, 2))
    return torch.from_numpy(index.reshape(count, 4))


def squared_gaps(quadruples: Tensor) -> Tensor:
    """`|z_0 + z_1 - z_2 - z_3|^2` for vectors of shape `[count, 4, width]`."""
    a, b, c, d = quadruples.unbind(1)
    return (a + b - c - d).square().sum(1)


def grid_energy(table: Tensor, tau: float = 0.2, rows: Rows | None = None, seed: int = 0) -> int:
    """The number of nontrivial quadruples whose pair sums lie in one grid cell of width `tau`.

    This is the proposal's `sum_c h(c)^2` less the `2 n^2 - n` trivial quadruples, on at most 512 seeded
    rows. In many dimensions almost any gap crosses a cell wall, so it sees only near-exact collisions.
    """
    check_tau(tau)
    table = _measured_rows(table, rows)
    index = SubsetSampler(MAX_EXACT_ROWS).draw(table, None, _generator(seed))
    unit = unit_rows(table[index].double()).cpu().numpy() / tau
    occupancy: dict[bytes, int] = {}
    for i, row in enumerate(unit):
        for offset, cell in enumerate(np.floor(row + unit[i:]).astype(np.int16)):
            key = cell.tobytes()
            occupancy[key] = occupancy.get(key, 0) + (2 if offset else 1)
    return sum(count**2 for count in occupancy.values()) - (2 * len(unit) ** 2 - len(unit))


def neighbour_overlap(first: Tensor, second: Tensor, k: int = 10, rows: Rows | None = None) -> float:
    """The mean share of a row's `k` nearest rows, by cosine, that two tables have in common.

    The widths may differ. With `rows`, only those rows' neighbours are compared, still sought among all.
    """
    first, second = (unit_rows(_measured_rows(table, None).float()) for table in (first, second))
    if len(first) != len(second):
        raise InputError(f"the tables must have the same rows, but have {len(first)} and {len(second)}")
    check_integer("k", k, 1, len(first) - 1)
    queries = torch.arange(len(first)) if rows is None else distinct_rows(rows, len(first))
    if not len(queries):
        raise InputError("rows names no row to compare")
    common = 0
    for block in queries.split(max(1, _BLOCK // len(first))):
        ours, theirs = _nearest(first, block, k), _nearest(second, block, k)
        common += int((torch.cat([ours, theirs], 1).sort().values.diff() == 0).sum())
    return common / (k * len(queries))


def _nearest(unit: Tensor, queries: Tensor, k: int) -> Tensor:
    queries = queries.to(unit.device)
    return (unit[queries] @ unit.T).scatter_(1, queries[:, None], -torch.inf).topk(k).indices.cpu()


def _measured_rows(table: Tensor, rows: Rows | None) -> Tensor:
    check_table(table)
    table = table.detach() if rows is None else table.detach()[distinct_rows(rows, len(table))]
    if len(table) < 2:
        raise InputError(f"a measurement needs at least 2 rows, not {len(table)}")
    check_finite(table)
    return table


def _generator(seed: int) -> np.random.Generator:
    check_integer("seed", seed, 0)
    return np.random.default_rng(seed)
