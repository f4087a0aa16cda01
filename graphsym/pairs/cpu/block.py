"""From a block of pairs to its basis: the steps that the kernels share."""

from functools import lru_cache

import numpy as np

from graphsym.kernels import kernel, kernel_step
from graphsym.pairs.basis import Step, TriangleBasis
from graphsym.pairs.cpu.lanes import BLOCK, gather, get_row, multiply_add, new_rows, set_row
from graphsym.pairs.squash import OUTSIDE_TRIANGLE, TRIANGLE_TOLERANCE
from graphsym.tensors import OUT_OF_RANGE

GRAIN = 10_000  # values written, below which a slice is not worth another thread
PROBLEMS = (None, OUT_OF_RANGE, OUTSIDE_TRIANGLE)
OK, BAD_INDEX, OUTSIDE = range(len(PROBLEMS))
U, V, S, Q = range(4)
RAISES_K, LAST, BEFORE, SLOPE, OFFSET, CARRY, CHANNEL = range(len(Step._fields))


@lru_cache
def step_table(degree: int, alpha: float, gamma: float, kappa: float) -> np.ndarray:
    """The basis's steps by `k` and then `n`, so that one that raises `n` needs only the last two channels."""
    triangle = TriangleBasis(degree, alpha, gamma, kappa)
    return np.array(sorted(triangle.steps, key=lambda step: triangle.orders[step.channel][::-1]), np.float64)


@kernel
def new_block(channels: int, like: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Room for a block's `ends`, its `point`, and its basis `p`, whose constant channel is set."""
    point, p = new_rows(np.intp(4), like), new_rows(channels, like)  # a literal would compile a second copy
    set_row(p, 0, 1)
    return np.empty((2, BLOCK), np.uint64), point, p


@kernel_step
def find_ends(
    index: np.ndarray, first: int, size: int, u: np.ndarray, v: np.ndarray, ends: np.ndarray
) -> bool:
    """Where the scalars of a block's ends start, and whether all exist. An empty `index` pairs row by row."""
    is_inside, columns = True, np.uint64(u.shape[1])
    for side, nodes in enumerate((len(u), len(v))):
        for i in range(size):
            node = np.uint64(index[side, np.uint64(first + i)] if len(index) else first + i)
            is_inside &= bool(node < np.uint64(nodes))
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
    """Fill in the other channels from `p[0]`, which is 1 or else scales them all.

    `links` and `factors` are the `step_table`, as integers and in the type of `p`.
    """
    s, q = get_row(point, S), get_row(point, Q)
    last = before = get_row(p, 0)
    for j in range(len(links)):
        slope, offset, carry = factors[j, SLOPE], factors[j, OFFSET], factors[j, CARRY]
        if links[j, RAISES_K]:
            s2, last, before = s * s, get_row(p, links[j, LAST]), get_row(p, links[j, BEFORE])
            new = multiply_add(multiply_add(slope, q, offset * s2), last, carry * s2 * s2 * before)
        else:  # at n = 1, `before` is of another k, but `carry` is 0
            new = multiply_add(multiply_add(slope, s, offset), last, carry * before)
        set_row(p, links[j, CHANNEL], new)
        last, before = new, last
