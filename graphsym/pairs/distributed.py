"""One fit over pairs that are sharded across the ranks of a process group."""

from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from graphsym.errors import InputError
from graphsym.pairs.pilot import EMPTY_PILOT, draw_counted, draw_pilot

T = TypeVar("T")


def estimate_together(
    estimate: Callable[[Tensor], T],
    chunks: Iterable[tuple[Tensor, Tensor]],
    size: int,
    seed: int,
    options: object,
    group: "dist.ProcessGroup",
) -> T:
    """`estimate` of one pilot of at most `size` pairs, to which each shard gives its share.

    Every rank gets the same bits, or the same error. `options` must be equal on all of them.
    """
    rank = dist.get_rank(group)
    if rank < 0:
        raise InputError("this rank is not a member of the group that it was asked to fit with")
    pilot = torch.empty(2, 0, 0)

    def draw() -> tuple[int, int, object]:
        nonlocal pilot
        pilot, count = draw_counted(chunks, size, seed + rank)
        return count, pilot.shape[2], (size, options)

    counts, columns, all_options = zip(*_gather(draw, group), strict=True)
    if any(other != all_options[0] for other in all_options):
        raise InputError("the ranks' pair features have different options")
    if not any(counts):
        raise InputError(EMPTY_PILOT)
    if len(set(columns) - {0}) > 1:
        raise InputError(f"the ranks' pilots have different numbers of columns: {list(columns)}")

    total = sum(counts)
    bounds = [seen * min(size, total) // total for seen in accumulate(counts, initial=0)]
    share = bounds[rank + 1] - bounds[rank]
    # Another seed keeps this draw independent of the first.
    part = draw_pilot([(pilot[0], pilot[1])], share, seed + rank + len(counts)) if share else None
    parts = [other for other in _gather(lambda: part, group) if other is not None]
    # One rank computes, because ranks on other hardware or thread counts would round differently.
    return _gather(lambda: estimate(torch.cat(parts, dim=1)) if rank == 0 else None, group)[0]


def _gather(compute: Callable[[], Any], group: "dist.ProcessGroup") -> list[Any]:
    """Every rank's result. Bad input on one rank is raised on all, so that none is left waiting."""
    try:
        result = compute()
    except InputError as error:
        result = error
    results: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(results, result, group)
    for rank, other in enumerate(results):
        if isinstance(other, InputError):
            raise InputError(f"on rank {rank}: {other}")
    return results
