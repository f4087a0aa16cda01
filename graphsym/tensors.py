"""Checks and index arithmetic on tensors, for any device."""

from operator import attrgetter

import torch
from torch import Tensor
from torch.autograd import forward_ad

from graphsym.errors import InputError

OUT_OF_RANGE = "edge_index is out of range: it names a node that does not exist"
_is_on_cpu = attrgetter("is_cpu")


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def require(condition: Tensor, message: str) -> None:
    """Fail unless all of `condition` holds, without stalling a GPU or breaking a compiled graph."""
    if condition.device.type != "cpu" or torch.compiler.is_compiling():
        torch._assert_async(condition.all(), message)
        return
    while torch._C._functorch.is_functorch_wrapped_tensor(condition):  # under vmap, check the whole batch
        condition = torch._C._functorch.get_unwrapped(condition)
    if not condition.all():
        raise InputError(message)


def suits_kernel(*tensors: Tensor) -> bool:
    """Whether these are plain CPU memory, with no compiler, tracer or `torch.func` transform watching."""
    if torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active():
        return False
    if torch.jit.is_tracing() or forward_ad._current_level >= 0:
        return False
    return all(map(_is_on_cpu, tensors))


def gradient_needs_torch(upstream: Tensor) -> bool:
    """Whether a backward pass is itself differentiated, or batched, so that no kernel can stand in for it."""
    return torch.is_grad_enabled() or not torch._C._has_storage(upstream)


def check_edge_index(edge_index: Tensor) -> None:
    if not isinstance(edge_index, Tensor) or edge_index.layout != torch.strided:
        raise InputError("edge_index must be a dense tensor of shape [2, edges]")
    if edge_index.ndim != 2 or edge_index.shape[0] != 2:
        raise InputError(f"edge_index must have shape [2, edges], not {list(edge_index.shape)}")
    if edge_index.dtype not in (torch.int64, torch.int32):
        raise InputError(f"edge_index must hold int64 or int32 node numbers, not {edge_index.dtype}")


def require_in_range(index: Tensor, size: int | Tensor) -> None:
    if isinstance(size, int) and not torch.compiler.is_compiling() and index.numel():
        index = torch.stack(index.aminmax())  # one pass and no large temporaries
    require((index >= 0) & (index < size), OUT_OF_RANGE)


def offsets(counts: Tensor) -> Tensor:
    """Where each of several consecutive runs starts, followed by their total length."""
    return torch.cat([counts.new_zeros(1), counts.cumsum(0)])


def expand_ranges(starts: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """All of `range(start, start + count)` joined, and the range that each entry came from."""
    owner = torch.repeat_interleave(counts)
    shift = starts - counts.cumsum(0) + counts
    return torch.arange(len(owner), device=owner.device) + shift.index_select(0, owner), owner
