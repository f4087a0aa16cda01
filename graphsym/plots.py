"""Pictures of the basis, of how white features are, and of what an encoder has learned.

Each function returns a Matplotlib `Figure` and needs no display: call its `savefig`.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from graphsym.errors import InputError, check_integer
from graphsym.models.pair_encoder import PairEncoder
from graphsym.pairs.basis import TriangleBasis
from graphsym.pairs.pilot import as_columns
from graphsym.testing import covariance

_GRID, _PANELS_PER_ROW, _MAX_OUTPUTS, _MAX_NAMES = 121, 5, 10, 48
_DIVERGING = "RdBu_r"


def plot_basis(basis: TriangleBasis) -> Figure:
    """Every channel over the triangle. Each is symmetric about the diagonal `x = y`."""
    x, y = _grid(0, 1)
    inside = x + y <= 1 + 1e-9
    values = basis(x, y).masked_fill(~inside.unsqueeze(2), math.nan)
    figure, panels = _panels(basis.num_channels, 2.3)
    for axes, name, channel in zip(panels, basis.channel_names, values.unbind(2), strict=True):
        # The basis has unit mean square, but is far larger in the corners.
        image = _draw(axes, channel, (0, 1), cmap=_DIVERGING, vmin=-3, vmax=3)
        axes.plot([0, 1], [1, 0], color="black", linewidth=0.8)
        axes.set(title=name, xticks=[0, 1], yticks=[0, 1])
        axes.spines[["top", "right"]].set_visible(False)
    figure.colorbar(image, ax=panels, extend="both")
    figure.suptitle(f"Triangle basis over (x, y): {basis.extra_repr()}")
    return figure


def plot_covariance(features: Tensor, names: Sequence[str] | None = None) -> Figure:
    """The covariance of `[rows, channels]` features. Each scalar column's block should be the identity."""
    features = as_columns(features)
    if len(features) < 2 or not features.isfinite().all():
        raise InputError("a covariance needs two or more rows of finite features")
    if names is not None and len(names) != features.shape[1]:
        raise InputError(f"{len(names)} names do not fit {features.shape[1]} channels")
    matrix = covariance(features).cpu()
    limit = max(1.0, float(matrix.abs().max()))
    figure = Figure(figsize=(8, 7), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(matrix.numpy(), cmap=_DIVERGING, vmin=-limit, vmax=limit))
    axes.set(title=f"Covariance over {len(features):,} pairs", xlabel="channel", ylabel="channel")
    if names is not None:
        ticks = range(0, len(names), math.ceil(len(names) / _MAX_NAMES))
        labels = [names[tick] for tick in ticks]
        axes.set_xticks(ticks, labels, rotation=90, fontsize=7, parse_math=False)
        axes.set_yticks(ticks, labels, fontsize=7, parse_math=False)
    return figure


@torch.no_grad()
def plot_response(
    encoder: PairEncoder,
    column: int = 0,
    *,
    outputs: Sequence[int] | None = None,
    limits: tuple[float, float] = (-3, 3),
    edge_attr: Tensor | None = None,
) -> Figure:
    """An encoder's outputs as its projected scalar `column` takes the values `a` and `b` at the two ends.

    The other scalars stay at 0, and the edge features at the one row `edge_attr`, by default zeros.
    `outputs` picks the channels to draw, by default the first ten.
    """
    scalars, width = encoder.project.out_features, encoder.output.out_features
    check_integer("column", column, 0, scalars - 1)
    outputs = range(min(width, _MAX_OUTPUTS)) if outputs is None else outputs
    check_integer("the number of outputs", len(outputs), 1)
    for output in outputs:
        check_integer("each of outputs", output, 0, width - 1)
    if not -math.inf < limits[0] < limits[1] < math.inf:
        raise InputError(f"limits must be finite and increasing, not {limits}")
    ends = encoder.project.weight.new_zeros(2, _GRID**2, scalars)
    ends[:, :, column] = torch.stack(_grid(*limits)).flatten(1)
    row = ends.new_zeros(encoder.edge_dim) if edge_attr is None else edge_attr.to(ends).flatten()
    response = encoder.decode(encoder.pairs(*ends), row.expand(_GRID**2, -1)).unflatten(0, (_GRID, _GRID))
    figure, panels = _panels(len(outputs), 3.4)
    for axes, output in zip(panels, outputs, strict=True):
        figure.colorbar(_draw(axes, response[:, :, output], limits), shrink=0.7)
        axes.set(title=f"output {output}", xlabel="a", ylabel="b")
    figure.suptitle(f"Response to scalar {column}")
    return figure


def _grid(low: float, high: float) -> tuple[Tensor, ...]:
    steps = torch.linspace(low, high, _GRID, dtype=torch.float64)
    return torch.meshgrid(steps, steps, indexing="xy")


def _panels(count: int, inches: float) -> tuple[Figure, list[Axes]]:
    rows = math.ceil(count / _PANELS_PER_ROW)
    columns = math.ceil(count / rows)
    figure = Figure(figsize=(inches * columns + 0.8, inches * rows + 0.3), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def _draw(axes: Axes, values: Tensor, limits: tuple[float, float], **colours: Any) -> Any:
    return axes.imshow(
        values.double().numpy(force=True), origin="lower", extent=(*limits, *limits), **colours
    )
