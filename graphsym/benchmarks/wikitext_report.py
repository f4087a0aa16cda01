"""The table, verdict and plot of the WikiText-2 study."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from graphsym.benchmarks.study import Result
from graphsym.benchmarks.wikitext_arms import DEFAULT, FREE, SPHERE

TARGET_ENERGY_RATIO = 0.1


def summarise(runs: list[Result]) -> pd.DataFrame:
    """Means over seeds, by arm. Energies are relative to the sphere's; `spread` is a standard deviation."""
    by_arm = pd.json_normalize(runs).groupby("arm", sort=False)
    mean = by_arm.mean(numeric_only=True)

    def relative(column: str) -> pd.Series:
        return np.exp(mean[column] - mean[column][SPHERE.name])

    return pd.DataFrame(
        {
            "kind": by_arm["kind"].first(),
            "weight": by_arm["weight"].first(),
            "validation": mean["validation_perplexity"],
            "spread": by_arm["validation_perplexity"].std().fillna(0.0),
            "test": mean["test_perplexity"],
            "log_energy": mean["energy.log_energy"],
            "disjoint_D": mean["energy.disjoint.distance"],
            "disjoint_ratio": relative("energy.disjoint.log_energy"),
            "shared_ratio": relative("energy.shared.log_energy"),
            "overlap": mean["neighbour_overlap"],
            "probe": mean["probe_accuracy"],
        }
    )


def best_weight(runs: list[Result]) -> float:
    """The penalty weight of least energy among those that keep the free table's validation perplexity.

    If none keeps it, the weight with the best perplexity.
    """
    summary = summarise(runs)
    penalties = summary[summary.kind == DEFAULT.kind]
    harmless = penalties[penalties.validation <= _perplexity_allowed(summary)]
    best = harmless.disjoint_ratio.idxmin() if len(harmless) else penalties.validation.idxmin()
    return float(summary.weight[best])


def verdict(summary: pd.DataFrame) -> Result:
    """How the default weight fares, on validation data."""
    ours, allowed = summary.loc[DEFAULT.name], _perplexity_allowed(summary)
    keeps_perplexity = bool(ours.validation <= allowed)
    return {
        "arm": DEFAULT.name,
        "disjoint_ratio": float(ours.disjoint_ratio),
        "perplexity": float(ours.validation),
        "perplexity_allowed": allowed,
        "lower_energy_within_spread": keeps_perplexity
        and bool(ours.log_energy < summary.log_energy[FREE.name]),
        "target_met": keeps_perplexity and bool(ours.disjoint_ratio <= TARGET_ENERGY_RATIO),
        "uniformity_ratio_at_this_perplexity": _uniformity_ratio_at(summary, ours.validation),
    }


def _perplexity_allowed(summary: pd.DataFrame) -> float:
    return float(summary.validation[FREE.name] + summary.spread[FREE.name])


def _uniformity_ratio_at(summary: pd.DataFrame, perplexity: float) -> float | None:
    """The control's energy, interpolated in logarithms. `None` if its runs do not span this perplexity."""
    curve = _curve(summary, "uniformity").sort_values("validation")
    if not curve.validation.min() <= perplexity <= curve.validation.max():
        return None
    return float(np.exp(np.interp(perplexity, curve.validation, np.log(curve.disjoint_ratio))))


def _curve(summary: pd.DataFrame, kind: str) -> pd.DataFrame:
    """The arms of one kind by weight, from the sphere, which is that kind at weight zero."""
    return summary[summary.kind.isin([SPHERE.kind, kind])].sort_values("weight")


def plot(summary: pd.DataFrame) -> Figure:
    """Perplexity, neighbour overlap and probe accuracy against the disjoint energy."""
    figure = Figure(figsize=(10, 3.3), layout="constrained")
    panels = {
        "validation": "validation perplexity",
        "overlap": "overlap with the free table",
        "probe": "context probe accuracy",
    }
    for axes, (column, title) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for kind, marker in zip(summary.kind.unique(), "sDox^v", strict=False):
            arms = summary[summary.kind == kind]
            (points,) = axes.plot(arms.disjoint_ratio, arms[column], marker, label=kind)
            if len(arms) > 1:
                curve = _curve(summary, kind)
                axes.plot(curve.disjoint_ratio, curve[column], color=points.get_color(), linewidth=1)
        axes.axvline(TARGET_ENERGY_RATIO, color="grey", linestyle=":")
        axes.set(xscale="log", xlabel="disjoint energy / the sphere's", title=title)
    figure.axes[0].axhline(_perplexity_allowed(summary), color="grey", linestyle=":")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure
