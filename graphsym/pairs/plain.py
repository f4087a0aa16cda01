"""Pair features in plain torch: for any device, any derivative and `torch.compile`."""

from typing import NamedTuple

import torch
from torch import Tensor

from graphsym.pairs.basis import TriangleBasis
from graphsym.pairs.squash import coordinates, squash
from graphsym.tensors import require_in_range


class Formula(NamedTuple):
    """All that defines the features. The plain and the fused path both read this."""

    squash: str
    table: Tensor
    basis: TriangleBasis
    whitening: Tensor
    first_channel: int
    dtype: torch.dtype


def plain_features(formula: Formula, first: Tensor, second: Tensor, edge_index: Tensor | None) -> Tensor:
    """Features of `first[i]` and `second[j]` for each edge `(i, j)`, or row by row without `edge_index`."""
    table = formula.table.to(first.device)  # a transform is no module, so nothing else moves its fit
    u = squash(formula.squash, table, first).to(formula.dtype)
    v = u if second is first else squash(formula.squash, table, second).to(formula.dtype)
    if edge_index is not None:
        require_in_range(edge_index[0], first.shape[0])
        require_in_range(edge_index[1], second.shape[0])
        u, v = u.index_select(1, edge_index[0]), v.index_select(1, edge_index[1])
    p = torch.stack(formula.basis.channels(*coordinates(formula.squash, u, v)), dim=1)
    with torch.autocast(first.device.type, enabled=False):
        phi = p.mT @ formula.whitening[:, formula.first_channel :].to(p).mT
    return phi.transpose(0, 1).flatten(1)
