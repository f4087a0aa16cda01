"""The tables and plot of the two-body study."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from graphsym.benchmarks.pair_inputs import PAIR_INPUTS
from graphsym.benchmarks.paired import paired_gain
from graphsym.benchmarks.study import Result
from graphsym.benchmarks.two_body.functions import FUNCTIONS
from graphsym.benchmarks.two_body.study import CONTROL, OURS


def errors(results: Sequence[Result]) -> pd.DataFrame:
    """Test RMSE for each kind of function and size: the control's, and the others' as multiples of it.

    Means over functions are geometric, and the 95% intervals are over paired seeds.
    """
    runs = pd.DataFrame(results)
    runs["kind"] = ["smooth" if FUNCTIONS[name].is_smooth else "not smooth" for name in runs["function"]]
    table = {}
    for (kind, size), own in runs.groupby(["kind", "size"], sort=False):
        logs = np.log(own["test"]).groupby([own["arm"], own["seed"]], sort=False).mean()
        column = {arm: _ratio(logs[arm], logs[CONTROL]) for arm in own["arm"].unique()}
        table[f"{kind}, {size}"] = column | {CONTROL: f"RMSE {math.exp(logs[CONTROL].mean()):.2g}"}
    return (
        pd.DataFrame(table)
        .sort_index(axis=1, key=lambda names: names.str.startswith("not"), kind="stable")
        .reset_index(names="arm")
    )


def criteria(results: Sequence[Result]) -> pd.DataFrame:
    """The proposal's criteria at the largest size, over all functions and seeds."""
    runs = pd.DataFrame(results)
    runs = runs[runs["size"] == runs["size"].max()].astype({"steps_to_target": float})
    by_arm = runs.fillna({"steps_to_target": math.inf}).groupby("arm", sort=False)
    columns = {
        "parameters": by_arm["parameters"].first(),
        "validation RMSE": by_arm["valid"].agg(lambda values: f"{np.exp(np.log(values).mean()):.2g}"),
        "steps to target": by_arm["steps_to_target"]
        .median()
        .map(lambda n: f"{n:.0f}" if n < math.inf else "never"),
        "least variance": by_arm["least_variance"].median().map("{:.2g}".format),
        "most variance": by_arm["most_variance"].median().map("{:.2g}".format),
        "swap difference": by_arm["swap_difference"].max().map("{:.2g}".format),
    }
    return pd.DataFrame(columns).reset_index()


def plot(results: Sequence[Result]) -> Figure:
    runs = pd.DataFrame(results)
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    for axes, name in zip(figure.subplots(2, 3, sharex=True).flat, FUNCTIONS, strict=True):
        for arm in (*PAIR_INPUTS, OURS, "sigmoid", "sigmoid, degree 6"):
            own = runs[(runs["function"] == name) & (runs["arm"] == arm)]
            axes.loglog(np.exp(np.log(own["test"]).groupby(own["size"]).mean()), "o-", label=arm)
        axes.set_xticks(runs["size"].unique(), map(str, runs["size"].unique()))
        axes.set_xticks([], minor=True)
        axes.set_title(name if FUNCTIONS[name].is_smooth else f"{name} (not smooth)")
    figure.supxlabel("training points")
    figure.supylabel("test RMSE / standard deviation")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def _ratio(logs: pd.Series, control: pd.Series) -> str:
    gain = paired_gain(logs.tolist(), control.tolist(), higher_is_better=True)
    return f"{math.exp(gain.mean):.2f} ({math.exp(gain.low):.2f} to {math.exp(gain.high):.2f})"
