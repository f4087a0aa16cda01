"""Do the ideas help on a user's molecules? Each is taken away in turn, over several seeds."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from graphsym.benchmarks.controls import ARMS, CONTRASTS, Contrast
from graphsym.benchmarks.paired import PairedGain, paired_gain
from graphsym.benchmarks.study import Result, Study
from graphsym.datasets.molecule_file import LabelledMolecules, MoleculeFile, load_molecules
from graphsym.datasets.problem import PropertyProblem
from graphsym.errors import InputError, check_integer
from graphsym.training.loop import History
from graphsym.training.metrics import HIGHER_IS_BETTER, score
from graphsym.training.property import train_property_model
from graphsym.training.recipe import Recipe
from graphsym.training.train_file import Log, describe, recipe_for

REPORT, NUMBERS = "report.html", "comparison.json"
RESAMPLES = 300
_FEWEST_TEST_MOLECULES = 10


@dataclass(frozen=True)
class Comparison:
    """`scores` and `histories` have an entry for each seed of each arm. Scores are on the test split."""

    data: LabelledMolecules
    metric: str
    scores: dict[str, list[float]]
    histories: dict[str, list[History]]
    predictions: dict[str, Tensor]
    gains: dict[Contrast, PairedGain]

    def sentence(self, contrast: Contrast) -> str:
        gain, idea = self.gains[contrast], contrast.idea.capitalize()
        opening = f"{idea} {gain.verdict}" if gain.low > 0 or gain.high < 0 else f"{idea}: {gain.verdict}"
        return (
            f"{opening}. Against {contrast.against}, the improvement in test {self.metric} was "
            f"{gain.mean:+.3g} (95% interval {gain.low:+.3g} to {gain.high:+.3g})."
        )


def compare(
    file: MoleculeFile,
    out: Path | str,
    *,
    seeds: int = 5,
    epochs: int | None = None,
    split_seed: int = 0,
    overwrite: bool = False,
    log: Log = print,
) -> Comparison:
    """Train every arm on one split, and write the report. Finished runs kept in `out` are not repeated."""
    from graphsym.benchmarks.compare_report import write_report

    check_integer("seeds", seeds, 2)
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise InputError("compare runs in one process; start it without torchrun")
    out = Path(out)
    for path in (out / REPORT, out / NUMBERS):
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists; give --overwrite to replace it, or another --out")
    data = load_molecules(file, split_seed)
    problem, labels = data.problem, data.problem.labels[data.problem.split["test"]]
    if len(labels) < _FEWEST_TEST_MOLECULES or math.isnan(score(problem.metric, labels, labels)):
        raise InputError(
            f"a comparison needs {_FEWEST_TEST_MOLECULES} or more test molecules, of both classes if there "
            f"are classes, but the test split has {len(labels)}; try another split"
        )
    describe(data, log)
    study, recipe, digest = Study(out), recipe_for(problem, epochs), problem.digest()
    runs: dict[str, list[Result]] = {arm: [] for arm in ARMS}
    for seed in range(seeds):
        for arm, options in ARMS.items():
            own = recipe.with_network(**options)
            work = partial(_run, problem, own, seed, f"Seed {seed + 1} of {seeds}, {arm}")
            runs[arm].append(study.run({"data": digest, "seed": seed, "recipe": asdict(own)}, work))

    comparison = summarise(data, runs)
    gains = {
        contrast.idea: {**contrast._asdict(), **asdict(gain), "verdict": gain.verdict}
        for contrast, gain in comparison.gains.items()
    }
    study.save(Path(NUMBERS).stem, {"metric": comparison.metric, "gains": gains, "test": comparison.scores})
    write_report(out / REPORT, comparison)
    return comparison


def summarise(data: LabelledMolecules, runs: Mapping[str, Sequence[Result]]) -> Comparison:
    problem, metric = data.problem, data.problem.metric.upper().replace("_", "-")
    labels = problem.labels[problem.split["test"]]
    predictions = {
        arm: torch.tensor([r["test"] for r in own], dtype=torch.float64) for arm, own in runs.items()
    }
    scale = torch.ones(labels.shape[1])
    if not problem.is_classification and len(scale) > 1:  # or the target with the largest unit would decide
        scale = torch.from_numpy(np.nanstd(problem.labels[problem.split["train"]].numpy(), axis=0))
        metric = f"standardised {metric}"

    def scores_on(rows: Tensor) -> dict[str, list[float]]:
        truth = labels[rows] / scale
        return {
            arm: [score(problem.metric, truth, of_seed) for of_seed in own[:, rows] / scale]
            for arm, own in predictions.items()
        }

    scores = scores_on(torch.arange(len(labels)))
    draws = torch.from_numpy(np.random.default_rng(0).integers(len(labels), size=(RESAMPLES, len(labels))))
    resampled, gains = list(map(scores_on, draws)), {}
    for contrast in CONTRASTS:
        arm, control = contrast.with_it, contrast.without_it
        variance = float(
            np.nanvar([np.mean(draw[arm]) - np.mean(draw[control]) for draw in resampled], ddof=1)
        )
        gains[contrast] = paired_gain(
            scores[arm], scores[control], problem.metric in HIGHER_IS_BETTER, variance
        )
    histories = {arm: [History(**run["history"]) for run in own] for arm, own in runs.items()}
    return Comparison(data, metric, scores, histories, predictions, gains)


def _run(problem: PropertyProblem, recipe: Recipe, seed: int, label: str) -> Result:
    model, history = train_property_model(problem, recipe, seed, label)
    return {
        "test": model.predict(problem.molecules, problem.split["test"]).tolist(),
        "history": asdict(history),
    }
