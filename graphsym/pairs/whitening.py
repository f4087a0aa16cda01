"""The pilot's Cholesky factor, and how well it whitens a sample."""

from dataclasses import dataclass

import torch
from torch import Tensor

from graphsym.errors import InputError

MEASURES = ("data", "weighted", "triangle")
_SINGULAR = 1e-13


@dataclass(frozen=True)
class WhiteningReport:
    """How white the features are on a sample, for each of the C scalar columns.

    Attributes:
        condition_number: `[C]`, of the shrunk Gram matrix that the fit factorised.
        effective_rank: `[C]`, the directions (the constant included) whose mean square comes out at 1/2 or
            more. The sample barely fills the others, so shrinkage keeps them damped.
        covariance: `[C, d - 1, d - 1]`, of the channels other than the constant.
    """

    condition_number: Tensor
    effective_rank: Tensor
    covariance: Tensor

    @property
    def deviation(self) -> Tensor:
        """`[C]`, the largest entry of `|covariance - I|`."""
        return (self.covariance - torch.eye(self.covariance.shape[1])).abs().amax((1, 2))

    def __str__(self) -> str:
        return "\n".join(
            f"column {column}: condition number {self.condition_number[column]:.3g}, "
            f"effective rank {self.effective_rank[column]} of {self.covariance.shape[1] + 1}, "
            f"covariance within {deviation:.3f} of the identity"
            for column, deviation in enumerate(self.deviation)
        )


def inverse_cholesky(gram: Tensor, shrinkage: float) -> Tensor:
    """`L^-1` for each column, where `L L^T = (1 - shrinkage) gram + shrinkage I`."""
    identity = torch.eye(gram.shape[1], dtype=gram.dtype)
    shrunk = (1 - shrinkage) * gram + shrinkage * identity
    # Cholesky often succeeds on a singular matrix, so it is no test of rank.
    eigenvalues = torch.linalg.eigvalsh(shrunk)
    for column, spectrum in enumerate(eigenvalues):
        rank = int((spectrum > _SINGULAR * spectrum[-1]).sum())
        if rank < len(spectrum):
            raise InputError(
                f"column {column} of the pilot has rank {rank} for {len(spectrum)} channels: "
                f"raise shrinkage (now {shrinkage:g}) or lower the degree"
            )
    return torch.linalg.solve_triangular(torch.linalg.cholesky(shrunk), identity, upper=False).contiguous()


def describe(whitening: Tensor, gram: Tensor) -> WhiteningReport:
    moments = whitening @ gram @ whitening.mT
    return WhiteningReport(
        condition_number=torch.linalg.cond(whitening) ** 2,
        effective_rank=(torch.linalg.eigvalsh(moments) >= 0.5).sum(1),
        covariance=moments[:, 1:, 1:] - moments[:, 1:, :1] * moments[:, :1, 1:],
    )
