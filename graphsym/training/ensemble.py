"""Training the members of an ensemble side by side: one small network cannot keep several cores busy."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import torch

from graphsym.datasets.problem import PropertyProblem
from graphsym.terminal import progress_bar
from graphsym.training import ranks
from graphsym.training.loop import History, fit
from graphsym.training.property import new_task
from graphsym.training.property_model import PropertyModel
from graphsym.training.recipe import Recipe


def member_seed(seed: int, member: int) -> int:
    """Far apart, so that the ensembles of nearby seeds share no member."""
    return (seed + member * 1_000_003) % 2**32


def train_ensemble(
    problem: PropertyProblem, recipe: Recipe, seed: int, checkpoint_of: Callable[[int], Path]
) -> tuple[list[PropertyModel], list[History]]:
    tasks = [new_task(problem, recipe, member_seed(seed, member)) for member in range(recipe.ensemble)]
    done, stop = [0.0] * len(tasks), threading.Event()
    with progress_bar("Training" if ranks.rank() == 0 else None, len(tasks)) as advance:

        def on_step(member: int, progress: float) -> None:
            if stop.is_set():
                raise CancelledError
            done[member] = progress
            advance(0, completed=sum(done))

        jobs = [
            partial(
                fit, task, recipe.schedule, checkpoint=checkpoint_of(member), on_step=partial(on_step, member)
            )
            for member, task in enumerate(tasks)
        ]
        in_turn = (
            ranks.is_shared() or torch.cuda.is_available() or min(len(jobs), torch.get_num_threads()) == 1
        )
        histories = [job() for job in jobs] if in_turn else _side_by_side(jobs, stop)
    return [task.model for task in tasks], histories


def _side_by_side(jobs: Sequence[Callable[[], History]], stop: threading.Event) -> list[History]:
    """Torch releases the GIL in its operations. `stop` is set on an error or an interrupt."""
    cores = torch.get_num_threads()
    workers = min(len(jobs), cores + 1)  # the spare one fills the others' waits for the GIL
    pool = ThreadPoolExecutor(
        workers, initializer=torch.set_num_threads, initargs=(max(1, cores // workers),)
    )
    try:
        futures = [pool.submit(job) for job in jobs]
        for finished in wait(futures, return_when=FIRST_EXCEPTION).done:
            finished.result()
        return [future.result() for future in futures]
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
