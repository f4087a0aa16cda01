"""Compiling CPU kernels, and running them on several threads.

Kernels are serial and release the GIL; plain threads share out the work. Numba's own thread pools
would kill a forked DataLoader worker once the parent had used them.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numba
import torch
from numba.extending import intrinsic

T = TypeVar("T")

_SLICES_PER_THREAD = 8


def kernel(function: Callable[..., T], **options: object) -> Callable[..., T]:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # no folder is writable, so compile in every process
        compiled.enable_caching()
    return compiled


def inner_kernel(function: Callable[..., T]) -> Callable[..., T]:
    """A kernel that allocates nothing, and so counts no references: threads would fight over the counts."""
    return kernel(function, _nrt=False)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded alike in vector and scalar code, which `fastmath` does not promise."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        prototype = numba.core.cgutils.ir.FunctionType(kind, [kind] * 3)
        return builder.call(builder.module.declare_intrinsic("llvm.fmuladd", [kind], prototype), arguments)

    return c(c, c, c), generate


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="graphsym")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def run_in_slices(function: Callable[..., T], size: int, grain: int, *arguments: Any) -> list[T]:
    """Call `function(start, stop, *arguments)` over `range(size)`, in slices of at least `grain`.

    The results come in any order. Threads take slices as they become free, since one may start late.
    """
    threads = 1 if size < 2 * grain else min(torch.get_num_threads(), size // grain)
    if threads == 1:
        return [function(0, size, *arguments)]
    slices = min(threads * _SLICES_PER_THREAD, size // grain)
    remaining = iter(list(pairwise(size * i // slices for i in range(slices + 1))))

    def work() -> list[T]:
        return [function(*bounds, *arguments) for bounds in remaining]

    helpers = [_pool().submit(work) for _ in range(threads - 1)]
    return work() + [result for helper in helpers if not helper.cancel() for result in helper.result()]
