"""The CPU kernels of `squash`. They work in float64, and round to the type of `out`."""

import math

import numpy as np

from graphsym.kernels import inner_kernel, kernel, kernel_step
from graphsym.pairs.cpu.lanes import FAN, count_below, multiply_add
from graphsym.threads import Team, sliced

_QUANTILE_GRAIN, _SIGMOID_GRAIN = 1_000, 3_000  # scalars, below which a slice is not worth another thread
_RUN = 32  # rows that the sigmoid takes as one flat run
_TAYLOR = tuple(1 / math.factorial(n) for n in range(15, -1, -1))
_BATCH = 256  # rows that are searched together


@kernel
def quantile(team: Team, values: np.ndarray, table: np.ndarray, out: np.ndarray, slopes: np.ndarray) -> bool:
    """Whether all `values` were finite. The derivatives go to `slopes`, unless it is empty."""
    return not _quantile(team, len(values), 1 + _QUANTILE_GRAIN // len(table), (values, table, out, slopes))


@sliced
@kernel
def _quantile(
    start: int, stop: int, values: np.ndarray, table: np.ndarray, out: np.ndarray, slopes: np.ndarray
) -> int:
    columns, count = len(table), table.shape[2] - 1
    groups = -(-count // FAN)
    # A search tree of two levels: where each segment between knots ends, and where each group of them does.
    leaves = np.full((columns, groups * FAN), np.inf, values.dtype)
    roots = np.full((columns, -(-groups // FAN) * FAN), np.inf, values.dtype)
    rises, segments = np.empty((columns, count)), np.empty(_BATCH, np.uint64)
    for column in range(columns):
        _prepare(table[column, 0], table[column, 1], roots[column], leaves[column], rises[column])
    for first in range(start, stop, _BATCH):
        size = min(_BATCH, stop - first)
        for column in range(columns):
            _search(values, first, size, column, roots, leaves, segments)
            if not _interpolate(values, first, size, column, table, rises, segments, out, slopes):
                return 1
    return 0


@kernel_step
def _prepare(
    knots: np.ndarray, levels: np.ndarray, roots: np.ndarray, leaves: np.ndarray, rises: np.ndarray
) -> None:
    for j in range(len(rises)):
        rises[j] = (levels[j + 1] - levels[j]) / (knots[j + 1] - knots[j])
    for j in range(len(rises) - 1):
        leaves[j] = knots[j + 1]
    for group in range(len(leaves) // FAN):
        roots[group] = leaves[group * FAN + FAN - 1]


@kernel_step
def _search(
    values: np.ndarray,
    first: int,
    size: int,
    column: int,
    roots: np.ndarray,
    leaves: np.ndarray,
    segments: np.ndarray,
) -> None:
    """One level at a time, so that the searches overlap."""
    for i in range(size):
        segments[i] = 0
    for top in range(0, roots.shape[1], FAN):
        for i in range(size):
            segments[i] += np.uint64(FAN) * count_below(
                roots, column, top, values[np.uint64(first + i), column]
            )
    for i in range(size):
        segments[i] += count_below(leaves, column, segments[i], values[np.uint64(first + i), column])


@kernel_step
def _interpolate(
    values: np.ndarray,
    first: int,
    size: int,
    column: int,
    table: np.ndarray,
    rises: np.ndarray,
    segments: np.ndarray,
    out: np.ndarray,
    slopes: np.ndarray,
) -> bool:
    knots, levels = table[column, 0], table[column, 1]
    low, high = knots[0], knots[-1]
    for i in range(size):
        row, j = np.uint64(first + i), segments[i]
        x = np.float64(values[row, column])
        if low <= x <= high:
            while knots[j + np.uint64(1)] < x:  # the tree holds this knot rounded up to `x`
                j += np.uint64(1)
            slope = rises[column, j]
            level = levels[j] + slope * (x - knots[j])
        elif abs(x) < np.inf:
            room = levels[0] if x < low else 1 - levels[-1]
            unfilled = 1 / (1 + max(low - x, x - high) / (high - low))
            slope = room * unfilled * unfilled / (high - low)
            level = room * unfilled if x < low else 1 - room * unfilled
        else:
            return False
        out[row, column] = level
        if len(slopes):
            slopes[row, column] = slope
    return True


@kernel
def sigmoid(team: Team, values: np.ndarray, table: np.ndarray, out: np.ndarray, slopes: np.ndarray) -> bool:
    """Like `quantile`."""
    columns = len(table)
    means, rates = np.empty((_RUN, columns)), np.empty((_RUN, columns))
    for column in range(columns):
        for row in range(_RUN):
            means[row, column], rates[row, column] = table[column, 0, 0], 1 / table[column, 1, 0]
    arguments = values.ravel(), means.ravel(), rates.ravel(), out.ravel(), slopes.ravel()
    return not _sigmoid(team, -(-len(values) // _RUN), 1 + _SIGMOID_GRAIN // means.size, arguments)


@sliced
@inner_kernel
def _sigmoid(
    start: int,
    stop: int,
    values: np.ndarray,
    means: np.ndarray,
    rates: np.ndarray,
    out: np.ndarray,
    slopes: np.ndarray,
) -> int:
    is_finite = True
    for first in range(start * len(means), stop * len(means), len(means)):
        x, squashed, derivatives = values[first:], out[first:], slopes[first:]
        for i in range(min(len(means), len(x))):
            is_finite &= abs(x[i]) < np.inf
            level = 1 / (1 + _exp((means[i] - x[i]) * rates[i]))
            squashed[i] = level
            if len(slopes):
                derivatives[i] = level * (1 - level) * rates[i]
    return 0 if is_finite else 1


@kernel_step
def _exp(x: float) -> float:
    """`exp(x / 64)^64` by Taylor's series, to 1e-14 within the clamp. Unlike libm's, it vectorises."""
    small, total = min(max(x, -40.0), 40.0) / 64, 0.0
    for coefficient in _TAYLOR:
        total = multiply_add(total, small, coefficient)
    for _ in range(6):
        total *= total
    return total


def none(team: Team, values: np.ndarray, table: np.ndarray, out: np.ndarray, slopes: np.ndarray) -> bool:
    """Like `quantile`."""
    with np.errstate(over="ignore"):
        out[:], slopes[:] = values, 1
    return bool(np.isfinite(values).all())
