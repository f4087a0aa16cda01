"""Running a kernel on torch's own OpenMP threads.

Those threads spin between torch's operations. So they start in microseconds, whereas the threads of any other
pool would first have to win a core from them.
"""

import ctypes
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Team = tuple[int, int]

_FORKED_WITHOUT_EXEC = 0x40
_FAILED = 1 << 30
_POINTER, _INT32 = cgutils.voidptr_t, cgutils.int32_t
_WORKER = ir.FunctionType(ir.VoidType(), [_POINTER])
_GOMP_PARALLEL = ir.FunctionType(ir.VoidType(), [_WORKER.as_pointer(), _POINTER, _INT32, _INT32])


def _find_launcher() -> int:
    """The address of `GOMP_parallel`, which LLVM's and Intel's runtimes also have except on Windows, or 0."""
    with suppress(OSError):  # only Linux says whether this process was forked before it imported graphsym
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        if flags & _FORKED_WITHOUT_EXEC:
            return 0
    launcher = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0)
    return ctypes.cast(launcher, ctypes.c_void_p).value or 0


def _forget_launcher() -> None:
    """A forked process would wait for ever for its parent's threads."""
    global _launcher
    _launcher = 0


_launcher = _find_launcher()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_launcher)


def team() -> Team:
    """The threads that a `sliced` kernel may use now."""
    return _launcher, torch.get_num_threads() if _launcher else 1


def sliced(function: Any) -> Callable[[Team, int, int, tuple[Any, ...]], int]:
    """Turn the kernel `function(start, stop, *arguments)`, which returns a status of 0 or more, into
    `function(team, size, grain, arguments)`, for other kernels to call.

    That covers `range(size)` in slices of at least `grain`, and returns the largest status. There is
    at most one slice for each thread: finer ones would move memory between the cores' caches.
    """

    @intrinsic
    def run(_: Any, team: Any, size: Any, grain: Any, arguments: Any) -> Any:
        kinds = types.intp, types.intp, *arguments
        function.compile(kinds)
        compiled = function.overloads[kinds]

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.add_linking_libs([compiled.library])
            launcher, threads = cgutils.unpack_tuple(builder, values[0])
            size, grain = values[1:3]
            number, most = size.type, builder.sdiv(size, grain)
            slices = builder.select(builder.icmp_signed("<", most, threads), most, threads)
            is_alone = builder.icmp_signed("<", slices, number(2))
            fields = number(0), number(0), builder.select(is_alone, number(1), slices), size, values[3]
            job = cgutils.make_anonymous_struct(builder, fields)
            worker = _define_worker(context, builder.module, compiled, job.type)
            shared = cgutils.alloca_once_value(builder, job)
            address = builder.bitcast(shared, _POINTER)
            with builder.if_else(is_alone) as (alone, together):
                with alone:
                    builder.call(worker, [address])
                with together:  # always all threads: GNU's runtime ends those that a launch leaves out
                    launch = builder.inttoptr(launcher, _GOMP_PARALLEL.as_pointer())
                    builder.call(launch, [worker, address, builder.trunc(threads, _INT32), _INT32(0)])
            status = builder.extract_value(builder.load(shared), 1)
            with cgutils.if_unlikely(builder, builder.icmp_signed("==", status, number(_FAILED))):
                context.call_conv.return_user_exc(builder, MemoryError, ("a kernel could not finish",))
            return status

        return types.intp(types.UniTuple(types.intp, 2), types.intp, types.intp, arguments), generate

    return run


def _define_worker(context: Any, module: ir.Module, compiled: Any, job_type: ir.Type) -> ir.Function:
    """What each thread runs. A job holds the slices taken, the status, all slices, size and arguments."""
    worker = ir.Function(module, _WORKER, module.get_unique_name("take_slices"))
    worker.linkage = "internal"
    builder = ir.IRBuilder(worker.append_basic_block())
    job = builder.bitcast(worker.args[0], job_type.as_pointer())
    taken, status, *fixed = (cgutils.gep_inbounds(builder, job, 0, field) for field in range(5))
    slices, size, arguments = map(builder.load, fixed)
    number = size.type
    take, work, leave = (worker.append_basic_block() for _ in range(3))
    builder.branch(take)

    builder.position_at_end(take)
    own = builder.atomic_rmw("add", taken, number(1), "monotonic")
    builder.cbranch(builder.icmp_signed("<", own, slices), work, leave)

    builder.position_at_end(work)
    bounds = [builder.sdiv(builder.mul(size, n), slices) for n in (own, builder.add(own, number(1)))]
    outcome, result = context.call_internal_no_propagate(
        builder, compiled.fndesc, compiled.signature, [*bounds, *cgutils.unpack_tuple(builder, arguments)]
    )
    builder.atomic_rmw("max", status, builder.select(outcome.is_error, number(_FAILED), result), "monotonic")
    builder.branch(take)

    builder.position_at_end(leave)
    builder.ret_void()
    return worker
