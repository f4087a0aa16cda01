"""The training loop that every task shares."""

import copy
import itertools
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from graphsym.errors import InputError, check_choice, check_integer
from graphsym.terminal import progress_bar
from graphsym.training import ranks
from graphsym.training.checkpoint import State, read_checkpoint, write_checkpoint
from graphsym.training.optimiser import AdamW, Soap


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
    """A linear warm-up, then cosine decay to zero. Only matrices have weight decay.

    With `seconds`, training in one process lasts that long, and an epoch is an equal share of the time.
    """

    epochs: int
    learning_rate: float = 3e-3
    weight_decay: float = 0.01
    warmup: float = 0.1
    max_gradient_norm: float | None = 1.0
    optimiser: str = "adamw"
    seconds: float | None = None

    def __post_init__(self) -> None:
        check_integer("epochs", self.epochs, 1)
        check_choice("optimiser", self.optimiser, ("adamw", "soap"))
        if self.seconds is not None and not 0 < self.seconds < math.inf:
            raise InputError(f"the time for training must be positive, not {self.seconds} seconds")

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
    steps: int = 0

    @property
    def best_epoch(self) -> int:
        """Counted from 0. Of equal scores the latest wins."""
        return min(reversed(range(len(self.validation))), key=self.validation.__getitem__)


def fit(
    task: Task,
    schedule: Schedule,
    label: str | None = None,
    checkpoint: Path | None = None,
    on_step: Callable[[float], None] | None = None,
) -> History:
    """Train `task`, and leave it in eval mode with the weights of its best validation epoch.

    A `label` names the progress bar; without one nothing is shown. A `checkpoint` file is written after every
    epoch, and if it exists training goes on from it. In a process group, the ranks average their gradients.
    `on_step` is told the fraction of training that is done.
    """
    parameters = [parameter for parameter in task.parameters() if parameter.requires_grad]
    limits = schedule.weight_decay, schedule.max_gradient_norm
    optimiser = Soap(task, *limits) if schedule.optimiser == "soap" else AdamW(parameters, *limits)
    history, best_state = History(), State()
    if checkpoint is not None and checkpoint.exists():
        history, best_state = _restore(checkpoint, task, optimiser)
    task.zero_grad()
    shared = DistributedDataParallel(task, broadcast_buffers=False) if ranks.is_shared() else task
    with progress_bar(label if ranks.rank() == 0 else None, 1) as advance:
        for epoch in range(len(history.validation), schedule.epochs):
            started = time.perf_counter()
            task.train()
            total_loss, steps = parameters[0].new_zeros(()), 0
            for batch, fraction in _batches(task, schedule, epoch):
                progress = (epoch + fraction) / schedule.epochs
                loss = shared(batch, progress)
                loss.backward()
                optimiser.step(schedule.rate_at(progress))
                total_loss += loss.detach()
                steps += 1
                advance(0, completed=progress)
                if on_step is not None:
                    on_step(progress)
            if not ranks.summed(total_loss).isfinite():
                raise InputError(f"training diverged in epoch {epoch + 1}; lower the learning rate")
            task.eval()
            with torch.no_grad():
                history.validation.append(task.validate())
            history.train_loss.append(total_loss.item() / steps / ranks.count())
            history.steps += steps
            history.seconds += time.perf_counter() - started
            if history.best_epoch == epoch:
                best_state = copy.deepcopy(task.state_dict())
            if checkpoint is not None and ranks.rank() == 0:
                states = {"task": task.state_dict(), "best": best_state, "optimiser": optimiser.state}
                write_checkpoint(
                    checkpoint, states | {"random": {"cpu": torch.get_rng_state()}}, asdict(history)
                )
            advance(0, note=f"validation {history.validation[-1]:.4g}")
    task.load_state_dict(best_state)
    task.eval()
    return history


def _batches(task: Task, schedule: Schedule, epoch: int) -> Iterator[tuple[Any, float]]:
    """An epoch's batches, each with the fraction of the epoch that is done."""
    if schedule.seconds is None:
        for step, batch in enumerate(task.batches(epoch)):
            yield batch, (step + 0.5) / task.steps_per_epoch
        return
    started, fraction = time.perf_counter(), 0.0
    for batch in itertools.chain.from_iterable(map(task.batches, itertools.count(epoch, schedule.epochs))):
        yield batch, fraction
        fraction = (time.perf_counter() - started) * schedule.epochs / schedule.seconds
        if fraction >= 1:
            return


def _restore(checkpoint: Path, task: Task, optimiser: AdamW | Soap) -> tuple[History, State]:
    states, history = read_checkpoint(checkpoint)
    task.load_state_dict(states["task"])
    for name, tensor in optimiser.state.items():
        tensor.copy_(states["optimiser"][name])
    torch.set_rng_state(states["random"]["cpu"])
    return History(**history), states["best"]
