"""Checking a table, naming some of its rows, and putting them on the sphere."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from graphsym.errors import InputError

Rows = Tensor | np.ndarray | Sequence[int]


def unit_rows(table: Tensor) -> Tensor:
    """`table` with unit length along its last axis. A zero row stays zero and gets no gradient."""
    wide = table.to(torch.promote_types(table.dtype, torch.float32))
    length = torch.linalg.vector_norm(wide, dim=-1, keepdim=True)
    too_short = length < max(1e-12, torch.finfo(table.dtype).tiny)  # 1 / length would overflow the gradient
    return (wide / length.masked_fill(too_short, torch.inf)).to(table.dtype)


def cosines(table: Tensor) -> Tensor:
    """The float64 cosines between rows. A zero row counts as orthogonal to every other row."""
    unit = unit_rows(table.double())
    return (unit @ unit.T).fill_diagonal_(1.0)


def check_table(table: Tensor) -> None:
    if not isinstance(table, Tensor):
        raise InputError(f"the table must be a tensor, such as embedding.weight, not {type(table).__name__}")
    if table.ndim != 2 or table.shape[1] == 0:
        raise InputError(f"the table must have shape [rows, width], not {list(table.shape)}")
    if not table.is_floating_point():
        raise InputError(f"the table must hold floating-point numbers, not {table.dtype}")


def check_finite(table: Tensor) -> None:
    if not table.isfinite().all():
        raise InputError("the table holds NaN or infinite values")


def distinct_rows(rows: Rows, count: int) -> Tensor:
    """The sorted, distinct indices that `rows` (indices or a mask) names among `count`, on the CPU."""
    index = torch.as_tensor(rows, device="cpu")
    if index.dtype == torch.bool:
        if index.shape != (count,):
            raise InputError(f"a mask of rows must have shape [{count}], not {list(index.shape)}")
        return index.nonzero()[:, 0]
    if index.numel() and (index.is_floating_point() or index.dtype == torch.uint8):  # uint8 could be either
        raise InputError(f"rows must be integer indices or a boolean mask, not {index.dtype}")
    index = index.long().unique()
    if len(index) and (index[0] < 0 or index[-1] >= count):
        raise InputError(f"rows run from {index[0]} to {index[-1]}, but the table has rows 0 to {count - 1}")
    return index
