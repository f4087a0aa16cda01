"""Pair features as a bias on dense attention."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from graphsym.errors import InputError, check_integer
from graphsym.models.pair_encoder import PairEncoder


class PairAttentionBias(nn.Module):
    """`bias[b, h, i, j] = PairEncoder(x[b, i], x[b, j])[h]`, the `attn_mask` of dot-product attention.

    Only half of the pairs are evaluated, since the bias is symmetric. Padded keys get `-inf`, except on the
    diagonal: a row of nothing but `-inf` would make the softmax NaN.

    Args:
        in_channels: The width of the set's elements.
        heads: The number of attention heads.
        num_scalars, degree, hidden_channels, **options: As in `PairEncoder`.

    Shapes:
        `x` is `[batch, n, in_channels]`. `mask` is boolean `[batch, n]` and true for real elements, as PyG's
        `to_dense_batch` returns it. The output is `[batch, heads, n, n]`.
    """

    def __init__(
        self,
        in_channels: int,
        heads: int,
        num_scalars: int = 4,
        degree: int = 4,
        hidden_channels: int = 32,
        **options: Any,
    ) -> None:
        super().__init__()
        check_integer("heads", heads, 1)
        self.encoder = PairEncoder(in_channels, heads, num_scalars, degree, 0, hidden_channels, **options)

    def reset_parameters(self) -> None:
        self.encoder.reset_parameters()

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if x.ndim != 3:
            raise InputError(f"x must have shape [batch, n, width], not {list(x.shape)}")
        if mask is not None:
            if mask.dtype != torch.bool or mask.shape != x.shape[:2]:
                raise InputError(
                    f"mask must be boolean of shape {list(x.shape[:2])}, true for real elements, "
                    f"not {mask.dtype} of shape {list(mask.shape)}"
                )
            x = x.masked_fill(~mask.unsqueeze(2), 0)  # padding may hold anything
        sets, n = x.shape[0], x.shape[1]
        pairs, places = _half_of_the_pairs(n, x.device)
        first_rows = torch.arange(sets, device=x.device).unsqueeze(1) * n
        half = self.encoder(x.flatten(0, 1), (pairs.unsqueeze(1) + first_rows).flatten(1))
        half = half.view(sets, pairs.shape[1], half.shape[1]).transpose(1, 2)
        bias = half.gather(2, places.expand(sets, half.shape[1], -1)).unflatten(2, (n, n))
        if mask is None:
            return bias
        elements = torch.arange(n, device=x.device)
        return bias.masked_fill(~mask[:, None, None, :] & (elements.unsqueeze(1) != elements), -math.inf)


def _half_of_the_pairs(n: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each element with itself and the next `n // 2` around a circle; and the place of each `(i, j)` there.

    `triu_indices` would make `torch.compile` compile again for every `n`.
    """
    reach = n // 2 + 1
    j = torch.arange(n, device=device)
    i = j.unsqueeze(1)
    ahead = i + torch.arange(reach, device=device)
    pairs = torch.stack([i.expand_as(ahead), torch.where(ahead < n, ahead, ahead - n)]).flatten(1)
    low, high = torch.minimum(i, j), torch.maximum(i, j)
    gap = high - low
    return pairs, torch.where(gap < reach, low * reach + gap, high * reach + n - gap).flatten()
