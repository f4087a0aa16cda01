"""The matrix product's inner step, written in LLVM vectors because Numba cannot keep a tile in registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

TILE = 8


@intrinsic
def multiply_tile(_: Any, left: Any, right: Any, out: Any, terms: Any) -> Any:
    """`out[r, c] = sum over k < terms of left[k, r] * right[k, c]`, for `r` and `c` below `TILE`.

    Each matrix is given as `(array, row, column)`: a C-contiguous matrix, and the entry that counts as its
    `[0, 0]`. Nothing checks bounds. Every entry is summed in the same order, wherever it lies in the tile.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        number = context.get_value_type(left[0].dtype)
        vector, integer = ir.VectorType(number, TILE), context.get_value_type(types.intp)
        bits = left[0].dtype.bitwidth
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{TILE}f{bits}"
        )

        def address(matrix: int, down: Any, across: int) -> Any:
            kinds = signature.args[matrix]
            array, *corner = cgutils.unpack_tuple(builder, arguments[matrix])
            row, column = (
                context.cast(builder, x, kind, types.intp) for x, kind in zip(corner, kinds[1:], strict=True)
            )
            array = context.make_array(kinds[0])(context, builder, array)
            start = builder.mul(builder.add(row, down), builder.extract_value(array.shape, 1))
            return builder.gep(array.data, [builder.add(start, builder.add(column, integer(across)))])

        def as_vector(pointer: Any) -> Any:
            return builder.bitcast(pointer, vector.as_pointer())

        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(TILE)]
        first_lane = ir.VectorType(ir.IntType(32), TILE)(None)
        with cgutils.for_range(builder, arguments[3]) as k:
            lanes = builder.load(as_vector(address(1, k.index, 0)), align=bits // 8)
            for r, total in enumerate(sums):
                factor = builder.insert_element(
                    vector(None), builder.load(address(0, k.index, r)), integer(0)
                )
                factor = builder.shuffle_vector(factor, factor, first_lane)
                builder.store(builder.call(multiply_add, [factor, lanes, builder.load(total)]), total)
        for r, total in enumerate(sums):
            builder.store(builder.load(total), as_vector(address(2, integer(r), 0)), align=bits // 8)

    return types.void(left, right, out, types.intp), generate
