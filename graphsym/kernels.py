"""Compiling CPU kernels.

They release the GIL and never use Numba's own thread pools, which would kill a forked DataLoader worker once
the parent had used them.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import numba

T = TypeVar("T")


def kernel(function: Callable[..., T], **options: object) -> Callable[..., T]:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # no folder is writable, so compile in every process
        compiled.enable_caching()
    return compiled


def inner_kernel(function: Callable[..., T]) -> Callable[..., T]:
    """A kernel that allocates nothing, and so counts no references: threads would fight over the counts."""
    return kernel(function, _nrt=False)


def kernel_step(function: Callable[..., T]) -> Callable[..., T]:
    """A part of an inner loop. It is compiled into its callers, and Python cannot call it."""
    return numba.njit(
        error_model="numpy", _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
    )(function)
