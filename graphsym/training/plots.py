"""Learning curves, and held-out predictions against their labels."""

import io
import math
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from graphsym.training.loop import History
from graphsym.training.metrics import roc_curve

_MOST_PANELS = 16
_TITLE_LENGTH = 40


def learning_curves(histories: Mapping[str, Sequence[History]], validation_label: str) -> Figure:
    """A colour for each name, and a dot at the epoch that was kept."""
    figure = Figure(figsize=(9, 3.6))
    figure.subplots_adjust(left=0.09, right=0.98, bottom=0.14, top=0.95, wspace=0.26)
    train, valid = figure.subplots(1, 2)
    for colour, (name, runs) in enumerate(histories.items()):
        for index, history in enumerate(runs):
            epochs, best = range(1, len(history.validation) + 1), history.best_epoch
            style = {"color": f"C{colour}", "linewidth": 1.2, "marker": "." if len(epochs) == 1 else ""}
            train.plot(epochs, history.train_loss, label=None if index else name, **style)
            valid.plot(epochs, history.validation, **style)
            valid.plot(best + 1, history.validation[best], "o", color=f"C{colour}")
    for axes, label in ((train, "training loss"), (valid, validation_label)):
        axes.set(xlabel="epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if len(histories) > 1:
        train.legend(loc="upper right")
    return figure


def held_out_plot(
    targets: Sequence[str], splits: Mapping[str, tuple[np.ndarray, np.ndarray]], is_classification: bool
) -> Figure:
    """ROC curves or parity plots of the first targets. `splits` holds labels and predictions."""
    shown = targets[:_MOST_PANELS]
    columns = math.ceil(math.sqrt(len(shown)))
    rows = math.ceil(len(shown) / columns)
    figure = Figure(figsize=(4.2 * columns, 4.2 * rows))
    # Fixed margins: a layout engine would draw everything twice.
    figure.subplots_adjust(0.19 / columns, 0.13 / rows, 1 - 0.04 / columns, 1 - 0.09 / rows, 0.3, 0.3)
    for column, target in enumerate(shown):
        axes = figure.add_subplot(rows, columns, column + 1)
        for colour, (split, (labels, predictions)) in enumerate(splits.items()):
            known = ~np.isnan(labels[:, column])
            draw = _draw_roc if is_classification else _draw_parity
            draw(axes, labels[known, column], predictions[known, column], split, f"C{colour}")
        low, high = min(axes.get_xlim()[0], axes.get_ylim()[0]), max(axes.get_xlim()[1], axes.get_ylim()[1])
        axes.plot([low, high], [low, high], color="grey", linewidth=1, zorder=0)
        axes.set(xlim=(low, high), ylim=(low, high))
        title = target if len(target) <= _TITLE_LENGTH else f"{target[: _TITLE_LENGTH - 3]}..."
        axes.set_title(" ".join(title.split()), parse_math=False)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc="lower right")
    return figure


def to_png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a target's name may be in any script
        figure.savefig(picture, format="png", dpi=110)
    return picture.getvalue()


def _draw_parity(axes: Axes, labels: np.ndarray, predictions: np.ndarray, name: str, colour: str) -> None:
    axes.scatter(labels, predictions, s=14, alpha=0.7, linewidths=0, color=colour, label=name)
    axes.set(xlabel="measured", ylabel="predicted")


def _draw_roc(axes: Axes, labels: np.ndarray, predictions: np.ndarray, name: str, colour: str) -> None:
    if len(np.unique(labels)) > 1:
        false, true = roc_curve(labels, predictions)
        axes.plot(false / false[-1], true / true[-1], color=colour, label=name)
    axes.set(
        xlabel="false positive rate", ylabel="true positive rate", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02)
    )
