"""What one might give a network in place of graphsym's pair features."""

from typing import Self

import torch
from torch import Tensor, nn

from graphsym.pairs.squash import coordinates


def monomials(s: Tensor, q: Tensor, degree: int) -> list[Tensor]:
    """Each `s^n q^k` with `n + 2k <= degree`, in the order of `TriangleBasis`."""
    terms = {(0, 0): torch.ones_like(s)}
    for total in range(1, degree + 1):
        for k in range(total // 2 + 1):
            n = total - 2 * k
            terms[n, k] = terms[n - 1, k] * s if n else terms[0, k - 1] * q
    return list(terms.values())


class PairInputs(nn.Module):
    """Features `[M, C * channels]` of two standardised scalars `[M, C]`."""

    channels = 2
    is_symmetric = True

    def __init__(self, degree: int = 4) -> None:
        super().__init__()
        self.degree = degree

    def fit(self, a: Tensor, b: Tensor) -> Self:
        return self


class Raw(PairInputs):
    is_symmetric = False

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.cat([a, b], dim=1)


class SumAndProduct(PairInputs):
    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.cat([a + b, a * b], dim=1)


class Monomials(PairInputs):
    """On graphsym's triangle, with the sigmoid squash and without whitening."""

    def __init__(self, degree: int = 4) -> None:
        super().__init__(degree)
        self.channels = len(monomials(torch.ones(()), torch.ones(()), degree)) - 1

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        s, q = coordinates("sigmoid", a.sigmoid(), b.sigmoid())
        return torch.cat(monomials(s, q, self.degree)[1:], dim=1)


class AsProposed(Monomials):
    """The proposal's steps: its ordered map, its weighted Gram matrix of monomials, and its ridge.

    The weight has `alpha = gamma = 0` and `kappa = -0.5`, and so is constant.
    """

    is_symmetric = False
    whitening: Tensor

    def __init__(self, degree: int = 4) -> None:
        super().__init__(degree)
        self.channels += 1  # it keeps the constant
        self.register_buffer("whitening", torch.empty(0))

    def fit(self, a: Tensor, b: Tensor) -> Self:
        terms, identity = self._terms(a, b), torch.eye(self.channels, dtype=torch.float64)
        gram = terms.mT @ terms / len(a)
        ridge = 1e-6 * gram.diagonal(dim1=1, dim2=2).mean(1).view(-1, 1, 1)
        factor = torch.linalg.cholesky(gram + ridge * identity)
        self.whitening = torch.linalg.solve_triangular(factor, identity, upper=False)
        return self

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return (self._terms(a, b) @ self.whitening.mT).transpose(0, 1).flatten(1).to(a.dtype)

    def _terms(self, a: Tensor, b: Tensor) -> Tensor:
        x = a.T.double().sigmoid()
        y = (1 - x) * b.T.double().sigmoid()
        return torch.stack(monomials(x + y, x * y, self.degree), dim=2)


PAIR_INPUTS: dict[str, type[PairInputs]] = {
    "raw": Raw,
    "sum-product": SumAndProduct,
    "monomials": Monomials,
    "as-proposed": AsProposed,
}
