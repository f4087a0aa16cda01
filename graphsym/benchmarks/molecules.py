"""The OGB and QM9 benchmarks. Each gives a row for every data set and arm."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from graphsym.benchmarks.arm_runs import PairedScores, Runner
from graphsym.benchmarks.controls import ARMS, MAIN_ARMS, OURS
from graphsym.benchmarks.schnet import SchNetPeer
from graphsym.benchmarks.study import Result, Study
from graphsym.datasets.ogb import OGBMolecules
from graphsym.datasets.problem import PropertyProblem
from graphsym.datasets.qm9 import QM9, TARGETS
from graphsym.errors import check_choice
from graphsym.training.metrics import score
from graphsym.training.recipe import Recipe, default_recipe

Scorer = Callable[[Tensor, Tensor], float]

OGB_SETS = ("molesol", "molfreesolv", "molbace", "molbbbp", "mollipo", "molhiv")
ENSEMBLE = "default ensemble"
_CHEAP_SIZE = 2000
_INTENSIVE = ("homo", "lumo", "gap")
_SMALL_SCHNET = {"width": 64, "depth": 3, "gaussians": 25, "cutoff": 5.0}


def run_ogb(
    study: Study,
    sets: Sequence[str],
    arms: Sequence[str] | None,
    seeds: int,
    epochs: int | None,
    root: Path | None,
) -> list[Result]:
    rows = []
    for dataset in [OGBMolecules(name, root) for name in sets]:  # find a missing one before any training
        problem, recipe = dataset.problem, default_recipe(dataset.problem, epochs)
        runner = Runner(study, dataset.name, problem)
        runs = runner.run_all(arms or _affordable_arms(problem), recipe, seeds)
        runs[ENSEMBLE] = [runner.run_ensemble(OURS, recipe, seed) for seed in range(seeds)]
        rows += _rows(runner, runs, dataset.evaluate)
    return rows


def run_qm9_curve(
    study: Study,
    problems: Mapping[str, PropertyProblem],
    sizes: Sequence[int],
    arms: Sequence[str] | None,
    seeds: int,
    epochs: int | None,
) -> list[Result]:
    rows = []
    for target, whole in problems.items():
        for size in sizes:
            problem = whole.limited_to(train=size, valid=max(size // 10, 250))
            runner = Runner(
                study, f"{_with_unit(target)}, {len(problem.split['train']):,} molecules", problem
            )
            runs = runner.run_all(arms or _affordable_arms(problem), default_recipe(problem, epochs), seeds)
            rows += _rows(runner, runs, partial(score, problem.metric))
    return rows


def run_qm9_race(study: Study, problems: Mapping[str, PropertyProblem], minutes: float) -> list[Result]:
    """The default network and SchNet on the whole split, for the same time, with one seed.

    All have the same loss, element terms and shape of schedule.
    """
    rows = []
    for target, problem in problems.items():
        ours = default_recipe(problem)
        ours = replace(ours, schedule=replace(ours.schedule, epochs=1, seconds=60 * minutes))
        adam = replace(ours.schedule, optimiser="adamw", learning_rate=1e-3)
        readout = {"readout": "mean" if target in _INTENSIVE else "add"}
        peers = {
            "SchNet": Recipe(readout, adam, 32),
            "small SchNet": Recipe(readout | _SMALL_SCHNET, replace(adam, learning_rate=2e-3), 32),
            "small SchNet, our optimiser": replace(ours, network=readout | _SMALL_SCHNET),
        }
        runner = Runner(study, f"{_with_unit(target)}, {minutes:g} minutes", problem)
        runs = {OURS: [runner.run(OURS, ours, 0)]}
        runs |= {name: [runner.run(name, recipe, 0, SchNetPeer)] for name, recipe in peers.items()}
        rows += _rows(runner, runs, partial(score, problem.metric))
    return rows


def qm9_problems(targets: Sequence[str], root: Path | None) -> dict[str, PropertyProblem]:
    for target in targets:
        check_choice("the target", target, TARGETS)
    dataset = QM9(root)
    return {target: dataset.problem_for(target) for target in targets}


def _with_unit(target: str) -> str:
    return f"{target} ({TARGETS[target][1]})"


def _affordable_arms(problem: PropertyProblem) -> Sequence[str]:
    return list(ARMS) if len(problem.split["train"]) <= _CHEAP_SIZE else MAIN_ARMS


def _rows(runner: Runner, runs: Mapping[str, Sequence[Result]], scorer: Scorer) -> list[Result]:
    """`gain` is that of the default network over the row's arm. It needs two seeds."""
    problem, gains = runner.problem, {}
    if len(runs[OURS]) > 1:
        controls = [arm for arm in runs if arm in ARMS and arm != OURS]
        paired = PairedScores(problem, runs).gains((OURS, arm) for arm in controls)
        gains = {arm: asdict(gain) for arm, gain in zip(controls, paired, strict=True)}
    rows = []
    for arm, own in runs.items():
        scores = {
            split: [
                scorer(problem.labels[problem.split[split]], torch.tensor(run[split]).double()) for run in own
            ]
            for split in ("valid", "test")
        }
        about = {"data": runner.name, "metric": problem.metric, "train_size": len(problem.split["train"])}
        about |= {key: own[0][key] for key in ("recipe", "parameters", "threads")}
        cost = {"seconds": fmean(run["seconds"] for run in own), "steps": own[0]["history"]["steps"]}
        rows.append(
            about
            | {"arm": arm, "seeds": [run["seed"] for run in own], "gain": gains.get(arm)}
            | scores
            | cost
        )
    return rows
