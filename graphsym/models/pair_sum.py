"""Gated messages both ways along undirected pairs, fused on the CPU and differentiable to any order."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphsym.errors import InputError
from graphsym.kernels import kernel
from graphsym.tensors import OUT_OF_RANGE, suits_kernel


def pair_sum(values: Tensor, gates: Tensor, pairs: Tensor) -> Tensor:
    """`out[i] += values[j] * gate` and `out[j] += values[i] * gate` for each column `(i, j)` of `pairs`."""
    if gates.shape != (pairs.shape[1], values.shape[1]):
        raise InputError(f"gates of shape {list(gates.shape)} do not fit {pairs.shape[1]} pairs")
    return _sum(values, gates, pairs)


def _sum(values: Tensor, gates: Tensor, pairs: Tensor) -> Tensor:
    if _can_fuse(values, gates):
        return _PairSum.apply(values, gates, pairs)
    i, j = pairs
    to_i, to_j = values.index_select(0, j) * gates, values.index_select(0, i) * gates
    return to_i.new_zeros(values.shape).index_add(0, i, to_i).index_add(0, j, to_j)


def _product(a: Tensor, b: Tensor, pairs: Tensor) -> Tensor:
    """`a[i] * b[j] + a[j] * b[i]` for each pair."""
    if _can_fuse(a, b):
        return _PairProduct.apply(a, b, pairs)
    i, j = pairs
    return a.index_select(0, i) * b.index_select(0, j) + a.index_select(0, j) * b.index_select(0, i)


def _can_fuse(a: Tensor, b: Tensor) -> bool:
    is_float = a.dtype == b.dtype and a.dtype in (torch.float32, torch.float64)
    # A batch of gradients, as in a vectorised Hessian, has no memory of its own.
    return is_float and suits_kernel(a, b) and torch._C._has_storage(a) and torch._C._has_storage(b)


# Both operations are bilinear, and each one's derivatives are again these two.
class _PairSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, gates: Tensor, pairs: Tensor) -> Tensor:
        ctx.save_for_backward(values, gates, pairs)
        return _run(_sum_kernel, values, gates, pairs, torch.zeros(values.shape, dtype=values.dtype))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        values, gates, pairs = ctx.saved_tensors
        return _sum(grad, gates, pairs), _product(grad, values, pairs), None


class _PairProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, pairs: Tensor) -> Tensor:
        ctx.save_for_backward(a, b, pairs)
        return _run(_product_kernel, a, b, pairs, a.new_empty(pairs.shape[1], a.shape[1]))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        a, b, pairs = ctx.saved_tensors
        return _sum(b, grad, pairs), _sum(a, grad, pairs), None


def _run(function: Any, first: Tensor, second: Tensor, pairs: Tensor, out: Tensor) -> Tensor:
    if not function(*(tensor.detach().contiguous().numpy() for tensor in (first, second, pairs, out))):
        raise InputError(OUT_OF_RANGE)
    return out


@kernel
def _sum_kernel(values: np.ndarray, gates: np.ndarray, pairs: np.ndarray, out: np.ndarray) -> bool:
    for pair in range(pairs.shape[1]):
        for end in range(2):
            i, j = pairs[end, pair], pairs[1 - end, pair]
            if not (0 <= i < len(values) and 0 <= j < len(values)):
                return False
            total, sent, gate = out[i], values[j], gates[pair]
            for c in range(values.shape[1]):
                total[c] += sent[c] * gate[c]
    return True


@kernel
def _product_kernel(a: np.ndarray, b: np.ndarray, pairs: np.ndarray, out: np.ndarray) -> bool:
    for pair in range(pairs.shape[1]):
        i, j = pairs[0, pair], pairs[1, pair]
        if not (0 <= i < len(a) and 0 <= j < len(a)):
            return False
        for c in range(a.shape[1]):
            out[pair, c] = a[i, c] * b[j, c] + a[j, c] * b[i, c]
    return True
