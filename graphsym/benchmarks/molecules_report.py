"""The table and plot of the OGB and QM9 benchmarks."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from statistics import fmean, stdev

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from graphsym.benchmarks.controls import OURS
from graphsym.benchmarks.paired import VERDICT_COLOURS, PairedGain
from graphsym.benchmarks.study import Result

HEADER = ("arm", "parameters", "valid", "test", "sd", "gain of ours (95% interval)", "seconds")


def tables(rows: Sequence[Result]) -> Iterator[tuple[str, list[list[object]]]]:
    """A title and the cells under `HEADER` for each data set. Scores are means over seeds."""
    for own in _by_data(rows):
        yield f"{own[0]['data']}: {own[0]['metric']}, {len(own[0]['seeds'])} seed(s)", list(map(_cells, own))


def plot_gains(rows: Sequence[Result]) -> Figure | None:
    """The default network's gain over each control, if any has an interval."""
    groups = _by_data([row for row in rows if row["gain"]])
    if not groups:
        return None
    arms = list(dict.fromkeys(row["arm"] for own in groups for row in own))
    figure = Figure(figsize=(1.8 + 1.9 * len(groups), 1.6 + 0.26 * len(arms)), layout="constrained")
    for axes, own in zip(figure.subplots(1, len(groups), sharey=True, squeeze=False)[0], groups, strict=True):
        draw_gains(axes, {arms.index(row["arm"]): PairedGain(**row["gain"]) for row in own}, arms)
        axes.set_title(own[0]["data"].replace(", ", "\n"), fontsize=10)
        axes.set_xlabel(own[0]["metric"])
        axes.locator_params("x", nbins=3)
    figure.supxlabel(
        f"gain of {OURS} in the test score (right is better), with its 95% interval", fontsize=10
    )
    return figure


def plot_curve(rows: Sequence[Result]) -> Figure:
    """Test error against the number of training molecules, for each target and arm."""
    targets = list(dict.fromkeys(row["data"].split(",")[0] for row in rows))
    arms = list(dict.fromkeys(row["arm"] for row in rows))
    figure = Figure(figsize=(2.8 + 4 * len(targets), 4), layout="constrained")
    for axes, target in zip(figure.subplots(1, len(targets), squeeze=False)[0], targets, strict=True):
        for index, arm in enumerate(arms):
            own = [row for row in rows if row["arm"] == arm and row["data"].startswith(target)]
            points = [row["train_size"] for row in own], [fmean(row["test"]) for row in own]
            axes.loglog(*points, marker="os"[index // 10 % 2], markersize=4, label=arm)
        axes.set(title=target, xlabel="training molecules", ylabel="test MAE")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def draw_gains(axes: Axes, gains: dict[int, PairedGain], names: Sequence[str]) -> None:
    for row, gain in gains.items():
        colour = VERDICT_COLOURS[gain.verdict]
        axes.errorbar(gain.mean, row, xerr=gain.high - gain.mean, fmt="o", capsize=3, color=colour)
    axes.axvline(0, color="black", linewidth=1)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)


def _by_data(rows: Sequence[Result]) -> list[list[Result]]:
    return [list(own) for _, own in groupby(rows, itemgetter("data"))]


def _cells(row: Result) -> list[object]:
    spread = f"{stdev(row['test']):.2g}" if len(row["test"]) > 1 else ""
    gain = "{mean:+.2g} ({low:+.2g} to {high:+.2g})".format(**row["gain"]) if row["gain"] else ""
    scores = fmean(row["valid"]), fmean(row["test"])
    return [row["arm"], f"{row['parameters']:,}", *scores, spread, gain, round(row["seconds"])]
