"""The processes of a `torchrun` launch. Without one, there is a single rank and these do nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch import distributed as dist


def is_shared() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank() -> int:
    return dist.get_rank() if is_shared() else 0


def count() -> int:
    return dist.get_world_size() if is_shared() else 1


def share() -> slice:
    """This rank's rows of any sequence."""
    return slice(rank(), None, count())


def summed(values: Tensor) -> Tensor:
    """Add up every rank's `values`, in place."""
    if is_shared():
        dist.all_reduce(values)
    return values


def wait_for_all() -> None:
    if is_shared():
        dist.barrier()


@contextmanager
def joined() -> Iterator[None]:
    """Join the other processes for the length of the block, if `torchrun` started any."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or is_shared():
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    has_a_gpu_each = torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    dist.init_process_group("nccl" if has_a_gpu_each and dist.is_nccl_available() else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()
