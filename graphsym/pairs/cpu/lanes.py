"""A Numba type for several numbers side by side, on which arithmetic acts at once.

Numba's own vectoriser keeps nothing in registers from one loop to the next. With `Lanes`, a kernel states a
formula once and it runs on a whole block of pairs. Every lane is rounded alike, and nothing checks bounds.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from graphsym.kernels import kernel

REGISTER_BYTES = 64 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 32
BLOCK = REGISTER_BYTES  # four registers of float32, which hides the latency of a recurrence
FAN = 16
CACHE_LINE = 64


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), kind.count))


class Vectors:
    """The LLVM instructions for one kind of `Lanes`."""

    def __init__(self, context: Any, builder: Any, kind: Lanes) -> None:
        self.context, self.builder, self.kind, self.type = (
            context,
            builder,
            kind,
            context.get_value_type(kind),
        )

    def cast(self, value: Any, kind: Any) -> Any:
        """Lanes as they are, or a number in every lane."""
        if kind == self.kind:
            return value
        number = self.context.cast(self.builder, value, kind, self.kind.dtype)
        first = self.builder.insert_element(self.type(None), number, cgutils.int32_t(0))
        return self.shuffle(first, first, [0] * self.kind.count)

    def shuffle(self, a: Any, b: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(a, b, ir.VectorType(cgutils.int32_t, len(lanes))(lanes))

    def address(self, kind: Any, matrix: Any, row: Any, column: Any) -> Any:
        matrix = self.context.make_array(kind)(self.context, self.builder, matrix)
        start = self.builder.mul(row, self.builder.extract_value(matrix.shape, 1))
        return self.builder.gep(matrix.data, [self.builder.add(start, column)])

    def load(self, address: Any) -> Any:
        return self.builder.load(self.builder.bitcast(address, self.type.as_pointer()), align=1)

    def store(self, value: Any, address: Any) -> None:
        self.builder.store(value, self.builder.bitcast(address, value.type.as_pointer()), align=1)


def emit_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """The LLVM instruction, for three numbers or three vectors."""
    count, number = (
        (f"v{a.type.count}", a.type.element) if isinstance(a.type, ir.VectorType) else ("", a.type)
    )
    name, prototype = f"llvm.fmuladd.{count}{number.intrinsic_name}", ir.FunctionType(a.type, [a.type] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), [a, b, c])


def is_matrix(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.ndim == 2 and kind.layout == "C"


@kernel
def new_rows(count: int, like: np.ndarray) -> np.ndarray:
    """`[count, BLOCK]` zeros that start on a cache line, so that no register straddles two."""
    spare = np.zeros(count * BLOCK + CACHE_LINE, like.dtype)
    start = -np.intp(spare.ctypes.data) % CACHE_LINE // like.itemsize
    return spare[start : start + count * BLOCK].reshape(count, BLOCK)


@intrinsic
def get_row(_: Any, rows: Any, row: Any) -> Any:
    """`rows[row, :BLOCK]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = Vectors(context, builder, signature.return_type)
        return vectors.load(vectors.address(rows, values[0], values[1], cgutils.intp_t(0)))

    return (Lanes(rows.dtype, BLOCK)(rows, types.intp), generate) if is_matrix(rows) else None


@intrinsic
def set_row(_: Any, rows: Any, row: Any, value: Any) -> Any:
    """`rows[row, :BLOCK] = value`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        vectors = Vectors(context, builder, Lanes(rows.dtype, BLOCK))
        vectors.store(
            vectors.cast(values[2], value), vectors.address(rows, values[0], values[1], cgutils.intp_t(0))
        )

    return (types.void(rows, types.intp, value), generate) if is_matrix(rows) else None


@intrinsic
def gather(_: Any, matrix: Any, column: Any, starts: Any, side: Any) -> Any:
    """`matrix.flat[starts[side, :BLOCK] + column]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors, index = Vectors(context, builder, signature.return_type), cgutils.intp_t
        top, result = vectors.address(matrix, values[0], index(0), values[1]), vectors.type(None)
        for lane in range(BLOCK):
            start = builder.load(vectors.address(starts, values[2], values[3], index(lane)))
            result = builder.insert_element(result, builder.load(builder.gep(top, [start])), index(lane))
        return result

    signature = Lanes(matrix.dtype, BLOCK)(matrix, types.intp, starts, types.intp)
    return (signature, generate) if is_matrix(matrix) and is_matrix(starts) else None


@intrinsic
def count_below(_: Any, rows: Any, row: Any, column: Any, x: Any) -> Any:
    """`sum(rows[row, column : column + FAN] < x)`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vectors = Vectors(context, builder, Lanes(rows.dtype, FAN))
        keys = vectors.load(vectors.address(rows, *values[:3]))
        mask = builder.bitcast(builder.fcmp_ordered("<", keys, vectors.cast(values[3], x)), ir.IntType(FAN))
        return builder.ctpop(builder.zext(mask, cgutils.intp_t))

    return (types.uintp(rows, types.intp, types.intp, x), generate) if is_matrix(rows) else None


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c` for lanes or numbers, rounded alike in both, which `fastmath` does not promise."""
    lanes = _lanes_among(a, b, c)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if lanes is not None:
            values = map(Vectors(context, builder, lanes).cast, values, (a, b, c))
        return emit_multiply_add(builder, *values)

    return c(c, c, c) if lanes is None else lanes(a, b, c), generate


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vectors, [sums] = Vectors(context, builder, lanes), values
        while half := sums.type.count // 2:
            sums = builder.fadd(*(vectors.shuffle(sums, sums, [*range(at, at + half)]) for at in (0, half)))
        return builder.extract_element(sums, cgutils.int32_t(0))

    return lanes.dtype(lanes), generate


def _lanes_among(*kinds: Any) -> Lanes | None:
    return next((kind for kind in kinds if isinstance(kind, Lanes)), None)


def _define(operation: Any, instruction: str) -> None:
    """A number beside lanes is first rounded to their type."""
    type_callable(operation)(lambda _: lambda a, b: _lanes_among(a, b))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = Vectors(context, builder, signature.return_type)
        return getattr(builder, instruction)(*map(vectors.cast, values, signature.args))

    for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(operation, *kinds)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
