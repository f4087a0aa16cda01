"""The kernel sum over quadruples whose pairs `{i, j}` and `{k, l}` have no index in common.

With cosines `C` and `beta = 1 / tau^2`, the kernel of a quadruple is `exp(-2 beta)` times

    exp(beta (C_ik + C_il + C_jk + C_jl - C_ij - C_kl))

The gradient of the logarithm of the sum needs only each index pair's share of that sum, so it is
gathered in the same pass, and memory stays quadratic in the number of rows.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

# Partial products reach exp(3 beta), and float64 ends at exp(709).
_LARGEST_FACTORED_BETA = 200.0
# The share of the sum that may be left out, which is below float64's rounding.
_NEGLIGIBLE = 1e-16
_CPU_BLOCK, _GPU_BLOCK = 2**16, 2**24


class _Sum(NamedTuple):
    log_total: Tensor
    within: Tensor  # the share of the total by (i, j), up to transposition
    across: Tensor  # the share by (i, k) plus the share by (j, k)


def log_disjoint_sum(cosines: Tensor, tau: float) -> Tensor:
    """The logarithm of the sum over ordered quadruples, given float64 cosines of at least two rows."""
    return _LogDisjointSum.apply(cosines, tau**-2)


class _LogDisjointSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, cosines: Tensor, beta: float) -> Tensor:
        if len(cosines) == 2:  # every term underflows the factored form if the two rows are opposite
            result = _sum_over_pairs(cosines, beta, *torch.triu_indices(2, 2, device=cosines.device))
        elif beta <= _LARGEST_FACTORED_BETA:
            result = _factored_sum(cosines, beta)
        else:
            result = _sum_over_pairs(cosines, beta, *_pairs_that_matter(cosines, beta))
        ctx.save_for_backward(2 * beta * (result.across - result.within))
        return result.log_total - 2 * beta

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return upstream * ctx.saved_tensors[0], None


def _block_size(cosines: Tensor) -> int:
    return _CPU_BLOCK if cosines.is_cpu else _GPU_BLOCK


def _factored_sum(cosines: Tensor, beta: float) -> _Sum:
    """The whole sum, in which the sum over `l` is a matrix product."""
    n = len(cosines)
    attraction = (beta * cosines).exp_()
    repulsion = attraction.reciprocal()
    attraction.fill_diagonal_(0.0)  # removes every quadruple with a shared index
    pair_weight = repulsion.triu() + repulsion.triu(1)  # i < j stands for both orders
    within, across = torch.zeros_like(cosines), torch.zeros_like(cosines)
    start = 0
    while start < n:
        stop = start + max(1, _block_size(cosines) // (n * (n - start)))
        towards_pair = attraction[start:stop, None] * attraction[None, start:]
        terms = (towards_pair @ repulsion).mul_(towards_pair).mul_(pair_weight[start:stop, start:, None])
        within[start:stop, start:] = terms.sum(2)
        across[start:stop].add_(terms.sum(1))
        across[start:].add_(terms.sum(0))
        start = stop
    total = within.sum()
    return _Sum(total.log(), within / total, across / total)


def _pairs_that_matter(cosines: Tensor, beta: float) -> tuple[Tensor, ...]:
    """The pairs `i <= j` that hold all but a negligible share of the sum.

    Terms at `beta` are those at the largest factored beta to a power `r > 1`. A pair whose `m` terms
    summed to `w` there now sums to between `m (w / m)^r` and `w^r`, which bounds what is dropped.
    """
    shares = _factored_sum(cosines, _LARGEST_FACTORED_BETA).within
    terms_per_pair = 2 * len(cosines) ** 2
    cutoff = _NEGLIGIBLE ** (_LARGEST_FACTORED_BETA / beta) / terms_per_pair
    return (shares > cutoff * shares.max()).nonzero(as_tuple=True)


def _sum_over_pairs(cosines: Tensor, beta: float, first: Tensor, second: Tensor) -> _Sum:
    """The sum over quadruples made of two of the given pairs, as a streaming log-sum-exp."""
    attraction = (beta * cosines).fill_diagonal_(-torch.inf)
    pair_term = (first != second).double() * math.log(2) - beta * cosines[first, second]
    within, across = torch.zeros_like(cosines), torch.zeros_like(cosines)
    peak = cosines.new_tensor(-7 * beta)  # below any exponent
    step = max(1, 4 * _block_size(cosines) // len(first))
    for i, j, own_term in zip(first.split(step), second.split(step), pair_term.split(step), strict=True):
        towards_pair = (attraction[i] + attraction[j] + own_term[:, None] / 2).T.contiguous()
        exponents = towards_pair[first].add_(towards_pair[second]).add_(pair_term[:, None])
        previous, peak = peak, torch.maximum(peak, exponents.max())
        # exp is slow where it underflows, and such terms are lost in rounding anyway.
        terms = exponents.sub_(peak).clamp_(min=-300).exp_()
        by_row = torch.zeros_like(towards_pair).index_add_(0, first, terms).index_add_(0, second, terms).T / 2
        rescale = (previous - peak).exp()
        within.mul_(rescale)[i, j] = by_row.sum(1)
        across.mul_(rescale).index_add_(0, i, by_row).index_add_(0, j, by_row)
    total = within.sum()
    return _Sum(total.log() + peak, within / total, across / total)
