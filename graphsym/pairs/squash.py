"""From two scalars to the symmetric coordinates `s` and `q` of a point in the triangle.

A fitted squash is a table `[columns, 2, length]`. For "quantile" its rows are the knots and their levels;
for "sigmoid" they hold the mean and the standard deviation.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from graphsym.pairs.quantiles import quantile_knots, rounding_error
from graphsym.tensors import require

SQUASHES = ("quantile", "sigmoid", "none")
TRIANGLE_TOLERANCE = 1e-6
NOT_FINITE = "scalars must be finite, but hold NaN or infinity"
OUTSIDE_TRIANGLE = 'squash="none" needs pairs in the triangle a >= 0, b >= 0, a + b <= 1'
_LEAST_INVERTIBLE = np.finfo(np.float64).tiny


def standard_table(columns: int) -> Tensor:
    """The sigmoid's table for scalars of mean 0 and standard deviation 1."""
    return torch.tensor([[0.0], [1.0]], dtype=torch.float64).repeat(columns, 1, 1)


def fit_squash(kind: str, values: np.ndarray) -> Tensor:
    """The table for a float32 or float64 sample `[columns, size]` of both endpoints."""
    if kind == "none":
        return standard_table(len(values))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        tables = list(pool.map(quantile_knots if kind == "quantile" else location_and_scale, values))
    length = max(table.shape[1] for table in tables)
    return torch.from_numpy(np.stack([np.pad(t, ((0, 0), (0, length - t.shape[1])), "edge") for t in tables]))


def location_and_scale(values: np.ndarray) -> np.ndarray:
    """`[[mean], [deviation]]`. Values that differ only by rounding count as constant."""
    values = np.ascontiguousarray(values, np.float64)
    size = np.abs(values).max() or 1.0  # dividing first keeps the squares finite
    mean, deviation = (values / size).mean() * size, (values / size).std() * size
    is_constant = deviation <= max(4 * rounding_error(values) * abs(mean), _LEAST_INVERTIBLE)
    return np.array([[mean], [max(abs(mean), 1.0) if is_constant else deviation]])


def squash(kind: str, table: Tensor, values: Tensor) -> Tensor:
    """Map `[rows, columns]` scalars into [0, 1], as float64 `[columns, rows]`."""
    require(values.isfinite(), NOT_FINITE)
    values = values.double().T.contiguous()
    if kind == "quantile":
        return _quantile(table[:, 0].contiguous(), table[:, 1], values)
    return torch.sigmoid((values - table[:, 0]) / table[:, 1]) if kind == "sigmoid" else values


def coordinates(kind: str, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """`s = x + y` and `q = x y` at `x = u (1 - v/2)`, `y = v (1 - u/2)`.

    Only `u + v` and `u v` are used, so swapping `u` and `v` changes no bit.
    """
    m, r = u + v, u * v
    if kind == "none":
        require(
            (torch.minimum(u, v) >= -TRIANGLE_TOLERANCE) & (m <= 1 + TRIANGLE_TOLERANCE), OUTSIDE_TRIANGLE
        )
        return m, r
    return m - r, r * (1 - m / 2 + r / 4)


def _quantile(knots: Tensor, levels: Tensor, values: Tensor) -> Tensor:
    low, high = knots[:, :1], knots[:, -1:]
    inside = torch.where(values < low, low, torch.where(values > high, high, values))
    right = torch.searchsorted(knots, inside.detach()).clamp(1, knots.shape[1] - 1)
    x0, x1 = knots.gather(1, right - 1), knots.gather(1, right)
    u = torch.lerp(levels.gather(1, right - 1), levels.gather(1, right), (inside - x0) / (x1 - x0))
    # Past either end, the room left in [0, 1] fills like t / (1 + t), so unseen values stay distinct.
    filled = 1 - 1 / (1 + (values - inside).abs() / (high - low))
    return u + filled * torch.where(values > high, 1 - u, -u)
