"""The CPU kernel of pair features: basis and whitening, a block of pairs at a time."""

import numpy as np

from graphsym.kernels import kernel, kernel_step
from graphsym.pairs.basis import Step
from graphsym.pairs.lanes import BLOCK, REGISTER_BYTES, gather, get_row, multiply_add, new_rows, set_row
from graphsym.pairs.squash import OUTSIDE_TRIANGLE, TRIANGLE_TOLERANCE
from graphsym.pairs.tile import TILE, prefetch, triangular_product, write_transposed
from graphsym.tensors import OUT_OF_RANGE
from graphsym.threads import Team, sliced

GRAIN = 10_000  # output values, below which a slice is not worth another thread
PROBLEMS = (None, OUT_OF_RANGE, OUTSIDE_TRIANGLE)
OK, BAD_INDEX, OUTSIDE = range(len(PROBLEMS))
U, V, S, Q = range(4)
RAISES_K, LAST, BEFORE, SLOPE, OFFSET, CARRY, CHANNEL = range(len(Step._fields))


@kernel
def features(
    team: Team,
    u: np.ndarray,
    v: np.ndarray,
    index: np.ndarray,
    is_squashed: bool,
    steps: np.ndarray,
    whitening: np.ndarray,
    first_channel: int,
    out: np.ndarray,
) -> int:
    """Fill `out` from squashed scalars, and return an index into `PROBLEMS`."""
    blocks, grain = -(-len(out) // BLOCK), 1 + GRAIN // (BLOCK * out.shape[1])
    return _features(team, blocks, grain, (u, v, index, is_squashed, steps, whitening, first_channel, out))


@sliced
@kernel
def _features(
    start: int,
    stop: int,
    u: np.ndarray,
    v: np.ndarray,
    index: np.ndarray,
    is_squashed: bool,
    steps: np.ndarray,
    whitening: np.ndarray,
    first_channel: int,
    out: np.ndarray,
) -> int:
    columns, width = len(whitening), whitening.shape[1] - first_channel
    channels = first_channel + max(width, TILE)
    weights = np.zeros((columns, channels, channels), out.dtype)
    for column in range(columns):
        for j in range(whitening.shape[1]):
            for k in range(j + 1):
                weights[column, k, j] = whitening[column, j, k]
    links, factors = steps.astype(np.intp), steps.astype(out.dtype)
    ends, point, p = np.empty((2, BLOCK), np.uint64), new_rows(np.intp(4), out), new_rows(channels, out)
    set_row(p, 0, 1)
    spare = np.empty((BLOCK, channels - first_channel), out.dtype)
    for first in range(start * BLOCK, stop * BLOCK, BLOCK):
        size = min(BLOCK, len(out) - first)
        if not find_ends(index, first, size, u, v, ends):
            return BAD_INDEX
        for column in range(columns):
            find_points(u, v, ends, column, is_squashed, point)
            if not (is_squashed or in_triangle(point)):
                return OUTSIDE
            basis(links, factors, point, p)
            _whiten(weights[column], first_channel, p, size, spare, out, first, column * width, width)
    return OK


@kernel_step
def find_ends(
    index: np.ndarray, first: int, size: int, u: np.ndarray, v: np.ndarray, ends: np.ndarray
) -> bool:
    """Where the scalars of a block's ends start, and whether all exist. An empty `index` pairs row by row."""
    is_inside, columns = True, np.uint64(u.shape[1])
    for side, nodes in enumerate((len(u), len(v))):
        for i in range(size):
            node = np.uint64(index[side, np.uint64(first + i)] if len(index) else first + i)
            is_inside &= node < np.uint64(nodes)
            ends[side, i] = node * columns
        for i in range(size, BLOCK):
            ends[side, i] = ends[side, 0]
    return is_inside


@kernel_step
def find_points(
    u: np.ndarray, v: np.ndarray, ends: np.ndarray, column: int, is_squashed: bool, point: np.ndarray
) -> None:
    a, b = gather(u, column, ends, 0), gather(v, column, ends, 1)
    m, r = a + b, a * b
    set_row(point, U, a)
    set_row(point, V, b)
    set_row(point, S, m - r if is_squashed else m)
    set_row(point, Q, r * (1 - m * 0.5 + r * 0.25) if is_squashed else r)


@kernel_step
def in_triangle(point: np.ndarray) -> bool:
    is_inside = True
    for i in range(BLOCK):
        is_inside &= min(point[U, i], point[V, i]) >= -TRIANGLE_TOLERANCE
        is_inside &= point[S, i] <= 1 + TRIANGLE_TOLERANCE
    return is_inside


@kernel_step
def basis(links: np.ndarray, factors: np.ndarray, point: np.ndarray, p: np.ndarray) -> None:
    """Fill `p` with the basis times its first row.

    `links` and `factors` are the basis's `step_table`, as integers and in the type of `p`.
    """
    s, q = get_row(point, S), get_row(point, Q)
    last = before = get_row(p, 0)
    for j in range(len(links)):
        slope, offset, carry = factors[j, SLOPE], factors[j, OFFSET], factors[j, CARRY]
        if links[j, RAISES_K]:
            s2, last, before = s * s, get_row(p, links[j, LAST]), get_row(p, links[j, BEFORE])
            new = multiply_add(multiply_add(slope, q, offset * s2), last, carry * s2 * s2 * before)
        else:
            new = multiply_add(multiply_add(slope, s, offset), last, carry * before)
        set_row(p, links[j, CHANNEL], new)
        last, before = new, last


@kernel_step
def _whiten(
    weights: np.ndarray,
    first_channel: int,
    p: np.ndarray,
    size: int,
    spare: np.ndarray,
    out: np.ndarray,
    row: int,
    offset: int,
    width: int,
) -> None:
    """Fill `out[row : row + size, offset : offset + width]`, through `spare` unless tiles cover it exactly."""
    is_whole, lanes = size == BLOCK and width >= TILE, REGISTER_BYTES // p.itemsize
    target, top, left = (out, row, offset) if is_whole else (spare, 0, 0)
    # The writes are strided, so each column fetches its share of the next block's memory in order.
    ahead = (row + BLOCK) * out.shape[1] + offset * BLOCK
    for i in range(0, size, lanes):
        for end in range(len(p), first_channel, -TILE):
            prefetch(out, ahead + i * width + (len(p) - end) * lanes)
            j = max(end - TILE, first_channel)  # the first tile may overlap the second
            write_transposed(target, top + i, left + j - first_channel, triangular_product(weights, j, p, i))
    if not is_whole:
        for i in range(size):
            for j in range(width):
                out[np.uint64(row + i), np.uint64(offset + j)] = spare[i, j]
