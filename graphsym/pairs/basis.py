"""The orthonormal symmetric polynomials on the triangle, in closed form."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from graphsym.errors import InputError, check_integer
from graphsym.tensors import require

MAX_DEGREE = 16
_WEIGHT_FLOOR = 1e-6


class Step(NamedTuple):
    """How one channel follows from the earlier channels `p[last]` and `p[before]`.

    Raising n:  `(slope s + offset) p[last] + carry p[before]`
    Raising k:  `(slope q + offset s^2) p[last] + carry s^4 p[before]`
    """

    raises_k: bool
    last: int
    before: int
    slope: float
    offset: float
    carry: float
    channel: int


class TriangleBasis(nn.Module):
    r"""Polynomials in `s = x + y` and `q = x y`, orthonormal on the triangle `x, y >= 0, x + y <= 1`.

    The weight is `(x y)^alpha (1 - x - y)^gamma |x - y|^(2 kappa + 1)`, scaled to a probability. With `P`
    the Jacobi polynomials and `A = 2 alpha + 2 kappa + 3`, channel `(n, k)` is a positive multiple of

        s^(2k) P_k^(kappa, alpha)(8 q / s^2 - 1) P_n^(gamma, A - 1 + 4k)(2 s - 1).

    Channels are ordered by `(n + 2k, k)`, so the constant comes first.

    Args:
        degree: The largest `n + 2k`, from 1 to 16.
        alpha, gamma, kappa: Each above -1, with `alpha + kappa > -3/2`.

    Shapes:
        `x` and `y` broadcast to `[...]`; the output is `[..., num_channels]` in their dtype.
    """

    def __init__(self, degree: int = 4, alpha: float = 0.0, gamma: float = 0.0, kappa: float = -0.5) -> None:
        super().__init__()
        check_integer("degree", degree, 1, MAX_DEGREE)
        for name, value in (("alpha", alpha), ("gamma", gamma), ("kappa", kappa)):
            if not -1 < value < math.inf:
                raise InputError(f"{name} must be finite and above -1, not {value}")
        if alpha + kappa <= -1.5:
            raise InputError(f"alpha + kappa must be above -3/2, not {alpha + kappa}")
        self.degree, self.alpha, self.gamma, self.kappa = (
            int(degree),
            float(alpha),
            float(gamma),
            float(kappa),
        )
        self.orders = [(total - 2 * k, k) for total in range(degree + 1) for k in range(total // 2 + 1)]
        self.steps = tuple(self._step(n, k) for n, k in self.orders[1:])

    @property
    def num_channels(self) -> int:
        return len(self.orders)

    @property
    def channel_names(self) -> list[str]:
        return [f"p{n}_{k}" for n, k in self.orders]

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        x, y = torch.as_tensor(x), torch.as_tensor(y)
        dtype = output_dtype(x, y)
        x, y = x.double(), y.double()
        s = x + y
        require(s.isfinite(), "x and y must be finite, but hold NaN or infinity")
        return torch.stack(self.channels(s, x * y), dim=-1).to(dtype)

    def channels(self, s: Tensor, q: Tensor) -> list[Tensor]:
        """Every channel at `s` and `q`, by recurrences that never divide by `s`."""
        s2 = s * s
        p = [torch.ones_like(s)]
        for raises_k, last, before, slope, offset, carry, _ in self.steps:
            if raises_k:
                p.append((slope * q + offset * s2) * p[last] + carry * s2 * s2 * p[before])
            else:
                p.append((slope * s + offset) * p[last] + carry * p[before])
        return p

    def sample(self, size: int, seed: int = 0) -> tuple[Tensor, Tensor]:
        """Draw `size` float64 points `(x, y)` exactly from the weight."""
        check_integer("size", size, 0)
        random = np.random.default_rng(seed)
        s = random.beta(*self._law_of_s(0), size)
        t = random.beta(*self._law_of_t(), size)
        larger = s * (1 + np.sqrt(1 - t)) / 2
        smaller = s * t / (2 + 2 * np.sqrt(1 - t))  # `s - larger` would cancel near the legs
        swap = random.random(size) < 0.5
        return torch.from_numpy(np.where(swap, smaller, larger)), torch.from_numpy(
            np.where(swap, larger, smaller)
        )

    def log_weight(self, s: Tensor, q: Tensor) -> Tensor:
        """The weight's logarithm up to a constant, floored where the weight is zero or infinite."""
        gap = (s * s - 4 * q).clamp(min=0).sqrt()
        factors = ((q, self.alpha), (1 - s, self.gamma), (gap, 2 * self.kappa + 1))
        return torch.stack([power * base.clamp(min=_WEIGHT_FLOOR).log() for base, power in factors]).sum(0)

    def extra_repr(self) -> str:
        return f"degree={self.degree}, alpha={self.alpha}, gamma={self.gamma}, kappa={self.kappa}"

    # Under the weight, s and t = 4 q / s^2 are independent Beta variables.
    def _law_of_s(self, k: int) -> tuple[float, float]:
        """The Beta law of `s`, tilted by the `s^(4k)` that the square of channel `(0, k)` brings."""
        return 2 * (self.alpha + self.kappa) + 3 + 4 * k, self.gamma + 1

    def _law_of_t(self) -> tuple[float, float]:
        return self.alpha + 1, self.kappa + 1

    def _step(self, n: int, k: int) -> Step:
        channel = self.orders.index
        if n > 0:
            last, before = channel((n - 1, k)), channel((max(n - 2, 0), k))
            return Step(False, last, before, *_beta_recurrence(n - 1, *self._law_of_s(k)), channel((n, k)))
        slope, offset, carry = _beta_recurrence(k - 1, *self._law_of_t())
        gain, earlier_gain = self._norm_gain(k - 1), self._norm_gain(max(k - 2, 0))
        last, before = channel((0, k - 1)), channel((0, max(k - 2, 0)))
        return Step(
            True, last, before, 4 * slope * gain, offset * gain, carry * gain * earlier_gain, channel((n, k))
        )

    def _norm_gain(self, k: int) -> float:
        """`sqrt(E[s^(4k)] / E[s^(4k + 4)])`: the factor by which the normaliser grows from k to k + 1."""
        a, b = self._law_of_s(k)
        return math.sqrt(math.prod((a + b + i) / (a + i) for i in range(4)))


