"""The CPU kernels: squash, basis and whitening over blocks of pairs.

Within a block the pairs are the innermost axis, so that every loop vectorises. Each kernel works on a range
of blocks or rows, and returns an index into `PROBLEMS`.
"""

import math

import numpy as np

from graphsym.kernels import inner_kernel, kernel, multiply_add
from graphsym.pairs.squash import NOT_FINITE, OUTSIDE_TRIANGLE, SQUASHES, TRIANGLE_TOLERANCE
from graphsym.pairs.tile import TILE, multiply_tile
from graphsym.tensors import OUT_OF_RANGE

BLOCK = 128
PROBLEMS = (None, NOT_FINITE, OUT_OF_RANGE, OUTSIDE_TRIANGLE)
OK, _NOT_FINITE, BAD_INDEX, _OUTSIDE_TRIANGLE = range(len(PROBLEMS))
_QUANTILE, _SIGMOID, NONE = range(len(SQUASHES))
U, V, S, Q = range(4)
_TAYLOR = tuple(1 / math.factorial(n) for n in range(15, -1, -1))


@kernel
def squash_rows(
    start: int,
    stop: int,
    values: np.ndarray,
    kind: int,
    table: np.ndarray,
    out: np.ndarray,
    slopes: np.ndarray,
) -> int:
    """The derivatives go to `slopes`, unless it is empty."""
    x, slope, left = np.empty(BLOCK), np.ones(BLOCK), np.empty(BLOCK, np.uint64)
    for first in range(start, stop, BLOCK):
        size = min(BLOCK, stop - first)
        rows, squashed = values[first:], out[first:]
        for column in range(values.shape[1]):
            is_finite = True
            for i in range(size):
                x[i] = rows[i, column]
                is_finite &= abs(x[i]) < np.inf
            if not is_finite:
                return _NOT_FINITE
            if kind == _QUANTILE:
                _interpolate(table[column, 0], table[column, 1], x, slope, size, left)
            elif kind == _SIGMOID:
                mean, rate = table[column, 0, 0], 1 / table[column, 1, 0]
                for i in range(size):
                    x[i] = 1 / (1 + _exp((mean - x[i]) * rate))
                    slope[i] = x[i] * (1 - x[i]) * rate
            for i in range(size):
                squashed[i, column] = x[i]
            if len(slopes):
                for i in range(size):
                    slopes[first + i, column] = slope[i]
    return OK


@inner_kernel
def _exp(x: float) -> float:
    """`exp(x / 64)^64` by Taylor's series, to 1e-14 within the clamp. Unlike libm's, it vectorises."""
    small, total = min(max(x, -40.0), 40.0) / 64, 0.0
    for coefficient in _TAYLOR:
        total = multiply_add(total, small, coefficient)
    for _ in range(6):
        total *= total
    return total


