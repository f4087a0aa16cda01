"""Every arm on every function, with the learning rate chosen on validation points."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor

from graphsym.benchmarks.pair_inputs import PAIR_INPUTS
from graphsym.benchmarks.study import Result, Study
from graphsym.benchmarks.two_body.functions import FUNCTIONS, PairFunction
from graphsym.benchmarks.two_body.training import STEPS_PER_CHECK, StackedRegression, rmse
from graphsym.pairs.features import PairFeatures
from graphsym.terminal import progress_bar
from graphsym.training.loop import Schedule, fit
from graphsym.training.property import count_parameters

CONTROL, OURS = "sum-product", "ours"
TARGET_RMSE = 0.05
LEARNING_RATES = (0.003, 0.01, 0.03, 0.1, 0.3)
_HELD_OUT = {"valid": 256, "test": 2048}

_sigmoid = partial(PairFeatures, squash="sigmoid")
ARMS: dict[str, Callable[[], Any]] = {
    **PAIR_INPUTS,
    OURS: PairFeatures,
    "degree 6": partial(PairFeatures, 6),
    "sigmoid": _sigmoid,
    "sigmoid, degree 6": partial(_sigmoid, 6),
    **{
        f"sigmoid, {measure}, kappa {kappa}": partial(_sigmoid, measure=measure, kappa=kappa)
        for measure, kappa in product(("weighted", "triangle"), (-0.5, 0.5, 2))
    },
}


def run_two_body(study: Study, sizes: Sequence[int], seeds: int, steps: int) -> list[Result]:
    """A result for each size, arm, function and seed. Errors are in standard deviations of the function."""
    results = []
    with progress_bar("two-body", len(sizes) * len(ARMS)) as advance:
        for size, arm in product(sizes, ARMS):
            settings = {"size": size, "arm": arm, "seeds": seeds, "steps": steps}
            tried = [
                study.run(settings | {"rate": rate}, partial(_run, arm, size, seeds, steps, rate))["networks"]
                for rate in LEARNING_RATES
            ]
            results += [min(same, key=lambda run: run["valid"]) for same in zip(*tried, strict=True)]
            advance()
    return results


def _run(arm: str, size: int, seeds: int, steps: int, rate: float) -> Result:
    cases = list(product(FUNCTIONS, range(seeds)))
    problems = [_problem(ARMS[arm](), FUNCTIONS[name], size, seed) for name, seed in cases]
    inputs, labels = (
        {split: torch.stack([own[split] for own in side]) for split in side[0]}
        for side in zip(*problems, strict=True)
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        task = StackedRegression(inputs, labels)
    fit(task, Schedule(max(1, steps // STEPS_PER_CHECK), rate, weight_decay=0, max_gradient_norm=None))
    curves, predicted = torch.stack(task.curves, dim=1), task.best(inputs["test"])
    variances = inputs["test"].var(1)[:, arm == "as-proposed" :]  # less its constant channel
    measured = {
        "valid": curves.amin(1),
        "test": rmse(predicted, labels["test"]),
        "least_variance": variances.amin(1),
        "most_variance": variances.amax(1),
        "swap_difference": (predicted - task.best(inputs["swapped"])).abs().amax(1),
    }
    shared = {"size": size, "arm": arm, "rate": rate, "parameters": count_parameters(task.best) // len(cases)}
    networks = [
        shared
        | {"function": name, "seed": seed, "steps_to_target": _steps_to_target(curves[index])}
        | {key: values[index].item() for key, values in measured.items()}
        for index, (name, seed) in enumerate(cases)
    ]
    return {"networks": networks}


def _problem(
    features: Any, function: PairFunction, size: int, seed: int
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The inputs and labels of each split, with everything fitted on the training points."""
    generator = torch.Generator().manual_seed(seed)
    samples = {
        split: function.sample(count, generator) for split, count in (_HELD_OUT | {"train": size}).items()
    }
    train_ends, train_values = samples["train"]
    ends = {split: (x - train_ends.mean()) / train_ends.std() for split, (x, _) in samples.items()}
    ends["swapped"] = ends["test"].flip(0)
    features.fit(*ends["train"])
    labels = {split: (y - train_values.mean()) / train_values.std() for split, (_, y) in samples.items()}
    return {split: features(*x) for split, x in ends.items()}, labels


def _steps_to_target(curve: Tensor) -> int | None:
    reached = (curve < TARGET_RMSE).nonzero()
    return (int(reached[0]) + 1) * STEPS_PER_CHECK if len(reached) else None
