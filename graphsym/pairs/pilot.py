"""A bounded, uniform, seeded sample of a stream of pairs."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphsym.errors import InputError
from graphsym.pairs.squash import NOT_FINITE
from graphsym.tensors import check_edge_index, require_in_range

EMPTY_PILOT = "the pilot is empty: fitting needs at least one pair (one edge)"
_CHUNK = 1 << 16


def as_columns(values: Tensor) -> Tensor:
    """Scalars `[rows]` or `[rows, columns]` as a matrix."""
    if not isinstance(values, Tensor):
        values = torch.from_numpy(np.array(values))  # torch alone would round Python floats to float32
    if values.ndim == 2 and values.shape[1] > 0:
        return values
    if values.ndim == 1:
        return values.unsqueeze(1)
    raise InputError(f"scalars must have shape [rows] or [rows, columns], not {list(values.shape)}")


def as_pairs(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    a, b = as_columns(a), as_columns(b)
    if a.shape != b.shape:
        raise InputError(f"a and b must have the same shape, not {list(a.shape)} and {list(b.shape)}")
    return a, b


def as_edge_index(edge_index: Tensor) -> Tensor:
    """A checked, plain tensor: PyG's `EdgeIndex` wraps one and has no memory of its own."""
    check_edge_index(edge_index)
    if torch.compiler.is_compiling() or not hasattr(edge_index, "as_tensor"):
        return edge_index
    return edge_index.as_tensor()


def endpoint_chunks(
    node_values: Tensor | tuple[Tensor, Tensor], edge_index: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """The values at both ends of every edge, a bounded number of edges at a time."""
    first, second = node_values if isinstance(node_values, tuple) else (node_values, node_values)
    for sources, targets in as_edge_index(edge_index).split(_CHUNK, dim=1):
        require_in_range(sources, len(first))
        require_in_range(targets, len(second))
        yield first.index_select(0, sources), second.index_select(0, targets)


def draw_pilot(chunks: Iterable[tuple[Tensor, Tensor]], size: int, seed: int) -> Tensor:
    """At most `size` of the pairs, as float32 or float64 `[2, pairs, columns]`, in their original order.

    Every pair draws a random key and the smallest keys win, so how the stream is cut does not matter.
    """
    pilot, count = draw_counted(chunks, size, seed)
    if not count:
        raise InputError(EMPTY_PILOT)
    return pilot


def draw_counted(chunks: Iterable[tuple[Tensor, Tensor]], size: int, seed: int) -> tuple[Tensor, int]:
    """The pilot, which may be empty, and the number of pairs that it was drawn from."""
    random = np.random.default_rng(seed)
    pieces: list[_Piece] = []
    count, held, largest_key = 0, 0, 1.0
    for chunk in chunks:
        if not isinstance(chunk, tuple | list) or len(chunk) != 2:
            raise InputError("fit takes two tensors a and b, or an iterable of (a, b) tuples")
        a, b = as_pairs(*chunk)
        if pieces and a.shape[1] != pieces[0].a.shape[1]:
            raise InputError(f"the pilot changes from {pieces[0].a.shape[1]} to {a.shape[1]} columns")
        count += len(a)
        held_as = torch.float32 if a.dtype == b.dtype == torch.float32 else torch.float64
        for start in range(0, len(a), size):
            sides = [side[start : start + size].to(held_as).numpy(force=True) for side in (a, b)]
            if not all(np.isfinite(side).all() for side in sides):
                raise InputError(f"the pilot's {NOT_FINITE}")
            piece = _Piece(random.random(len(sides[0])), *sides).up_to(largest_key)
            if len(piece.keys):
                pieces.append(piece)
                held += len(piece.keys)
            if held >= 2 * size:
                held, largest_key = size, _keep_smallest(pieces, size)
    if not held:
        return torch.empty(2, 0, 0, dtype=torch.float64), 0
    if held > size:
        _keep_smallest(pieces, size)
    both = np.concatenate([piece.a for piece in pieces] + [piece.b for piece in pieces])
    return torch.from_numpy(both).unflatten(0, (2, -1)), count


class _Piece(NamedTuple):
    keys: np.ndarray
    a: np.ndarray
    b: np.ndarray

    def up_to(self, largest_key: float) -> "_Piece":
        """Always a copy, since a stream may reuse its tensors."""
        rows = np.flatnonzero(self.keys <= largest_key)
        return _Piece(*(part.take(rows, axis=0) for part in self))


def _keep_smallest(pieces: list[_Piece], size: int) -> float:
    """Thin the pieces out in place, so that each is freed in turn, and return the largest key left."""
    keys = np.concatenate([piece.keys for piece in pieces])
    keys.partition(size - 1)
    for i, piece in enumerate(pieces):
        pieces[i] = piece.up_to(keys[size - 1])
    pieces[:] = [piece for piece in pieces if len(piece.keys)]
    return keys[size - 1]
