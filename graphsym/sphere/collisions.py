"""The nearest additive collisions of a table."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from graphsym.errors import InputError, check_integer
from graphsym.sphere.energy import MAX_EXACT_ROWS, result_dtype
from graphsym.sphere.tables import Rows, check_finite, check_table, distinct_rows, unit_rows

# The search holds a distance and a hash for every pair of rows: 2 GB at this size.
MAX_SEARCH_ROWS = 16_384
MAX_COLLISIONS = 10_000


@dataclass(frozen=True, eq=False)
class Collisions:
    """The result of `nearest_collisions`, nearest first. It unpacks as `indices, distances`.

    Attributes:
        indices: `[k, 4]` rows with `z0 + z1 ~ z2 + z3`, ordered so that z0 goes with z2 and z1 with z3.
        distances: `[k]`, `|z0 + z1 - z2 - z3|`.
        ratios: `[k]`, the distance over `sqrt(|z0 - z2|^2 + |z1 - z3|^2)`. Near 1, these are merely two
            unrelated pairs of similar rows; near 0, the two differences cancel, as in an analogy.
        exact: Whether these are certainly the nearest. Each distance is right either way.
    """

    indices: Tensor
    distances: Tensor
    ratios: Tensor
    exact: bool

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.indices, self.distances))

    def __getitem__(self, position: int) -> Tensor:
        return tuple(self)[position]


def nearest_collisions(
    table: Tensor, k: int = 10, *, rows: Rows | None = None, max_ratio: float = math.inf, seed: int = 0
) -> Collisions:
    """The `k` sets of four distinct rows with the smallest `|z0 + z1 - z2 - z3|`, once normalised.

    Exact up to 512 rows, a seeded search up to 16,384, and refused beyond. Zero rows have no direction
    and are left out. Fewer than `k` come back when no more exist or, in a search, were found.

    Args:
        table: `[rows, width]`, on any device. The search runs on the CPU.
        k: How many to return, up to 10,000.
        rows: Indices or a mask of the rows to search. The result still indexes the whole table.
        max_ratio: Keep only collisions up to this ratio (see `Collisions`). In a trained table, 0.5
            stops pairs of near-duplicates from filling the list.
        seed: Seeds the search. No global generator is used.
    """
    check_table(table)
    check_integer("k", k, 1, MAX_COLLISIONS)
    check_integer("seed", seed, 0, 2**53)
    if not max_ratio > 0:
        raise InputError(f"max_ratio must be above 0, not {max_ratio!r}")
    index, points = _searched_rows(table, rows)
    exact = len(points) <= MAX_EXACT_ROWS
    found = torch.empty(0, 4, dtype=torch.long)
    if len(points) >= 4:
        from graphsym.sphere.collisions_search import search  # loads Numba

        found = search(points, k, float(max_ratio), exact=exact, seed=int(seed))
    found, distances, ratios = _measure(points, found)
    order = distances.argsort(stable=True)
    distances, ratios = (
        values[order].to(table.device, result_dtype(table)) for values in (distances, ratios)
    )
    return Collisions(index[found[order]].to(table.device), distances, ratios, exact)


def _searched_rows(table: Tensor, rows: Rows | None) -> tuple[Tensor, Tensor]:
    """The indices of the non-zero rows asked for, and those rows at unit length in float64."""
    index = torch.arange(len(table)) if rows is None else distinct_rows(rows, len(table))
    if len(index) > MAX_SEARCH_ROWS:
        raise InputError(
            f"nearest_collisions searches at most {MAX_SEARCH_ROWS:,} rows, not {len(index):,}; choose some "
            f"with rows=, such as the most frequent tokens or rows=range({MAX_SEARCH_ROWS})"
        )
    chosen = table.detach()[index].cpu().double()
    check_finite(chosen)
    points = unit_rows(chosen)
    nonzero = points.any(1)
    return index[nonzero], points[nonzero]


def _measure(points: Tensor, found: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Put each quadruple in its smaller pairing, and take its distance and ratio from the rows themselves."""
    a, b, c, d = (points[column] for column in found.T)
    straight = (a - c).square().sum(1) + (b - d).square().sum(1)
    crossed = (a - d).square().sum(1) + (b - c).square().sum(1)
    found = torch.where((crossed < straight)[:, None], found[:, [0, 1, 3, 2]], found)
    distances = ((a + b) - (c + d)).norm(dim=1)
    spread = torch.minimum(straight, crossed).sqrt()
    # Two pairs of copies, whose ratio would be rounding error over rounding error, count as unrelated.
    return found, distances, torch.where(spread > 1e-11, distances / spread, 1.0)
