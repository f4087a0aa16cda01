"""The first derivative of `kernels.features`, block by block in reverse."""

import numpy as np

from graphsym.kernels import inner_kernel, kernel
from graphsym.pairs.kernels import BAD_INDEX, BLOCK, NONE, OK, Q, S, basis, find_ends, find_points
from graphsym.pairs.tile import TILE, multiply_tile


@kernel
def gradients(
    start: int,
    stop: int,
    u: np.ndarray,
    v: np.ndarray,
    index: np.ndarray,
    kind: int,
    steps: np.ndarray,
    whitening: np.ndarray,
    first_channel: int,
    upstream: np.ndarray,
    out: np.ndarray,
) -> int:
    """From the gradient of `features`, that of each pair's `u` and `v`, as `[2, columns, pairs]`."""
    columns, channels = whitening.shape[:2]
    width = channels - 1  # the constant channel has no gradient to give or take
    padded = -(-width // TILE) * TILE
    weights = np.zeros((width, columns * padded), out.dtype)
    for column in range(columns):
        for j in range(width):
            for k in range(j + 1):
                weights[j, column * padded + k] = whitening[column, j + 1, k + 1]
    ends, point = np.empty((2, BLOCK), np.uint64), np.zeros((4, BLOCK), out.dtype)
    p, d_point = np.empty((channels, BLOCK), out.dtype), np.empty((4, BLOCK), out.dtype)
    d_phi, d_p = np.zeros((width, BLOCK), out.dtype), np.zeros((1 + padded, BLOCK), out.dtype)
    for first in range(start * BLOCK, stop * BLOCK, BLOCK):
        size = find_ends(index, first, len(u), len(v), ends)
        if size < 0:
            return BAD_INDEX
        for column in range(columns):
            find_points(u, v, ends, column, size, kind, point)
            basis(steps, point, size, p)
            _transpose(upstream, first, (column + 1) * (channels - first_channel) - width, size, d_phi)
            _whiten_backwards(d_phi, size, weights, column * padded, d_p)
            _basis_backwards(steps, point, size, p, d_p, d_point)
            _points_backwards(point, d_point, size, kind, out, column, first)
    return OK


@inner_kernel
def add_to_nodes(per_pair: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    """`out[index] += per_pair.T`, for an index that another kernel has checked."""
    for i in range(len(index)):
        for column in range(len(per_pair)):
            out[np.uint64(index[i]), column] += per_pair[column, i]


@inner_kernel
def _transpose(matrix: np.ndarray, row: int, column: int, size: int, out: np.ndarray) -> None:
    for j in range(len(out)):
        for i in range(size):
            out[j, i] = matrix[np.uint64(row + i), np.uint64(column + j)]


@inner_kernel
def _whiten_backwards(
    d_phi: np.ndarray, size: int, weights: np.ndarray, offset: int, d_p: np.ndarray
) -> None:
    for k in range(0, len(d_phi), TILE):
        for i in range(0, size, TILE):
            multiply_tile((weights, k, offset + k), (d_phi, k, i), (d_p, k + 1, i), len(d_phi) - k)


@inner_kernel
def _points_backwards(
    point: np.ndarray, d_point: np.ndarray, size: int, kind: int, out: np.ndarray, column: int, first: int
) -> None:
    real, d_s, d_q = out.dtype.type, d_point[S], d_point[Q]
    for side in range(2):
        own, other, gradient = point[side], point[1 - side], out[side, column, first:]
        if kind == NONE:
            for i in range(size):
                gradient[i] = d_s[i] + d_q[i] * other[i]
        else:
            for i in range(size):
                shrink = (real(1) - own[i]) * (real(1) - other[i] * real(0.5))
                gradient[i] = d_s[i] * (real(1) - other[i]) + d_q[i] * other[i] * shrink


@inner_kernel
def _basis_backwards(
    steps: np.ndarray, point: np.ndarray, size: int, p: np.ndarray, d_p: np.ndarray, d_point: np.ndarray
) -> None:
    """The recurrence in reverse. Each loop writes one row, or it would not vectorise."""
    real, s, q, d_s, d_q = p.dtype.type, point[S], point[Q], d_point[S], d_point[Q]
    for i in range(size):
        d_s[i] = d_q[i] = 0
    for j in range(len(steps) - 1, -1, -1):
        # Indexed by `j + 1`, the rows would have a negative stride, which stops LLVM vectorising.
        new, last, before = d_p[int(steps[j, 6])], p[int(steps[j, 1])], p[int(steps[j, 2])]
        d_last, d_before = d_p[int(steps[j, 1])], d_p[int(steps[j, 2])]
        slope, offset, carry = real(steps[j, 3]), real(steps[j, 4]), real(steps[j, 5])
        if steps[j, 0]:
            for i in range(size):
                d_q[i] += new[i] * slope * last[i]
            for i in range(size):
                d_s[i] += (
                    new[i] * real(2) * s[i] * (offset * last[i] + real(2) * carry * s[i] * s[i] * before[i])
                )
            for i in range(size):
                d_last[i] += new[i] * (slope * q[i] + offset * s[i] * s[i])
            for i in range(size):
                d_before[i] += new[i] * carry * (s[i] * s[i]) * (s[i] * s[i])
        else:
            for i in range(size):
                d_s[i] += new[i] * slope * last[i]
            for i in range(size):
                d_last[i] += new[i] * (slope * s[i] + offset)
            for i in range(size):
                d_before[i] += new[i] * carry
