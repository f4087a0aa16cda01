"""The training loop that every task shares."""

import copy
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from graphsym.errors import InputError, check_integer
from graphsym.terminal import progress_bar


class Task(nn.Module, ABC):
    """A model with its data and its loss. Everything that training changes is in its `state_dict`."""

    @property
    @abstractmethod
    def steps_per_epoch(self) -> int: ...

    @abstractmethod
    def batches(self, epoch: int) -> Iterable[Any]:
        """The `steps_per_epoch` training batches of an epoch, the same on every call."""

    @abstractmethod
    def forward(self, batch: Any, progress: float) -> Tensor:
        """The loss, penalties included. `progress` runs from 0 to 1 over the whole of training."""

    @abstractmethod
    def validate(self) -> float:
        """The validation score, lower being better. Called in eval mode, without gradients."""


@dataclass(frozen=True)
class Schedule:
    """AdamW with a linear warm-up, then cosine decay to zero. Only matrices have weight decay."""

    epochs: int
    learning_rate: float = 3e-3
    weight_decay: float = 0.01
    warmup: float = 0.1
    max_gradient_norm: float = 1.0

    def __post_init__(self) -> None:
        check_integer("epochs", self.epochs, 1)

    def rate_at(self, progress: float) -> float:
        if progress < self.warmup:
            return self.learning_rate * progress / self.warmup
        return self.learning_rate * (1 + math.cos(math.pi * (progress - self.warmup) / (1 - self.warmup))) / 2


@dataclass
class History:
    """The mean training loss and the validation score of each epoch."""

    train_loss: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def best_epoch(self) -> int:
        """Counted from 0. Of equal scores the latest wins."""
        return min(reversed(range(len(self.validation))), key=self.validation.__getitem__)


def fit(task: Task, schedule: Schedule, label: str | None = None) -> History:
    """Train `task`, and leave it in eval mode with the weights of its best validation epoch.

    A `label` names the progress bar; without one nothing is shown.
    """
    parameters = [parameter for parameter in task.parameters() if parameter.requires_grad]
    optimiser = _adamw(parameters, schedule)
    steps = schedule.epochs * task.steps_per_epoch
    history = History()
    with progress_bar(label, steps) as advance:
        for epoch in range(schedule.epochs):
            started = time.perf_counter()
            task.train()
            total_loss = parameters[0].new_zeros(())
            for step, batch in enumerate(task.batches(epoch), start=epoch * task.steps_per_epoch):
                progress = (step + 0.5) / steps
                for group in optimiser.param_groups:
                    group["lr"] = schedule.rate_at(progress)
                optimiser.zero_grad()
                loss = task(batch, progress)
                loss.backward()
                nn.utils.clip_grad_norm_(parameters, schedule.max_gradient_norm, foreach=True)
                optimiser.step()
                total_loss += loss.detach()
                advance()
            if not total_loss.isfinite():
                raise InputError(f"training diverged in epoch {epoch + 1}; lower the learning rate")
            task.eval()
            with torch.no_grad():
                history.validation.append(task.validate())
            history.train_loss.append(total_loss.item() / task.steps_per_epoch)
            history.seconds += time.perf_counter() - started
            if history.best_epoch == epoch:
                best_state = copy.deepcopy(task.state_dict())
            advance(0, note=f"validation {history.validation[-1]:.4g}")
    task.load_state_dict(best_state)
    return history


def _adamw(parameters: list[nn.Parameter], schedule: Schedule) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": schedule.weight_decay},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    # The fused optimiser reached the CPU in torch 2.4.
    return torch.optim.AdamW(groups, fused=torch.__version__ >= "2.4")
