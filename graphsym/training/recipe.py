"""The default way to train a property model. It depends on a problem's size and kind, never its name."""

from dataclasses import dataclass, replace
from typing import Any

from graphsym.datasets.problem import PropertyProblem
from graphsym.training.loop import Schedule


@dataclass(frozen=True)
class Recipe:
    """`network` holds the arguments of `PairGNN` that are not at their defaults."""

    network: dict[str, Any]
    schedule: Schedule
    batch_size: int

    def with_network(self, **options: Any) -> "Recipe":
        return replace(self, network=self.network | options)


def default_recipe(problem: PropertyProblem, epochs: int | None = None) -> Recipe:
    size = len(problem.split["train"])
    if problem.molecules.pos is not None:
        schedule = Schedule(epochs or _within(1_200_000 // size, 10, 100), learning_rate=3e-3)
        return Recipe({"cutoff": 5.0, "width": 64, "depth": 4}, schedule, batch_size=32)
    schedule = Schedule(epochs or _within(600_000 // size, 15, 50), learning_rate=3e-3)
    return Recipe({}, schedule, batch_size=_within(size // 100, 32, 128))


def _within(value: int, low: int, high: int) -> int:
    return max(low, min(value, high))
