"""The audit as a picture: one row of two panels for each table."""

import warnings
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from graphsym.audit.findings import FOUR_WAY_RATIO, Findings
from graphsym.audit.report import equation
from graphsym.errors import InputError, check_choice
from graphsym.files import write_figure

_MAX_BARS, _MAX_LABEL = 15, 70


def plot_path(asked: Path | None, overwrite: bool) -> Path:
    """Where to save: the path asked for, or else the first free one of audit.png, audit-2.png, ..."""
    if asked is None:
        paths = (Path("audit.png" if number == 1 else f"audit-{number}.png") for number in count(1))
        return next(path for path in paths if overwrite or not path.exists())
    check_choice("the ending of --out", asked.suffix.lower(), (".png", ".svg", ".pdf"))
    if asked.exists() and not overwrite:
        raise InputError(f"{asked} exists; choose another --out, or pass --overwrite")
    return asked


def save_plot(audits: Sequence[Findings], path: Path) -> None:
    # Token names are neither formulas nor TeX, and some are in scripts that the font lacks.
    with rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(13, 4.2 * len(audits)), layout="constrained")
        for findings, row in zip(audits, figure.subfigures(len(audits), squeeze=False).flat, strict=True):
            row.suptitle(findings.table.title)
            left, right = row.subplots(1, 2)
            _draw_nearest(left, findings)
            _draw_collisions(right, findings)
        write_figure(path, figure)


def _draw_nearest(axes: Axes, findings: Findings) -> None:
    for distances, label, colour in (
        (findings.random_nearest, "random table", "0.6"),
        (findings.nearest, "this table", "C0"),
    ):
        shares = np.full(len(distances), 1 / len(distances))
        bins = np.linspace(0, 2.001, 81).tolist()
        axes.hist(distances.numpy(), bins, weights=shares, log=True, label=label, color=colour, alpha=0.75)
    axes.set(
        title="Near-duplicates", xlabel="distance to the nearest row", ylabel="share of rows", xlim=(0, 2)
    )
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    axes.legend()


def _draw_collisions(axes: Axes, findings: Findings) -> None:
    found = findings.collisions
    axes.set_title(f"Four-way collisions ({'exact' if found.exact else 'approximate'})")
    if not len(found.indices):
        axes.text(0.5, 0.5, f"none found with a ratio up to {FOUR_WAY_RATIO}", ha="center")
        axes.set_axis_off()
        return
    labels = [equation(findings.table, rows) for rows in found.indices[:_MAX_BARS].tolist()]
    labels = [label if len(label) <= _MAX_LABEL else f"{label[:_MAX_LABEL]}..." for label in labels]
    bars = axes.barh(range(len(labels)), found.distances[:_MAX_BARS].numpy(), tick_label=labels)
    axes.bar_label(bars, fmt="%.3g", padding=3)
    axes.margins(x=0.2)
    axes.set(xlabel="|a + b - c - d|", xlim=(0, None), ylim=(max(len(labels), 6), -1))
