"""Timing several ways of doing one job against each other."""

import gc
import statistics
import threading
import time
import timeit
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

Job = Callable[[], object]

_SHORTEST_TURN = 0.05


@dataclass(frozen=True)
class Settings:
    quick: bool
    data: Path | None
    chemprop: Path | None


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


@dataclass(frozen=True)
class Row:
    """`must` is the least ratio that counts as a pass. `floor` is the time of the unavoidable part alone."""

    work: str
    size: str
    ours: Cost | None
    peer_name: str = ""
    peer: Cost | None = None
    must: float | None = None
    floor: float | None = None
    note: str = ""

    @property
    def ratio(self) -> float | None:
        return self.peer.seconds / self.ours.seconds if self.peer and self.ours else None


def race(jobs: Mapping[str, Job], rounds: int = 5) -> dict[str, Cost]:
    """The median time of each job over `rounds` turns each, after a call to warm up and one to weigh."""
    first_calls = {}
    for name, job in jobs.items():
        job()
        first_calls[name] = once(job)
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            calls, started = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - started) < _SHORTEST_TURN or not calls:
                job()
                calls += 1
            times[name].append(elapsed / calls)
    return {name: Cost(statistics.median(times[name]), first_calls[name].megabytes) for name in jobs}


def product_seconds(operations: int) -> float:
    """What so many floating-point operations would take at the best rate of a large matrix product."""
    square = torch.randn(1024, 1024)
    return (
        min(timeit.repeat(lambda: square @ square, number=1, repeat=30)) * operations / (2 * len(square) ** 3)
    )


def once(job: Job, sample_every: float = 0.002) -> Cost:
    """One call, and the most resident memory that it and its child processes added, by sampling."""
    gc.collect()
    with _resident_memory(sample_every) as samples:
        started = time.perf_counter()
        result = job()
        seconds = time.perf_counter() - started
    del result
    return Cost(seconds, (max(samples) - samples[0]) / 2**20)


@contextmanager
def _resident_memory(interval: float) -> Iterator[list[int]]:
    process, finished = psutil.Process(), threading.Event()

    def read() -> int:
        total = 0
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):  # it has just ended
                total += member.memory_info().rss
        return total

    def watch() -> None:
        while not finished.wait(interval):
            samples.append(read())

    samples = [read()]
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        finished.set()
        watcher.join()
        samples.append(read())
