"""Compiling CPU kernels.

They release the GIL and never use Numba's own thread pools, which would kill a forked DataLoader worker once
the parent had used them.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import numba

T = TypeVar("T")

_SHARED_SOURCES = ("kernels.py", "threads.py", "pairs/basis.py", "pairs/squash.py", "pairs/cpu/*.py")


@cache
def _shared_version() -> str:
    """A digest of the files whose code or constants are compiled into other files' kernels."""
    files = sorted(file for pattern in _SHARED_SOURCES for file in Path(__file__).parent.glob(pattern))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def kernel(function: Callable[..., T], **options: object) -> Callable[..., T]:
    # Numba files a kernel under this name, and itself notices changes to the kernel's own file alone.
    function.__qualname__ += "_" + _shared_version()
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
