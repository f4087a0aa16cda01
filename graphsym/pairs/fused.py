"""The CPU kernel: squash, basis and whitening in one pass over blocks of pairs.

Within a block the pairs are the innermost axis, so that every loop vectorises.
"""

import numpy as np

from graphsym.errors import InputError
from graphsym.kernels import kernel, multiply_add, run_in_slices
from graphsym.pairs.squash import NOT_FINITE, OUTSIDE_TRIANGLE, SQUASHES, TRIANGLE_TOLERANCE
from graphsym.tensors import OUT_OF_RANGE

_QUANTILE, _SIGMOID, _NONE = range(len(SQUASHES))
_PROBLEMS = (None, NOT_FINITE, OUT_OF_RANGE, OUTSIDE_TRIANGLE)
_OK, _NOT_FINITE, _OUT_OF_RANGE, _OUTSIDE_TRIANGLE = range(len(_PROBLEMS))
_BLOCK = 128
_GRAIN = 150_000  # output values: less work than this does not pay for waking a thread
_ROW_BY_ROW = np.empty((0, 0), np.int64)


def fused_features(
    first: np.ndarray,
    second: np.ndarray,
    edge_index: np.ndarray | None,
    squash: str,
    squash_table: np.ndarray,
    steps: np.ndarray,
    whitening: np.ndarray,
    first_channel: int,
    dtype: type[np.floating],
) -> np.ndarray:
    """Features of `first[i]` and `second[j]` for each edge `(i, j)`, or row by row without `edge_index`."""
    kind = SQUASHES.index(squash)
    u = _squashed(first, kind, squash_table, dtype)
    v = u if second is first else _squashed(second, kind, squash_table, dtype)
    size = len(first) if edge_index is None else edge_index.shape[1]
    index = _ROW_BY_ROW if edge_index is None else edge_index
    # NumPy asks for huge pages, which halves the cost of first touching a large output.
    out = np.empty((size, len(whitening) * (len(steps) + 1 - first_channel)), dtype)
    grain = 1 + _GRAIN // out.shape[1]
    _check(run_in_slices(_features, size, grain, u, v, index, kind, steps, whitening, first_channel, out))
    return out


def _squashed(values: np.ndarray, kind: int, table: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
    out = np.empty(values.shape, dtype)
    _check(run_in_slices(_squash, len(values), 1 + _GRAIN // (8 * len(table)), values, kind, table, out))
    return out


def _check(statuses: list[int]) -> None:
    if any(statuses):
        raise InputError(_PROBLEMS[max(statuses)])


@kernel
def _squash(start: int, stop: int, values: np.ndarray, kind: int, table: np.ndarray, out: np.ndarray) -> int:
    x = np.empty(_BLOCK)
    left = np.empty(_BLOCK, np.uint64)
    for block in range(start, stop, _BLOCK):
        size = min(_BLOCK, stop - block)
        for column in range(values.shape[1]):
            for i in range(size):
                x[i] = values[block + i, column]
                if not np.isfinite(x[i]):
                    return _NOT_FINITE
            if kind == _QUANTILE:
                _interpolate(table[column, 0], table[column, 1], x, size, left)
            elif kind == _SIGMOID:
                for i in range(size):
                    x[i] = 1 / (1 + np.exp((table[column, 0, 0] - x[i]) / table[column, 1, 0]))
            for i in range(size):
                out[block + i, column] = x[i]
    return _OK


@kernel
def _interpolate(knots: np.ndarray, levels: np.ndarray, x: np.ndarray, size: int, left: np.ndarray) -> None:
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
        if x[i] < low:
            x[i] = levels[0] / (1 + (low - x[i]) / (high - low))
        elif x[i] > high:
            x[i] = 1 - (1 - levels[-1]) / (1 + (x[i] - high) / (high - low))
        else:
            j, k = left[i], left[i] + np.uint64(1)
            x[i] = levels[j] + (levels[k] - levels[j]) * ((x[i] - knots[j]) / (knots[k] - knots[j]))


@kernel
def _features(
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
    real = out.dtype.type
    channels = len(steps) + 1
    ends = np.empty((2, _BLOCK), np.uint64)
    s, q = np.empty(_BLOCK, out.dtype), np.empty(_BLOCK, out.dtype)
    p, phi = np.empty((channels, _BLOCK), out.dtype), np.empty((channels, _BLOCK), out.dtype)
    for block in range(start, stop, _BLOCK):
        size = min(_BLOCK, stop - block)
        for i in range(size):
            source, target = (
                (index[0, block + i], index[1, block + i]) if len(index) else (block + i, block + i)
            )
            if not (0 <= source < len(u) and 0 <= target < len(v)):
                return _OUT_OF_RANGE
            ends[0, i], ends[1, i] = source, target
        for column in range(len(whitening)):
            for i in range(size):
                s[i], q[i] = u[ends[0, i], column], v[ends[1, i], column]
            if kind == _NONE:
                for i in range(size):
                    if min(s[i], q[i]) < -TRIANGLE_TOLERANCE or s[i] + q[i] > 1 + TRIANGLE_TOLERANCE:
                        return _OUTSIDE_TRIANGLE
                    s[i], q[i] = s[i] + q[i], s[i] * q[i]
            else:
                for i in range(size):
                    m, r = s[i] + q[i], s[i] * q[i]
                    s[i], q[i] = m - r, r * (real(1) - m * real(0.5) + r * real(0.25))
            _basis(steps, s, q, size, p)
            _whiten(whitening[column], p, size, phi)
            width = np.uint64(channels - first_channel)
            offset, first = np.uint64(column) * width, np.uint64(first_channel)
            for i in range(size):
                row = np.uint64(block + i)
                for channel in range(width):
                    out[row, offset + channel] = phi[first + channel, i]
    return _OK


@kernel
def _basis(steps: np.ndarray, s: np.ndarray, q: np.ndarray, size: int, p: np.ndarray) -> None:
    real = p.dtype.type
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


@kernel
def _whiten(matrix: np.ndarray, p: np.ndarray, size: int, phi: np.ndarray) -> None:
    """`phi = matrix @ p` for a lower triangular matrix, four terms per pass to save loads and stores."""
    real = p.dtype.type
    for j in range(len(matrix)):
        row, constant = phi[j], real(matrix[j, 0])
        for i in range(size):
            row[i] = constant
        for k in range(1, j - 2, 4):
            w0, w1, w2, w3 = (
                real(matrix[j, k]),
                real(matrix[j, k + 1]),
                real(matrix[j, k + 2]),
                real(matrix[j, k + 3]),
            )
            p0, p1, p2, p3 = p[k], p[k + 1], p[k + 2], p[k + 3]
            for i in range(size):
                partial = multiply_add(w1, p1[i], multiply_add(w0, p0[i], row[i]))
                row[i] = multiply_add(w3, p3[i], multiply_add(w2, p2[i], partial))
        for k in range(j + 1 - j % 4, j + 1):
            w0, p0 = real(matrix[j, k]), p[k]
            for i in range(size):
                row[i] = multiply_add(w0, p0[i], row[i])
