"""The OGB and QM9 benchmarks."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import pandas as pd
from torch import Tensor

from graphsym.benchmarks.controls import ARMS
from graphsym.benchmarks.study import Result, Study
from graphsym.datasets.problem import PropertyProblem
from graphsym.errors import check_choice
from graphsym.training.metrics import score
from graphsym.training.property import count_parameters, train_property_model
from graphsym.training.recipe import Recipe, default_recipe

Scorer = Callable[[Tensor, Tensor], float]

OGB_SETS = ("ogbg-molesol", "ogbg-molfreesolv", "ogbg-mollipo", "ogbg-molbace", "ogbg-molbbbp", "ogbg-molhiv")
QUICK_OGB_SETS = ("ogbg-molesol", "ogbg-molbbbp")


def run_ogb(
    study: Study, sets: Sequence[str], arms: Sequence[str], seeds: int, epochs: int | None, root: Path | None
) -> list[Result]:
    from graphsym.datasets.ogb import OGBMolecules

    datasets = [OGBMolecules(name, root) for name in sets]  # find a missing one before any training
    return [
        run for d in datasets for run in _run_arms(study, d.name, d.problem, d.evaluate, arms, seeds, epochs)
    ]


def run_qm9(
    study: Study,
    targets: Sequence[str],
    arms: Sequence[str],
    seeds: int,
    epochs: int | None,
    train_size: int | None,
    root: Path | None,
) -> list[Result]:
    from graphsym.datasets.qm9 import QM9, TARGETS

    for target in targets:
        check_choice("the target", target, TARGETS)
    dataset, runs = QM9(root), []
    for target in targets:
        problem = dataset.problem_for(target)
        if train_size:
            problem = problem.limited_to(train=train_size, valid=max(train_size // 10, 500))
        name = f"QM9 {target} ({TARGETS[target][1]})"
        runs += _run_arms(study, name, problem, partial(score, problem.metric), arms, seeds, epochs)
    return runs


def summarise(runs: Sequence[Result]) -> pd.DataFrame:
    """A row for each data set and arm, averaged over seeds."""
    groups = pd.DataFrame(runs).groupby(["data", "metric", "arm"], sort=False)
    means = groups.agg(seeds=("seed", "size"), valid=("valid", "mean"), test=("test", "mean"))
    spread = groups["test"].std().map(lambda value: "-" if pd.isna(value) else f"{value:.2g}")
    return means.assign(test_sd=spread, seconds=groups["seconds"].mean().round().astype(int)).reset_index()


def _run_arms(
    study: Study,
    name: str,
    problem: PropertyProblem,
    scorer: Scorer,
    arms: Sequence[str],
    seeds: int,
    epochs: int | None,
) -> list[Result]:
    for arm in arms:
        check_choice("the arm", arm, ARMS)
    digest = problem.digest()
    runs = []
    for seed in range(seeds):
        for arm in arms:
            recipe = default_recipe(problem, epochs).with_network(**ARMS[arm])
            settings = {"data": name, "digest": digest, "train_size": len(problem.split["train"])}
            settings |= {"metric": problem.metric, "arm": arm, "seed": seed, "recipe": asdict(recipe)}
            runs.append(
                study.run(
                    settings, partial(_run, problem, recipe, seed, scorer, f"{name}, {arm}, seed {seed}")
                )
            )
    return runs


def _run(problem: PropertyProblem, recipe: Recipe, seed: int, scorer: Scorer, label: str) -> Result:
    model, history = train_property_model(problem, recipe, seed, label)
    held_out = {name: problem.split[name] for name in ("valid", "test")}
    scores = {
        name: scorer(problem.labels[rows], model.predict(problem.molecules, rows))
        for name, rows in held_out.items()
    }
    return {**scores, "parameters": count_parameters(model), **asdict(history)}
