"""Training the molecular network to predict properties."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from graphsym.datasets.packed import PackedMolecules
from graphsym.datasets.problem import PropertyProblem
from graphsym.models.molecule_batch import MoleculeBatch
from graphsym.models.pair_gnn import PairGNN
from graphsym.pairs.fitted import FittedModule
from graphsym.pairs.squash import location_and_scale
from graphsym.training import ranks
from graphsym.training.loop import History, Task, fit
from graphsym.training.metrics import HIGHER_IS_BETTER, score
from graphsym.training.recipe import Recipe


class PropertyModel(FittedModule):
    """A `PairGNN` whose outputs are standardised labels, or for classification logits."""

    label_moments: Tensor

    def __init__(self, targets: int, is_classification: bool, **network: Any) -> None:
        super().__init__()
        self.is_classification = is_classification
        self.network = PairGNN(targets, **network)
        self.register_buffer(
            "label_moments", torch.tensor([[0.0], [1.0]], dtype=torch.float64).repeat(1, targets)
        )

    @property
    def device(self) -> torch.device:
        return self.label_moments.device

    def fit_to(self, problem: PropertyProblem) -> None:
        """Fit everything but the weights, on the training molecules only."""
        train = problem.split["train"]
        self.network.fit(problem.molecules.batches(train, 1024))
        if not self.is_classification:
            columns = problem.labels[train].double().numpy().T
            moments = np.hstack([location_and_scale(column[~np.isnan(column)]) for column in columns])
            self.label_moments.copy_(torch.from_numpy(moments))

    @torch.no_grad()
    def outputs(self, molecules: PackedMolecules, chosen: Tensor) -> Tensor:
        return torch.cat([self.network(self.network.prepare(batch)) for batch in molecules.batches(chosen)])

    def shared_outputs(self, molecules: PackedMolecules, chosen: Tensor) -> Tensor:
        """The same on every rank, each of which computes its own share of the rows."""
        outputs = torch.zeros(len(chosen), self.label_moments.shape[1], device=self.device)
        if len(chosen[ranks.share()]):
            outputs[ranks.share()] = self.outputs(molecules, chosen[ranks.share()])
        return ranks.summed(outputs)

    def predict(self, molecules: PackedMolecules, chosen: Tensor) -> Tensor:
        """Float64 `[chosen, targets]` on the CPU: values in the labels' units, or probabilities."""
        return self.to_predictions(self.outputs(molecules, chosen))

    def to_predictions(self, outputs: Tensor) -> Tensor:
        (mean, deviation), outputs = self.label_moments.cpu(), outputs.cpu().double()
        return outputs.sigmoid() if self.is_classification else outputs * deviation + mean

    def to_outputs(self, labels: Tensor) -> Tensor:
        mean, deviation = self.label_moments.cpu()
        return ((labels - mean) / deviation).float()


class PropertyTask(Task):
    def __init__(self, model: PropertyModel, problem: PropertyProblem, batch_size: int, seed: int) -> None:
        super().__init__()
        self.model, self.problem, self.seed = model, problem, seed
        self.batch_size = batch_size
        self.targets = model.to_outputs(problem.labels)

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
        network = self.model.network
        return weight * self._total_loss(network(molecules), targets) + network.penalty(progress)

    def validate(self) -> float:
        valid, metric = self.problem.split["valid"], self.problem.metric
        outputs, targets = self.model.shared_outputs(self.problem.molecules, valid).cpu(), self.targets[valid]
        if not self.problem.is_classification and targets.shape[1] > 1:
            return score(
                metric, targets, outputs
            )  # standardised, or the target with the largest unit decides
        value = score(metric, self.problem.labels[valid], self.model.to_predictions(outputs))
        if math.isnan(value):  # only one class to rank
            return self._total_loss(outputs, targets).item() / max(1, _count_known(targets))
        return 1 - value if metric in HIGHER_IS_BETTER else value

    def _total_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        losses = _LOSSES[self.problem.metric](outputs, targets.nan_to_num(), reduction="none")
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


def train_property_model(
    problem: PropertyProblem,
    recipe: Recipe,
    seed: int = 0,
    label: str | None = None,
    checkpoint: Path | None = None,
) -> tuple[PropertyModel, History]:
    """Train on the GPU if there is one, and keep the epoch with the best validation score."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = PropertyModel(problem.labels.shape[1], problem.is_classification, **recipe.network)
        model.fit_to(problem)
        model.to("cuda" if torch.cuda.is_available() else "cpu")
        task = PropertyTask(model, problem, recipe.batch_size, seed)
        return model, fit(task, recipe.schedule, label, checkpoint)


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())
