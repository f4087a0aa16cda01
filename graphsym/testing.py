"""graphsym's two promises, as assertions to run on your own modules."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from graphsym.errors import InputError, check_integer
from graphsym.pairs.pilot import as_columns, as_edge_index


@torch.no_grad()
def assert_swap_invariant(
    function: Callable[[Any, Any], Tensor],
    a: Any,
    b: Tensor | None = None,
    *,
    edge_index: Tensor | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Assert `function(a, b) == function(b, a)`; or, given `edge_index` in place of `b`, that
    `function(a, edge_index)` does not change when every edge is reversed.

    The tolerances are those of `torch.testing.assert_close`. Inputs that a swap would not change are refused,
    since they could show nothing.
    """
    swapped: tuple[Any, Any]
    if b is not None and edge_index is None:
        given, swapped, ends = (a, b), (b, a), (a, b)
    elif b is None and edge_index is not None:
        index = as_edge_index(edge_index)
        given, swapped = (a, index), (a[::-1] if isinstance(a, tuple) else a, index.flip(0))
        first, second = a if isinstance(a, tuple) else (a, a)
        ends = first[index[0]], second[index[1]]
    else:
        raise InputError("assert_swap_invariant takes either b or edge_index")
    if ends[0].shape != ends[1].shape:
        raise InputError(f"the two ends have shapes {list(ends[0].shape)} and {list(ends[1].shape)}")
    if torch.equal(*ends):
        raise InputError("swapping these inputs changes nothing: give pairs whose two ends differ")
    expected = function(*given)
    if not expected.isfinite().all():
        raise AssertionError("the output holds NaN or infinity")
    for inputs, problem in (
        (given, "two identical calls differ: is dropout on? Call eval() first"),
        (swapped, "the output changes when the two ends are swapped"),
    ):
        torch.testing.assert_close(
            function(*inputs), expected, rtol=rtol, atol=atol, msg=f"{problem}\n{{}}".format
        )


def assert_whitened(features: Tensor, *, columns: int = 1, atol: float = 0.1) -> None:
    """Assert that `[rows, channels]` features have mean 0 and covariance `I`, each entry to within `atol`.

    Pair features are whitened one scalar column at a time: with `columns=C` the channels are cut into C equal
    blocks, and the covariance between blocks is ignored.
    """
    check_integer("columns", columns, 1)
    values = as_columns(features).detach().double()
    if len(values) < 2 or values.shape[1] % columns:
        raise InputError(
            f"features of shape {list(values.shape)} need two or more rows, in {columns} equal block(s)"
        )
    if not values.isfinite().all():
        raise AssertionError("the features hold NaN or infinity")
    channels = torch.arange(values.shape[1], device=values.device)
    blocks = channels // (values.shape[1] // columns)
    mean, matrix = values.mean(0), covariance(values)
    i = int(mean.abs().argmax())
    if not mean[i].abs() <= atol:
        raise AssertionError(f"channel {i} has mean {mean[i]:.3g}, which is not within {atol} of 0")
    errors = (matrix - torch.eye(len(matrix)).to(matrix)).abs() * (blocks.unsqueeze(1) == blocks)
    i, j = divmod(int(errors.argmax()), len(matrix))
    if not errors[i, j] <= atol:
        entry = f"channel {i} has variance" if i == j else f"channels {i} and {j} have covariance"
        raise AssertionError(f"{entry} {matrix[i, j]:.3g}, which is not within {atol} of {int(i == j)}")


def covariance(features: Tensor) -> Tensor:
    """`[channels, channels]`, in float64 and without Bessel's correction, as a fit measures it."""
    return torch.atleast_2d(features.detach().double().T.cov(correction=0))
