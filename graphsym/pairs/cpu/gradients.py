"""The first derivative of `features`, block by block in reverse."""

import numpy as np

from graphsym.kernels import inner_kernel, kernel, kernel_step
from graphsym.pairs.cpu.block import (
    BAD_INDEX,
    BEFORE,
    CARRY,
    CHANNEL,
    GRAIN,
    LAST,
    OFFSET,
    OK,
    RAISES_K,
    SLOPE,
    Q,
    S,
    U,
    V,
    basis,
    find_ends,
    find_points,
    new_block,
)
from graphsym.pairs.cpu.lanes import BLOCK, REGISTER_BYTES, Lanes, get_row, multiply_add, new_rows, set_row
from graphsym.pairs.cpu.tile import TILE, prefetch, read_transposed, triangular_product, write_upwards
from graphsym.threads import Team, sliced


@kernel
def gradients(
    team: Team,
    u: np.ndarray,
    v: np.ndarray,
    index: np.ndarray,
    is_squashed: bool,
    steps: np.ndarray,
    whitening: np.ndarray,
    upstream: np.ndarray,
    per_pair: np.ndarray,
    d_u: np.ndarray,
    d_v: np.ndarray,
) -> int:
    """Add to `d_u` and `d_v`. `per_pair` is working space of shape `[2, blocks, columns, BLOCK]`."""
    blocks, grain = per_pair.shape[1], 1 + GRAIN // (BLOCK * upstream.shape[1])
    status = _gradients(team, blocks, grain, (u, v, index, is_squashed, steps, whitening, upstream, per_pair))
    if status == OK:
        _add_to_nodes(team, 2, 1 + GRAIN // (per_pair.size + 1), (per_pair, index, d_u, d_v))
    return status


@sliced
@kernel
def _gradients(
    start: int,
    stop: int,
    u: np.ndarray,
    v: np.ndarray,
    index: np.ndarray,
    is_squashed: bool,
    steps: np.ndarray,
    whitening: np.ndarray,
    upstream: np.ndarray,
    out: np.ndarray,
) -> int:
    columns, width = len(whitening), len(steps)  # the constant channel has no gradient to give or take
    top = max(width, TILE)
    # With the channels in reverse, the transposed whitening is lower triangular too.
    weights = np.zeros((columns, top, top), u.dtype)
    for column in range(columns):
        for j in range(1, width + 1):
            for k in range(1, j + 1):
                weights[column, top - j, top - k] = whitening[column, j, k]
    links, factors = steps.astype(np.intp), steps.astype(u.dtype)
    ends, point, p = new_block(width + 1, u)
    d_p, d_phi = new_rows(top + 1, u), new_rows(top, u)
    spare = np.zeros((BLOCK, top), u.dtype)
    for block in range(start, stop):
        first = block * BLOCK
        size = min(BLOCK, len(upstream) - first)
        if not find_ends(index, first, size, u, v, ends):
            return BAD_INDEX
        for column in range(columns):
            offset = (column + 1) * (upstream.shape[1] // columns) - width
            _read_in_reverse(upstream, first, offset, size, width, spare, d_phi)
            find_points(u, v, ends, column, is_squashed, point)
            basis(links, factors, point, p)
            _whiten_backwards(weights[column], d_phi, d_p)
            _basis_backwards(links, factors, point, p, d_p, is_squashed, out, block, column)
    return OK


@kernel_step
def _read_in_reverse(
    upstream: np.ndarray, row: int, offset: int, size: int, width: int, spare: np.ndarray, d_phi: np.ndarray
) -> None:
    """Read `upstream[row : row + size, offset : offset + width]`, through `spare` unless tiles cover it."""
    is_whole, lanes = size == BLOCK and width >= TILE, REGISTER_BYTES // d_phi.itemsize
    source, top, left = (upstream, row, offset) if is_whole else (spare, 0, 0)
    if not is_whole:
        for i in range(size):
            for j in range(width):
                spare[i, j] = upstream[np.uint64(row + i), np.uint64(offset + j)]
    ahead = (row + BLOCK) * upstream.shape[1] + offset * BLOCK
    for i in range(0, size, lanes):
        for end in range(len(d_phi), 0, -TILE):
            prefetch(upstream, ahead + i * width + (len(d_phi) - end) * lanes)
            j = max(end - TILE, 0)
            write_upwards(d_phi, len(d_phi) - 1 - j, i, read_transposed(source, top + i, left + j))


@kernel_step
def _whiten_backwards(weights: np.ndarray, d_phi: np.ndarray, d_p: np.ndarray) -> None:
    for i in range(0, BLOCK, REGISTER_BYTES // d_phi.itemsize):
        for end in range(len(d_phi), 0, -TILE):
            j = max(end - TILE, 0)
            write_upwards(d_p, len(d_phi) - j, i, triangular_product(weights, j, d_phi, i))


@kernel_step
def _basis_backwards(
    links: np.ndarray,
    factors: np.ndarray,
    point: np.ndarray,
    p: np.ndarray,
    d_p: np.ndarray,
    is_squashed: bool,
    out: np.ndarray,
    block: int,
    column: int,
) -> None:
    """The recurrence in reverse. What it adds to `d_p[0]` is never read."""
    s, q = get_row(point, S), get_row(point, Q)
    d_s = d_q = s * 0
    for j in range(len(links) - 1, -1, -1):
        new, last, before = get_row(d_p, links[j, CHANNEL]), links[j, LAST], links[j, BEFORE]
        slope, offset, carry = factors[j, SLOPE], factors[j, OFFSET], factors[j, CARRY]
        d_factor = new * get_row(p, last)
        if links[j, RAISES_K]:
            s2 = s * s
            d_q = multiply_add(slope, d_factor, d_q)
            d_s2 = multiply_add(offset, d_factor, (carry + carry) * s2 * new * get_row(p, before))
            d_s = multiply_add(2 * s, d_s2, d_s)
            _add_product(d_p, last, new, multiply_add(slope, q, offset * s2))
            _add_product(d_p, before, new, carry * s2 * s2)
        else:
            d_s = multiply_add(slope, d_factor, d_s)
            _add_product(d_p, last, new, multiply_add(slope, s, offset))
            _add_product(d_p, before, new, carry)
    for side in (U, V):
        own, other = get_row(point, side), get_row(point, U + V - side)
        if is_squashed:
            set_row(out[side, block], column, d_s * (1 - other) + d_q * other * (1 - own) * (1 - other * 0.5))
        else:
            set_row(out[side, block], column, d_s + d_q * other)


@kernel_step
def _add_product(rows: np.ndarray, row: int, a: Lanes, b: Lanes | float) -> None:
    set_row(rows, row, multiply_add(a, b, get_row(rows, row)))


@sliced
@inner_kernel
def _add_to_nodes(
    start: int, stop: int, per_pair: np.ndarray, index: np.ndarray, d_u: np.ndarray, d_v: np.ndarray
) -> int:
    """Each side adds its pairs in order, so the sums do not depend on the number of threads."""
    for side in range(start, stop):
        total = d_u if side == U else d_v
        for pair in range(np.uint64(index.shape[1] if len(index) else len(total))):
            node = np.uint64(index[side, pair]) if len(index) else pair
            for column in range(total.shape[1]):
                total[node, column] += per_pair[
                    side, pair // np.uint64(BLOCK), column, pair % np.uint64(BLOCK)
                ]
    return OK
