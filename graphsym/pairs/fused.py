"""Pair features of CPU tensors through the compiled kernels, with a fused first derivative."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphsym.errors import InputError
from graphsym.pairs.cpu import features, gradients, gram, squash
from graphsym.pairs.cpu.block import PROBLEMS, step_table
from graphsym.pairs.cpu.lanes import BLOCK
from graphsym.pairs.plain import Formula, plain_features
from graphsym.pairs.squash import NOT_FINITE
from graphsym.tensors import gradient_needs_torch
from graphsym.threads import team

_GRAM_ROWS = 8 * gram.CHUNK
_ROW_BY_ROW = np.empty((0, 0), np.int64)
_SQUASHES = {
    "quantile": squash.quantile,
    "sigmoid": squash.sigmoid,
    "none": squash.none,
}


def fused_features(formula: Formula, first: Tensor, second: Tensor, edge_index: Tensor | None) -> Tensor:
    """The same as `plain_features`."""
    if (first.requires_grad or second.requires_grad) and torch.is_grad_enabled():
        return _Differentiable.apply(formula, first, None if second is first else second, edge_index)
    return _Evaluation(formula, first, second, edge_index, with_slopes=False).features()


def fused_gram(formula: Formula, a: Tensor, b: Tensor, weights: Tensor | None) -> Tensor:
    """The sum of `weight p p^T` over the pairs, as `[columns, d, d]`, for a float64 `formula`."""
    lower, is_squashed = np.zeros(formula.whitening.shape), formula.squash != "none"
    for start in range(0, len(a), _GRAM_ROWS):
        rows = slice(start, start + _GRAM_ROWS)
        u, v = (_squash(formula, side[rows], with_slopes=False)[0] for side in (a, b))
        own = np.empty((0, 0)) if weights is None else weights[:, rows].contiguous().numpy()
        parts = np.zeros((-(-len(u) // gram.CHUNK), *lower.shape))
        _check(gram.gram(team(), u, v, is_squashed, _steps(formula), own, parts))
        lower += parts.sum(0)
    return torch.from_numpy(lower + np.tril(lower, -1).swapaxes(1, 2))


class _Evaluation:
    """The squashed scalars of one call, from which its features and their gradient follow."""

    def __init__(
        self, formula: Formula, first: Tensor, second: Tensor, edge_index: Tensor | None, with_slopes: bool
    ) -> None:
        u, self.u_slopes = _squash(formula, first, with_slopes)
        v, self.v_slopes = (u, self.u_slopes) if second is first else _squash(formula, second, with_slopes)
        index = _ROW_BY_ROW if edge_index is None else np.ascontiguousarray(edge_index.numpy(), np.int64)
        whitening = formula.whitening.numpy()
        self.dtype, self.first_channel = u.dtype, formula.first_channel
        self.shape = (
            len(u) if edge_index is None else index.shape[1],
            len(whitening) * (whitening.shape[1] - formula.first_channel),
        )
        self.arguments = u, v, index, formula.squash != "none", _steps(formula), whitening

    def features(self) -> Tensor:
        # NumPy asks for huge pages, which halves the cost of first touching a large output.
        out = np.empty(self.shape, self.dtype)
        _check(features.features(team(), *self.arguments, self.first_channel, out))
        return torch.from_numpy(out)

    def gradients(self, upstream: Tensor) -> tuple[Tensor, Tensor]:
        d_u, d_v = np.zeros(self.u_slopes.shape, self.dtype), np.zeros(self.v_slopes.shape, self.dtype)
        per_pair = np.empty((2, -(-self.shape[0] // BLOCK), d_u.shape[1], BLOCK), self.dtype)
        d_out = np.ascontiguousarray(upstream.numpy(), self.dtype)
        _check(gradients.gradients(team(), *self.arguments, d_out, per_pair, d_u, d_v))
        d_u *= self.u_slopes
        d_v *= self.v_slopes
        return torch.from_numpy(d_u), torch.from_numpy(d_v)


def _steps(formula: Formula) -> np.ndarray:
    basis = formula.basis
    return step_table(basis.degree, basis.alpha, basis.gamma, basis.kappa)


def _squash(formula: Formula, scalars: Tensor, with_slopes: bool) -> tuple[np.ndarray, np.ndarray]:
    if scalars.dtype not in (torch.float32, torch.float64):
        scalars = scalars.double()
    values = np.ascontiguousarray((scalars.detach() if scalars.requires_grad else scalars).numpy())
    out = np.empty(values.shape, np.float64 if formula.dtype == torch.float64 else np.float32)
    slopes = np.empty_like(out) if with_slopes else out[:0]
    if not _SQUASHES[formula.squash](team(), values, formula.table.numpy(), out, slopes):
        raise InputError(NOT_FINITE)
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


def _check(status: int) -> None:
    if status:
        raise InputError(PROBLEMS[status])