@inner_kernel
def _interpolate(
    knots: np.ndarray, levels: np.ndarray, x: np.ndarray, slope: np.ndarray, size: int, left: np.ndarray
) -> None:
    # The whole block bisects in step and without branches, so the look-ups overlap.
    for i in range(size):
        left[i] = 0
    remaining = len(knots) - 1
    while remaining > 1:
        half = np.uint64(remaining // 2)
        for i in range(size):
            left[i] += half * np.uint64(knots[left[i] + half] < x[i])
        remaining -= remaining // 2
    low, high = knots[0], knots[-1]
    for i in range(size):
        if low <= x[i] <= high:
            j, k = left[i], left[i] + np.uint64(1)
            slope[i] = (levels[k] - levels[j]) / (knots[k] - knots[j])
            x[i] = levels[j] + slope[i] * (x[i] - knots[j])
        else:
            room = levels[0] if x[i] < low else 1 - levels[-1]
            unfilled = 1 / (1 + max(low - x[i], x[i] - high) / (high - low))
            slope[i] = room * unfilled * unfilled / (high - low)
            x[i] = room * unfilled if x[i] < low else 1 - room * unfilled


@kernel
def features(
    start: int,
    stop: int,
    u: np.ndarray,
    v: np.ndarray,
    index: np.ndarray,
    kind: int,
    steps: np.ndarray,
    whitening: np.ndarray,
    first_channel: int,
    out: np.ndarray,
) -> int:
    """`out` has whole tiles of rows, and at least a tile's width for each scalar column."""
    columns, channels = whitening.shape[:2]
    width = out.shape[1] // columns
    weights = np.zeros((channels, columns * width), out.dtype)
    for column in range(columns):
        for j in range(first_channel, channels):
            for k in range(j + 1):
                weights[k, column * width + j - first_channel] = whitening[column, j, k]
    ends, point = np.empty((2, BLOCK), np.uint64), np.zeros((4, BLOCK), out.dtype)
    p = np.empty((channels, BLOCK), out.dtype)
    for first in range(start * BLOCK, stop * BLOCK, BLOCK):
        size = find_ends(index, first, len(u), len(v), ends)
        if size < 0:
            return BAD_INDEX
        for column in range(columns):
            if not find_points(u, v, ends, column, size, kind, point):
                return _OUTSIDE_TRIANGLE
            basis(steps, point, size, p)
            _whiten(p, size, weights, column * width, width, first_channel, out, first)
    return OK


@inner_kernel
def find_ends(index: np.ndarray, first: int, sources: int, targets: int, ends: np.ndarray) -> int:
    """Fill in a block's endpoints and return their number, or -1. Without rows, `index` pairs row by row."""
    size = min(BLOCK, (index.shape[1] if len(index) else sources) - first)
    is_inside = True
    for side, limit in enumerate((sources, targets)):
        for i in range(size):
            ends[side, i] = index[side, np.uint64(first + i)] if len(index) else first + i
            is_inside &= ends[side, i] < np.uint64(limit)
    return size if is_inside else -1


@inner_kernel
def find_points(
    u: np.ndarray, v: np.ndarray, ends: np.ndarray, column: int, size: int, kind: int, point: np.ndarray
) -> bool:
    """Fill in `u`, `v`, `s` and `q` for a block, and say whether all its points lie in the triangle."""
    real, at = point.dtype.type, np.uint64(column)
    for i in range(size):
        point[U, i], point[V, i] = u[ends[0, i], at], v[ends[1, i], at]
    if kind != NONE:
        for i in range(size):
            m, r = point[U, i] + point[V, i], point[U, i] * point[V, i]
            point[S, i], point[Q, i] = m - r, r * (real(1) - m * real(0.5) + r * real(0.25))
        return True
    is_inside = True
    for i in range(size):
        x, y = point[U, i], point[V, i]
        point[S, i], point[Q, i] = x + y, x * y
        is_inside &= (min(x, y) >= -TRIANGLE_TOLERANCE) & (x + y <= 1 + TRIANGLE_TOLERANCE)
    return is_inside


@inner_kernel
def basis(steps: np.ndarray, point: np.ndarray, size: int, p: np.ndarray) -> None:
    real, s, q = p.dtype.type, point[S], point[Q]
    size = -(-size // 32) * 32  # whole vectors: spare lanes cost less than a scalar remainder
    for i in range(size):
        p[0, i] = 1
    for j in range(len(steps)):
        new, last, before = p[j + 1], p[int(steps[j, 1])], p[int(steps[j, 2])]
        slope, offset, carry = real(steps[j, 3]), real(steps[j, 4]), real(steps[j, 5])
        if steps[j, 0]:
            for i in range(size):
                s2 = s[i] * s[i]
                factor = multiply_add(slope, q[i], offset * s2)
                new[i] = multiply_add(factor, last[i], carry * s2 * s2 * before[i])
        else:
            for i in range(size):
                new[i] = multiply_add(multiply_add(slope, s[i], offset), last[i], carry * before[i])


@inner_kernel
def _whiten(
    p: np.ndarray,
    size: int,
    weights: np.ndarray,
    offset: int,
    width: int,
    first_channel: int,
    out: np.ndarray,
    row: int,
) -> None:
    for i in range(0, size, TILE):
        for end in range(width, 0, -TILE):  # the first tile may overlap the second
            j = offset + max(end - TILE, 0)
            terms = min(max(end, TILE) + first_channel, len(p))  # the rest of a triangular row is zero
            multiply_tile((p, 0, i), (weights, 0, j), (out, row + i, j), terms)
