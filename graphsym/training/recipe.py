"""The default way to train a property model. It depends on a problem's size and kind, never its name."""

from dataclasses import dataclass, replace
from typing import Any

from graphsym.datasets.problem import PropertyProblem
from graphsym.training.loop import Schedule

_ENOUGH_FOR_RING_SIZES = 1000


@dataclass(frozen=True)
class Recipe:
    """`network` holds the arguments of `PairGNN` that are not at their defaults."""

    network: dict[str, Any]
    schedule: Schedule
    batch_size: int
    ensemble: int = 1

    def with_network(self, **options: Any) -> "Recipe":
        return replace(self, network=self.network | options)


def default_recipe(problem: PropertyProblem, epochs: int | None = None) -> Recipe:
    size = len(problem.split["train"])
    if problem.molecules.pos is not None:
        schedule = Schedule(epochs or _within(2_000_000 // size, 10, 60), 1e-2, warmup=0.05, optimiser="soap")
        network = {"cutoff": 5.0, "width": 64, "depth": 4, "edge_width": 16}
        return Recipe(network, schedule, batch_size=_within(size // 100, 32, 64))
    most_epochs = 20 if problem.is_classification else 40  # classes are soon overfitted
    epochs = epochs or _within(most_epochs * 5000 // size, most_epochs // 3, most_epochs)
    return Recipe(
        {"ring_sizes": size >= _ENOUGH_FOR_RING_SIZES},
        Schedule(epochs, 6e-3, weight_decay=0.1, optimiser="soap"),
        batch_size=_within(round(1.25 * size**0.5), 32, 256),
        ensemble=3,
    )


def _within(value: int, low: int, high: int) -> int:
    return max(low, min(value, high))
