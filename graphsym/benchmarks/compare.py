"""Do the ideas help on a user's molecules? Each is taken away in turn, over several seeds."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from graphsym.benchmarks.arm_runs import PairedScores, Runner
from graphsym.benchmarks.controls import Contrast, chosen_arms, contrasts
from graphsym.benchmarks.paired import PairedGain
from graphsym.benchmarks.study import Result, Study
from graphsym.datasets.molecule_file import LabelledMolecules, MoleculeFile, load_molecules
from graphsym.errors import InputError, check_integer
from graphsym.training.loop import History
from graphsym.training.metrics import score
from graphsym.training.train_file import Log, describe, recipe_for

REPORT, NUMBERS = "report.html", "comparison.json"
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
    controls: Sequence[str] = (),
    seeds: int = 5,
    epochs: int | None = None,
    split_seed: int = 0,
    overwrite: bool = False,
    log: Log = print,
) -> Comparison:
    """Train the arms on one split, and write the report. Finished runs kept in `out` are not repeated.

    `controls` names further arms to set the pair features against, or is `["all"]`.
    """
    from graphsym.benchmarks.compare_report import write_report

    check_integer("seeds", seeds, 2)
    compared = contrasts(controls)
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
    study, arms = Study(out), chosen_arms(arm for contrast in compared for arm in contrast[1:])
    runs = Runner(study, "Training", problem).run_all(arms, recipe_for(problem, epochs), seeds)
    comparison = summarise(data, runs, compared)
    gains = [
        {**contrast._asdict(), **asdict(gain), "verdict": gain.verdict}
        for contrast, gain in comparison.gains.items()
    ]
    study.save(Path(NUMBERS).stem, {"metric": comparison.metric, "gains": gains, "test": comparison.scores})
    write_report(out / REPORT, comparison)
    return comparison


def summarise(
    data: LabelledMolecules, runs: Mapping[str, Sequence[Result]], compared: Sequence[Contrast]
) -> Comparison:
    problem, metric = data.problem, data.problem.metric.upper().replace("_", "-")
    unit = torch.ones(problem.labels.shape[1])
    if not problem.is_classification and len(unit) > 1:  # or the target with the largest unit would decide
        unit = torch.from_numpy(np.nanstd(problem.labels[problem.split["train"]].numpy(), axis=0))
        metric = f"standardised {metric}"
    paired = PairedScores(problem, runs, unit)
    gains = paired.gains((contrast.with_it, contrast.without_it) for contrast in compared)
    histories = {arm: [History(**run["history"]) for run in own] for arm, own in runs.items()}
    return Comparison(
        data, metric, paired.scores, histories, paired.predictions, dict(zip(compared, gains, strict=True))
    )
