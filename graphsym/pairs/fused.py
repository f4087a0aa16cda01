"""Pair features of CPU tensors through the compiled kernels, with a fused first derivative."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphsym.errors import InputError
from graphsym.kernels import run_in_slices
from graphsym.pairs import gradient_kernels, kernels
from graphsym.pairs.plain import Formula, plain_features
from graphsym.pairs.squash import SQUASHES
from graphsym.pairs.tile import TILE
from graphsym.tensors import gradient_needs_torch

_GRAIN = 600_000  # output values: with less, a second thread loses more to torch's idle ones than it gains
_SQUASH_COST, _GRADIENT_COST = 12, 2  # of one scalar and of one gradient, in output values
_ROW_BY_ROW = np.empty((0, 0), np.int64)


def fused_features(formula: Formula, first: Tensor, second: Tensor, edge_index: Tensor | None) -> Tensor:
    """The same as `plain_features`."""
    if (first.requires_grad or second.requires_grad) and torch.is_grad_enabled():
        return _Differentiable.apply(formula, first, None if second is first else second, edge_index)
    return _Evaluation(formula, first, second, edge_index, with_slopes=False).features()


class _Evaluation:
    """The squashed scalars of one call, from which its features and their gradient follow."""

    def __init__(
        self, formula: Formula, first: Tensor, second: Tensor, edge_index: Tensor | None, with_slopes: bool
    ) -> None:
        self.dtype = np.float64 if formula.dtype == torch.float64 else np.float32
        kind, table = SQUASHES.index(formula.squash), formula.table.numpy()
        self.u, self.u_slopes = self._squash(first, kind, table, with_slopes)
        self.v, self.v_slopes = (
            (self.u, self.u_slopes) if second is first else self._squash(second, kind, table, with_slopes)
        )
        self.index = _ROW_BY_ROW if edge_index is None else np.ascontiguousarray(edge_index.numpy(), np.int64)
        self.size = len(self.u) if edge_index is None else self.index.shape[1]
        whitening = formula.whitening.numpy()
        self.columns, self.width = len(whitening), whitening.shape[1] - formula.first_channel
        self.formula = kind, formula.basis.step_table, whitening, formula.first_channel

    def features(self) -> Tensor:
        # NumPy asks for huge pages, which halves the cost of first touching a large output.
        out = np.empty((-(-self.size // TILE) * TILE, self.columns * max(self.width, TILE)), self.dtype)
        self._run(kernels.features, 1, out)
        if self.width < TILE:
            out = out.reshape(len(out), self.columns, TILE)[..., : self.width].copy()
            out = out.reshape(len(out), self.columns * self.width)
        return torch.from_numpy(out[: self.size])

    def gradients(self, upstream: Tensor) -> tuple[Tensor, Tensor]:
        per_pair = np.empty((2, self.columns, self.size), self.dtype)
        self._run(
            gradient_kernels.gradients,
            _GRADIENT_COST,
            np.ascontiguousarray(upstream.numpy(), self.dtype),
            per_pair,
        )
        sides = []
        for side, slopes in enumerate((self.u_slopes, self.v_slopes)):
            total = per_pair[side].T
            if len(self.index):
                total = np.zeros_like(slopes)
                gradient_kernels.add_to_nodes(per_pair[side], self.index[side], total)
            sides.append(torch.from_numpy(total * slopes))
        return sides[0], sides[1]

    def _run(self, kernel: Any, cost: int, *arrays: np.ndarray) -> None:
        grain = 1 + _GRAIN // (cost * kernels.BLOCK * self.columns * self.width)
        blocks = -(-self.size // kernels.BLOCK)
        _check(run_in_slices(kernel, blocks, grain, self.u, self.v, self.index, *self.formula, *arrays))

    def _squash(
        self, scalars: Tensor, kind: int, table: np.ndarray, with_slopes: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        if scalars.dtype not in (torch.float32, torch.float64):
            scalars = scalars.double()
        values = np.ascontiguousarray((scalars.detach() if scalars.requires_grad else scalars).numpy())
        out = np.empty(values.shape, self.dtype)
        slopes = np.empty_like(out) if with_slopes else out[:0]
        grain = 1 + _GRAIN // (_SQUASH_COST * len(table))
        _check(run_in_slices(kernels.squash_rows, len(values), grain, values, kind, table, out, slopes))
        return out, slopes


class _Differentiable(torch.autograd.Function):
    """`second` is `None` where it is `first`."""

    @staticmethod
    def forward(
        ctx: Any, formula: Formula, first: Tensor, second: Tensor | None, edge_index: Tensor | None
    ) -> Tensor:
        # Autograd notices if the saved fit is overwritten, and a refit leaves these aliases as they are.
        ctx.save_for_backward(first, second, edge_index, formula.table, formula.whitening)
        ctx.formula = formula._replace(table=formula.table.detach(), whitening=formula.whitening.detach())
        ctx.evaluation = _Evaluation(
            formula, first, first if second is None else second, edge_index, with_slopes=True
        )
        return ctx.evaluation.features()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[None, Tensor, Tensor | None, None]:
        first, second, edge_index, *_ = ctx.saved_tensors
        if gradient_needs_torch(upstream):
            _, pull_back, *_ = torch.func.vjp(
                lambda a, b: plain_features(ctx.formula, a, b, edge_index),
                first.double(),
                (first if second is None else second).double(),
            )
            d_first, d_second = pull_back(upstream)
        else:
            d_first, d_second = ctx.evaluation.gradients(upstream.detach())
        return (None, d_first + d_second, None, None) if second is None else (None, d_first, d_second, None)


def _check(statuses: list[int]) -> None:
    if any(statuses):
        raise InputError(kernels.PROBLEMS[max(statuses)])
