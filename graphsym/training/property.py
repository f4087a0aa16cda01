"""Training the molecular network to predict properties."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from graphsym.datasets.problem import PropertyProblem
from graphsym.models.molecule_batch import MoleculeBatch
from graphsym.models.pair_gnn import PairGNN
from graphsym.tensors import best_device
from graphsym.training import ranks
from graphsym.training.loop import History, Task, fit
from graphsym.training.metrics import HIGHER_IS_BETTER, score
from graphsym.training.property_model import NetworkClass, PropertyModel
from graphsym.training.recipe import Recipe


class PropertyTask(Task):
    def __init__(self, model: PropertyModel, problem: PropertyProblem, batch_size: int, seed: int) -> None:
        super().__init__()
        self.model, self.problem, self.seed = model, problem, seed
        self.batch_size = batch_size
        self.targets = problem.labels.double()

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.problem.split["train"]) / self.batch_size)

    def batches(self, epoch: int) -> Iterator[tuple[MoleculeBatch, Tensor, float]]:
        """This rank's share of each batch, its targets, and the weight of each label in the loss."""
        train, device = self.problem.split["train"], self.model.device
        order = train[np.random.default_rng([self.seed, epoch]).permutation(len(train))]
        # Even sizes, so that no step rests on a leftover molecule or two.
        for whole in order.tensor_split(self.steps_per_epoch):
            # The ranks' gradients are averaged, and must come to those of one process.
            weight = ranks.count() / max(1, _count_known(self.targets[whole]))
            chosen = whole[ranks.share()]
            if not len(chosen):  # every rank must take every step
                chosen, weight = whole[:1], 0.0
            targets = self.targets[chosen].to(device, non_blocking=True)
            yield self.model.network.prepare(self.problem.molecules.batch(chosen)), targets, weight

    def forward(self, batch: tuple[MoleculeBatch, Tensor, float], progress: float) -> Tensor:
        molecules, targets, weight = batch
        loss = weight * self._total_loss(self.model(molecules), targets)
        return loss.float() + self.model.network.penalty(progress)

    def validate(self) -> float:
        valid, metric = self.problem.split["valid"], self.problem.metric
        outputs = self.model.shared_outputs(self.problem.molecules, valid)
        targets = self.targets[valid].to(outputs.device)
        # Several targets are standardised, or the one with the largest unit would decide.
        unit = self.model.label_moments[1] if targets.shape[1] > 1 else 1
        value = score(metric, targets / unit, outputs / unit)
        if math.isnan(value):  # only one class to rank
            return self._total_loss(outputs, targets).item() / max(1, _count_known(targets))
        return 1 - value if metric in HIGHER_IS_BETTER else value

    def _total_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        unit = self.model.label_moments[1]
        losses = _LOSSES[self.problem.metric](outputs / unit, targets.nan_to_num() / unit, reduction="none")
        return (losses * ~targets.isnan()).sum()


def validation_label(problem: PropertyProblem) -> str:
    """What `PropertyTask.validate` measures."""
    labels, name = problem.labels[problem.split["valid"]], problem.metric.upper().replace("_", "-")
    if not problem.is_classification:
        return f"validation {name}{', standardised' if labels.shape[1] > 1 else ''}"
    return (
        "validation loss" if math.isnan(score(problem.metric, labels, labels)) else f"1 - validation {name}"
    )


def _count_known(targets: Tensor) -> int:
    return targets.numel() - int(targets.isnan().sum())


_LOSSES: dict[str, Any] = {
    "rmse": F.mse_loss,
    "mae": F.l1_loss,
    "roc_auc": F.binary_cross_entropy_with_logits,
    "ap": F.binary_cross_entropy_with_logits,
}


def new_task(
    problem: PropertyProblem, recipe: Recipe, seed: int, network_class: NetworkClass = PairGNN
) -> PropertyTask:
    """An untrained model, on the GPU if there is one."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = PropertyModel(
            problem.labels.shape[1], problem.is_classification, network_class, **recipe.network
        )
    model.fit_to(problem)
    return PropertyTask(model.to(best_device()), problem, recipe.batch_size, seed)


def train_property_model(
    problem: PropertyProblem,
    recipe: Recipe,
    seed: int = 0,
    label: str | None = None,
    network_class: NetworkClass = PairGNN,
) -> tuple[PropertyModel, History]:
    """One network, at the epoch with the best validation score."""
    task = new_task(problem, recipe, seed, network_class)
    return task.model, fit(task, recipe.schedule, label)


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())
