"""Training arms with paired seeds, and the gains between them. `bench` and `compare` both rest on this."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphsym.benchmarks.control_network import ControlGNN
from graphsym.benchmarks.paired import PairedGain, paired_gain
from graphsym.benchmarks.study import Result, Study
from graphsym.datasets.problem import PropertyProblem
from graphsym.training.ensemble import member_seed
from graphsym.training.metrics import HIGHER_IS_BETTER, score
from graphsym.training.property import count_parameters, train_property_model
from graphsym.training.property_model import NetworkClass
from graphsym.training.recipe import Recipe

RESAMPLES = 300


@dataclass(frozen=True)
class Runner:
    """Trains networks on one problem. A run holds its history, and its held-out predictions."""

    study: Study
    name: str
    problem: PropertyProblem

    def run(self, arm: str, recipe: Recipe, seed: int, network_class: NetworkClass | None = None) -> Result:
        """One network: that of the control `arm`, unless a class is given."""
        settings = {"data": self.problem.digest(), "arm": arm, "seed": seed, "recipe": asdict(recipe)}
        build = network_class or partial(ControlGNN, arm=arm)
        return self.study.run(
            settings, partial(self._train, recipe, seed, f"{self.name}, {arm}, seed {seed}", build)
        )

    def run_all(self, arms: Sequence[str], recipe: Recipe, seeds: int) -> dict[str, list[Result]]:
        by_seed = [{arm: self.run(arm, recipe, seed) for arm in arms} for seed in range(seeds)]
        return {arm: [runs[arm] for runs in by_seed] for arm in arms}

    def run_ensemble(self, arm: str, recipe: Recipe, seed: int) -> Result:
        """The mean of the networks that `graphsym train` would average."""
        members = [self.run(arm, recipe, member_seed(seed, index)) for index in range(recipe.ensemble)]
        means = {split: np.mean([m[split] for m in members], axis=0).tolist() for split in ("valid", "test")}
        return members[0] | means | {key: sum(m[key] for m in members) for key in ("parameters", "seconds")}

    def _train(self, recipe: Recipe, seed: int, label: str, build: NetworkClass) -> Result:
        problem = self.problem
        model, history = train_property_model(problem, recipe, seed, label, network_class=build)
        result: dict[str, Any] = {
            split: model.predict(problem.molecules, problem.split[split]).tolist()
            for split in ("valid", "test")
        }
        cost = {
            "parameters": count_parameters(model),
            "seconds": history.seconds,
            "threads": torch.get_num_threads(),
        }
        return result | cost | {"history": asdict(history)}


class PairedScores:
    """Each arm's test score for each seed, and paired gains whose intervals allow for the test set's luck."""

    def __init__(
        self, problem: PropertyProblem, runs: Mapping[str, Sequence[Result]], unit: Tensor | float = 1
    ):
        self.metric, self.unit = problem.metric, unit
        self.labels = problem.labels[problem.split["test"]]
        self.predictions = {
            arm: torch.tensor([run["test"] for run in own], dtype=torch.float64) for arm, own in runs.items()
        }
        self.scores = self._on(torch.arange(len(self.labels)))

    def gains(self, pairs: Iterable[tuple[str, str]]) -> list[PairedGain]:
        """Of the first arm of each pair over the second."""
        size = len(self.labels)
        draws = torch.from_numpy(np.random.default_rng(0).integers(size, size=(RESAMPLES, size)))
        resampled, gains = list(map(self._on, draws)), []
        for arm, control in pairs:
            variance = np.nanvar([np.mean(draw[arm]) - np.mean(draw[control]) for draw in resampled], ddof=1)
            gains.append(
                paired_gain(
                    self.scores[arm], self.scores[control], self.metric in HIGHER_IS_BETTER, float(variance)
                )
            )
        return gains

    def _on(self, rows: Tensor) -> dict[str, list[float]]:
        truth = self.labels[rows] / self.unit
        return {
            arm: [score(self.metric, truth, of_seed) for of_seed in own[:, rows] / self.unit]
            for arm, own in self.predictions.items()
        }
