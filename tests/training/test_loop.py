import itertools

import pytest
import torch

from graphsym import InputError
from graphsym.training import loop
from graphsym.training.loop import Schedule, Task, fit


class Recorder(Task):
    steps_per_epoch = 3

    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

    def batches(self, epoch):
        return [(epoch, step) for step in range(3)]

    def forward(self, batch, progress):
        self.seen.append((batch, progress))
        return self.weight.square().sum()

    def validate(self):
        return self.weight.abs().item()


def test_a_timed_schedule_follows_the_clock_and_repeats_no_batch(monkeypatch):
    task = Recorder()
    monkeypatch.setattr(loop.time, "perf_counter", lambda: float(len(task.seen)))  # a second a step
    history = fit(task, Schedule(2, seconds=20))
    batches, progress = zip(*task.seen, strict=True)
    assert (history.steps, history.seconds, len(history.validation)) == (20, 20, 2)
    assert len(set(batches)) == 20
    assert progress == pytest.approx([step / 20 for step in range(20)])


def test_the_rate_rises_then_falls_to_zero():
    rates = [Schedule(1, 2.0, warmup=0.1).rate_at(step / 100) for step in range(101)]
    assert (rates[0], rates[10], rates[55], rates[100]) == pytest.approx((0, 2, 1, 0))
    assert all(a > b for a, b in itertools.pairwise(rates[10:]))


@pytest.mark.parametrize("options", [{"seconds": 0}, {"seconds": float("nan")}, {"optimiser": "sgd"}])
def test_a_bad_schedule_is_refused(options):
    with pytest.raises(InputError, match=r"positive|'sgd'"):
        Schedule(1, **options)
