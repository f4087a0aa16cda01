"""The CPU kernel of pair features: basis and whitening, a block of pairs at a time."""

import numpy as np

from graphsym.kernels import kernel, kernel_step
from graphsym.pairs.cpu.block import (
    BAD_INDEX,
    GRAIN,
    OK,
    OUTSIDE,
    basis,
    find_ends,
    find_points,
    in_triangle,
    new_block,
)
from graphsym.pairs.cpu.lanes import BLOCK, REGISTER_BYTES
from graphsym.pairs.cpu.tile import TILE, prefetch, triangular_product, write_transposed
from graphsym.threads import Team, sliced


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
    ends, point, p = new_block(channels, out)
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
    """Fill `out[row : row + size, offset : offset + width]`, through `spare` unless tiles cover it."""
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
