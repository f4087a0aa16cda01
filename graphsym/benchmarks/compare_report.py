"""A comparison as one HTML file that needs nothing else. The template escapes all text."""

import base64
from importlib.resources import files
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING

import jinja2
import numpy as np
from matplotlib.figure import Figure

from graphsym.benchmarks.controls import ARMS, OURS
from graphsym.benchmarks.molecules_report import draw_gains
from graphsym.benchmarks.paired import VERDICT_COLOURS
from graphsym.files import atomic_path
from graphsym.training import plots
from graphsym.training.property import validation_label

if TYPE_CHECKING:
    from graphsym.benchmarks.compare import Comparison

_SKIPPED_SHOWN = 100


def write_report(path: Path, comparison: "Comparison") -> None:
    data, problem = comparison.data, comparison.data.problem
    full = comparison.predictions[OURS].mean(0).numpy()
    held_out = {"test": (problem.labels[problem.split["test"]].numpy(), full)}
    figures = {
        "gains": _gains(comparison),
        "scores": _scores(comparison),
        "curves": plots.learning_curves(comparison.histories, validation_label(problem)),
        "held_out": plots.held_out_plot(data.targets, held_out, problem.is_classification),
    }
    source = (files("graphsym.benchmarks") / "compare_report.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined).render(
        comparison=comparison,
        data=data,
        seeds=len(comparison.scores[OURS]),
        arms=[
            (arm, ARMS[arm].description, fmean(scores), stdev(scores))
            for arm, scores in comparison.scores.items()
        ],
        skipped=data.skipped[:_SKIPPED_SHOWN],
        colours=VERDICT_COLOURS,
        pictures={name: base64.b64encode(plots.to_png(figure)).decode() for name, figure in figures.items()},
    )
    with atomic_path(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _gains(comparison: "Comparison") -> Figure:
    figure = Figure(figsize=(9, 1.2 + 0.35 * len(comparison.gains)), layout="constrained")
    axes = figure.subplots()
    names = [f"{contrast.idea}, against {contrast.without_it}" for contrast in comparison.gains]
    draw_gains(axes, dict(enumerate(comparison.gains.values())), names)
    axes.set_xlabel(f"improvement in test {comparison.metric} (right is better)")
    return figure


def _scores(comparison: "Comparison") -> Figure:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    axes = figure.subplots()
    scores = np.array(list(comparison.scores.values()))
    axes.plot(list(comparison.scores), scores, color="lightgrey", linewidth=1, zorder=0)
    for index, of_arm in enumerate(scores):
        axes.scatter(np.full(len(of_arm), index), of_arm, color=f"C{index}")
    axes.tick_params(axis="x", labelrotation=20)
    better = "higher" if comparison.data.problem.is_classification else "lower"
    axes.set_ylabel(f"test {comparison.metric}\n({better} is better)")
    return figure
