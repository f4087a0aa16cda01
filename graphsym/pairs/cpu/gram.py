"""The CPU kernel of the basis's Gram matrix, in float64."""

import numpy as np

from graphsym.kernels import kernel, kernel_step
from graphsym.pairs.cpu.block import OK, OUTSIDE, basis, find_ends, find_points, in_triangle, new_block
from graphsym.pairs.cpu.lanes import BLOCK, get_row, set_row, total
from graphsym.threads import Team, sliced

CHUNK = 8192


@kernel
def gram(
    team: Team,
    u: np.ndarray,
    v: np.ndarray,
    is_squashed: bool,
    steps: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> int:
    """Add `weight p p^T` of each `CHUNK` pairs to its own `out[chunk, column]`, in the lower triangle.

    So the sums do not depend on the number of threads. `weights` is `[columns, pairs]`, or empty for ones.
    """
    return _gram(team, len(out), 1, (u, v, is_squashed, steps, weights, out))


@sliced
@kernel
def _gram(
    start: int,
    stop: int,
    u: np.ndarray,
    v: np.ndarray,
    is_squashed: bool,
    steps: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> int:
    links, row_by_row = steps.astype(np.intp), np.empty((0, 0), np.int64)
    ends, point, p = new_block(len(steps) + 1, u)
    for first in range(start * CHUNK, min(stop * CHUNK, len(u)), BLOCK):
        size = min(BLOCK, len(u) - first)
        find_ends(row_by_row, first, size, u, v, ends)
        for column in range(u.shape[1]):
            find_points(u, v, ends, column, is_squashed, point)
            if not (is_squashed or in_triangle(point)):
                return OUTSIDE
            set_row(p, 0, 0)  # so that spare lanes add nothing
            for i in range(size):
                p[0, i] = np.sqrt(weights[column, first + i]) if len(weights) else 1.0
            basis(links, steps, point, p)
            _add_products(p, out, first // CHUNK, column)
    return OK


@kernel_step
def _add_products(p: np.ndarray, out: np.ndarray, chunk: int, column: int) -> None:
    for j in range(len(p)):
        channel = get_row(p, j)
        for k in range(j + 1):
            out[chunk, column, j, k] += total(channel * get_row(p, k))
