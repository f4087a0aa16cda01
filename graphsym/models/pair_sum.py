"""Gated messages both ways along undirected pairs, fused on the CPU and differentiable to any order."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphsym.errors import InputError
from graphsym.kernels import inner_kernel
from graphsym.tensors import OUT_OF_RANGE, gradient_needs_torch, suits_kernel

_KERNEL_DTYPES = (torch.float32, torch.float64)


def pair_sum(values: Tensor, gates: Tensor, pairs: Tensor) -> Tensor:
    """`out[i] += values[j] * gate` and `out[j] += values[i] * gate` for each column `(i, j)` of `pairs`."""
    if gates.shape != (pairs.shape[1], values.shape[1]):
        raise InputError(f"gates of shape {list(gates.shape)} do not fit {pairs.shape[1]} pairs")
    if values.dtype == gates.dtype and values.dtype in _KERNEL_DTYPES and suits_kernel(values, gates, pairs):
        return _FusedSum.apply(values, gates, pairs)
    return _plain_sum(values, gates, pairs)


def _plain_sum(values: Tensor, gates: Tensor, pairs: Tensor) -> Tensor:
    i, j = pairs
    to_i, to_j = values.index_select(0, j) * gates, values.index_select(0, i) * gates
    return to_i.new_zeros(values.shape).index_add(0, i, to_i).index_add(0, j, to_j)


class _FusedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, gates: Tensor, pairs: Tensor) -> Tensor:
        ctx.save_for_backward(values, gates, pairs)
        out = values.new_zeros(values.shape)
        if not _forward(*_arrays(values, gates, pairs, out)):
            raise InputError(OUT_OF_RANGE)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        values, gates, pairs = ctx.saved_tensors
        if gradient_needs_torch(grad):
            i, j = pairs
            return (
                _plain_sum(grad, gates, pairs),
                grad.index_select(0, i) * values[j] + grad.index_select(0, j) * values[i],
                None,
            )
        d_values, d_gates = values.new_zeros(values.shape), gates.new_empty(gates.shape)
        _backward(*_arrays(grad, values, gates, pairs, d_values, d_gates))
        return d_values, d_gates, None


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.contiguous().numpy() for tensor in tensors]


@inner_kernel
def _forward(values: np.ndarray, gates: np.ndarray, pairs: np.ndarray, out: np.ndarray) -> bool:
    for pair in range(pairs.shape[1]):
        i, j = pairs[0, pair], pairs[1, pair]
        if not (0 <= i < len(values) and 0 <= j < len(values)):
            return False
        _add_product(out[i], values[j], gates[pair])
        _add_product(out[j], values[i], gates[pair])
    return True


@inner_kernel
def _backward(
    grad: np.ndarray,
    values: np.ndarray,
    gates: np.ndarray,
    pairs: np.ndarray,
    d_values: np.ndarray,
    d_gates: np.ndarray,
) -> None:
    for pair in range(pairs.shape[1]):
        i, j = pairs[0, pair], pairs[1, pair]
        _add_product(d_values[i], grad[j], gates[pair])
        _add_product(d_values[j], grad[i], gates[pair])
        for c in range(values.shape[1]):
            d_gates[pair, c] = grad[i, c] * values[j, c] + grad[j, c] * values[i, c]


@inner_kernel
def _add_product(total: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    for c in range(len(total)):
        total[c] += a[c] * b[c]