def output_dtype(a: Tensor, b: Tensor) -> torch.dtype:
    """The floating type of the inputs; integers give torch's default."""
    dtype = a.dtype if a.dtype == b.dtype else torch.promote_types(a.dtype, b.dtype)
    if dtype.is_complex:
        raise InputError("scalars must be real, not complex")
    return dtype if dtype.is_floating_point else torch.get_default_dtype()


def _beta_recurrence(n: int, a: float, b: float) -> tuple[float, float, float]:
    """`p[n+1] = (slope x + offset) p[n] + carry p[n-1]` for polynomials orthonormal under Beta(a, b)."""
    m = 2 * n + a + b
    # The general terms are 0/0 in the first step when the Jacobi parameters sum to 0 or -1.
    centre = a / m if n == 0 else 0.5 + (a - b) * (a + b - 2) / (2 * m * (m - 2))
    slope = 1 / _beta_coupling(n + 1, a, b)
    return slope, -centre * slope, -_beta_coupling(n, a, b) * slope


def _beta_coupling(n: int, a: float, b: float) -> float:
    """`E[x p[n] p[n-1]]`, the off-diagonal of the Jacobi matrix."""
    if n == 0:
        return 0.0
    m = 2 * (n - 1) + a + b
    ratio = 1.0 if n == 1 else (n - 2 + a + b) / (m - 1)
    return math.sqrt(n * (n - 1 + a) * (n - 1 + b) * ratio / (m + 1)) / m
