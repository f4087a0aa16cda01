"""A tile: `TILE` channels of as many pairs as a register holds, as a tuple of `Lanes`.

Kernels work with pairs along the lanes, while features are stored pair by pair. So a tile is transposed, in
registers, on its way to or from them.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from graphsym.pairs.cpu.lanes import CACHE_LINE, REGISTER_BYTES, Lanes, Vectors, emit_multiply_add, is_matrix

TILE = 8
_WRITE_DATA_ALL_LEVELS = 1, 3, 1
_index = cgutils.intp_t


def _tile_of(matrix: Any) -> Any:
    return types.UniTuple(Lanes(matrix.dtype, 8 * REGISTER_BYTES // matrix.dtype.bitwidth), TILE)


@intrinsic
def triangular_product(_: Any, weights: Any, channel: Any, rows: Any, pair: Any) -> Any:
    """The tile of `tril(weights.T) @ rows` whose corner is `[channel, pair]`."""
    tile = _tile_of(rows)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vectors, channel = Vectors(context, builder, tile.dtype), values[1]
        sums = [cgutils.alloca_once_value(builder, vectors.type(None)) for _ in range(TILE)]

        def add_term(k: Any, first: int) -> None:
            lanes = vectors.load(vectors.address(rows, values[2], k, values[3]))
            factors = vectors.address(weights, values[0], k, channel)
            for j in range(first, TILE):
                factor = vectors.cast(builder.load(builder.gep(factors, [_index(j)])), weights.dtype)
                builder.store(emit_multiply_add(builder, factor, lanes, builder.load(sums[j])), sums[j])

        with cgutils.for_range(builder, channel) as loop:
            add_term(loop.index, 0)
        for j in range(TILE):
            add_term(builder.add(channel, _index(j)), j)
        return context.make_tuple(builder, tile, [builder.load(total) for total in sums])

    signature = tile(weights, types.intp, rows, types.intp)
    return (signature, generate) if is_matrix(weights) and is_matrix(rows) else None


@intrinsic
def write_transposed(_: Any, matrix: Any, row: Any, column: Any, tile: Any) -> Any:
    """`matrix[row + i, column + j] = tile[j][i]`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        vectors, channels = Vectors(context, builder, tile.dtype), cgutils.unpack_tuple(builder, values[3])
        left, right = _transpose_squares(vectors, channels[:4]), _transpose_squares(vectors, channels[4:])
        count = tile.dtype.count
        address = vectors.address(matrix, *values[:3])
        stride = builder.extract_value(context.make_array(matrix)(context, builder, values[0]).shape, 1)
        for i in range(count):
            square = [i // 4 * 4 + lane for lane in range(4)]
            pair = vectors.shuffle(left[i % 4], right[i % 4], square + [count + lane for lane in square])
            vectors.store(pair, address)
            address = builder.gep(address, [stride])

    signature = types.void(matrix, types.intp, types.intp, _tile_of(matrix))
    return (signature, generate) if is_matrix(matrix) else None


@intrinsic
def read_transposed(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The tile that `write_transposed` would have put there."""
    tile = _tile_of(matrix)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vectors, fours = (
            Vectors(context, builder, tile.dtype),
            Vectors(context, builder, Lanes(matrix.dtype, 4)),
        )

        def every_fourth_row(down: int, across: int) -> Any:
            column = builder.add(values[2], _index(across))
            rows = [builder.add(values[1], _index(i)) for i in range(down, tile.dtype.count, 4)]
            parts = [fours.load(fours.address(matrix, values[0], row, column)) for row in rows]
            while len(parts) > 1:
                both = list(range(2 * parts[0].type.count))
                parts = [vectors.shuffle(a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
            return parts[0]

        left, right = (
            _transpose_squares(vectors, [every_fourth_row(down, across) for down in range(4)])
            for across in (0, 4)
        )
        return context.make_tuple(builder, tile, left + right)

    return (tile(matrix, types.intp, types.intp), generate) if is_matrix(matrix) else None


@intrinsic
def write_upwards(_: Any, matrix: Any, row: Any, column: Any, tile: Any) -> Any:
    """`matrix[row - j, column + i] = tile[j][i]`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        vectors = Vectors(context, builder, tile.dtype)
        for j, lanes in enumerate(cgutils.unpack_tuple(builder, values[3])):
            vectors.store(
                lanes, vectors.address(matrix, values[0], builder.sub(values[1], _index(j)), values[2])
            )

    signature = types.void(matrix, types.intp, types.intp, _tile_of(matrix))
    return (signature, generate) if is_matrix(matrix) else None


@intrinsic
def prefetch(_: Any, matrix: Any, start: Any) -> Any:
    """Start caching a tile's worth of `matrix.flat[start:]`, which need not exist."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        data, flag = context.make_array(matrix)(context, builder, values[0]).data, cgutils.int32_t
        first = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        prototype = ir.FunctionType(ir.VoidType(), [first.type, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [first.type], prototype)
        for line in range(0, TILE * REGISTER_BYTES, CACHE_LINE):
            builder.call(hint, [builder.gep(first, [_index(line)]), *map(flag, _WRITE_DATA_ALL_LEVELS)])

    return types.void(matrix, types.intp), generate


def _transpose_squares(vectors: Vectors, four: list[Any]) -> list[Any]:
    """Transpose each 4 x 4 square of four vectors, by interleaving twice."""
    count = vectors.kind.count
    masks = [[i // 4 * 4 + half + i % 4 // 2 + i % 2 * count for i in range(count)] for half in (0, 2)]
    for _ in range(2):
        four = [vectors.shuffle(four[i], four[i + 2], mask) for i in range(2) for mask in masks]
    return four
