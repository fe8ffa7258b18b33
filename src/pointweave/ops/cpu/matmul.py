"""Matrix products for use inside kernels, on tiles that are in cache.

A library product cannot be called from within a fused loop, which is where the networks' time goes.
Every matrix is C-contiguous float32. With `bf16`, the operands are rounded and two share each 32-bit word;
sums and results stay float32.
"""

from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pointweave.ops.cpu import simd
from pointweave.ops.cpu.internals import cgutils
from pointweave.ops.cpu.runtime import Array, allocator, helper, scratch
from pointweave.ops.cpu.simd import FLOATS, INTEGERS, LANES, Builder, Value, at, lanes, position, splat, vector

NATIVE_BF16 = "avx512bf16" in simd.FEATURES
# The sums of one tile fill the vector registers: 24 of AVX-512's 32, or 12 of AVX2's 16.
_ROWS, _VECTORS = 6, 4 if LANES == 16 else 2
_COLUMNS = _VECTORS * LANES
_DEPTH = 512  # A longer product goes in slices, so that a panel stays in cache while the rows pass over it.
BLOCK = 16 * _ROWS  # The rows that a kernel should multiply at a time.


def use_bf16() -> bool:
    return NATIVE_BF16 and torch.is_autocast_enabled("cpu")


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


_PAIRS = ir.VectorType(_BFloat(), 2 * LANES)


def _fma_pairs(builder: Builder, a: Value, b: Value, sums: Value) -> Value:
    pairs = builder.bitcast(a, _PAIRS), builder.bitcast(b, _PAIRS)
    return simd.call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, sums, *pairs)


@simd.primitive(vector, vector, vector)
def _pair(builder: Builder, low: Value, high: Value) -> Value:
    """Round two vectors to bf16 and lay them in the two halves of one."""
    low, high = (builder.add(builder.bitcast(v, INTEGERS), INTEGERS(0x8000)) for v in (low, high))
    return builder.bitcast(builder.or_(builder.lshr(low, INTEGERS(16)), builder.and_(high, INTEGERS(-0x10000))), FLOATS)


class _Matrix:
    """A 2-D array argument of an intrinsic."""

    def __init__(self, context: Any, builder: Builder, kind: Any, value: Value) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.data = builder, array.data
        self.rows, self.columns = cgutils.unpack_tuple(builder, array.shape)

    def pointer(self, row: Value, column: Value) -> Value:
        """Rows past the end stand for the last row, which spares a ragged tile any code of its own."""
        builder = self.builder
        row = simd.call(builder, "llvm.smin.i64", row.type, row, builder.sub(self.rows, row.type(1)))
        return builder.gep(self.data, [builder.add(builder.mul(row, self.columns), column)])

    def move(self, row: Value, column: Value, value: Value = None) -> Value:
        count = self.builder.sub(self.columns, column)
        return simd.move(self.builder, self.pointer(row, column), count, value, branch=LANES < 16)


def _steps(builder: Builder, start: Value, count: int, step: int = 1) -> list[Value]:
    return [builder.add(start, start.type(i * step)) for i in range(count)]


def _define_tile(multiply_add: Any, vectors: int) -> Any:
    def emit(context: Any, builder: Builder, signature: Any, args: list[Value]) -> None:
        a, panel, out = (_Matrix(context, builder, *pair) for pair in zip(signature.args[:3], args, strict=False))
        row, column, depth, accumulate = args[3:]
        rows, columns = _steps(builder, row, _ROWS), _steps(builder, column, vectors, LANES)
        sums = [[cgutils.alloca_once_value(builder, FLOATS(None)) for _ in columns] for _ in rows]
        cells = [(r, c, sums[i][j]) for i, r in enumerate(rows) for j, c in enumerate(columns)]
        with builder.if_then(accumulate):
            for r, c, cell in cells:
                builder.store(out.move(r, c), cell)
        lefts = [a.pointer(r, depth) for r in rows]
        rights = builder.bitcast(panel.data, FLOATS.as_pointer())
        with cgutils.for_range(builder, panel.rows) as loop:
            first = builder.mul(loop.index, loop.index.type(_VECTORS))
            right = [builder.load(builder.gep(rights, [i]), align=4) for i in _steps(builder, first, vectors)]
            for pointer, row_sums in zip(lefts, sums, strict=True):
                left = simd.broadcast(builder, builder.load(builder.gep(pointer, [loop.index])))
                for values, cell in zip(right, row_sums, strict=True):
                    builder.store(multiply_add(builder, left, values, builder.load(cell)), cell)
        for r, c, cell in cells:
            out.move(r, c, builder.load(cell))

    @intrinsic
    def tile(context: Any, a: Any, panel: Any, out: Any, row: Any, column: Any, depth: Any, accumulate: Any) -> Any:
        """The tile of `out` at (row, column), from the columns of `a` that start at `depth`."""
        return types.none(a, panel, out, types.intp, types.intp, types.intp, types.boolean), emit

    return tile


_tile, _half_tile = (_define_tile(simd.fma, vectors) for vectors in (_VECTORS, _VECTORS // 2))
_tile_of_pairs, _half_tile_of_pairs = (
    _define_tile(_fma_pairs if NATIVE_BF16 else simd.fma, vectors) for vectors in (_VECTORS, _VECTORS // 2)
)


@intrinsic
def _transpose_square(context: Any, source: Any, target: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Builder, signature: Any, args: list[Value]) -> None:
        source, target = (_Matrix(context, builder, *pair) for pair in zip(signature.args[:2], args, strict=False))
        row, column = args[2:]
        square = [source.move(r, column) for r in _steps(builder, row, LANES)]
        half = LANES // 2
        weaves = [[base + lane // 2 + lane % 2 * LANES for lane in range(LANES)] for base in (0, half)]
        for _ in range(LANES.bit_length() - 1):  # That many perfect shuffles are a transposition.
            square = [simd.shuffle(builder, square[i], square[i + half], w) for i in range(half) for w in weaves]
        # Last to first, so that the true last row overwrites those past the end.
        for r, values in reversed(list(zip(_steps(builder, column, LANES), square, strict=True))):
            target.move(r, row, values)

    return types.none(source, target, types.intp, types.intp), emit


@helper
def _transpose(source: Array, target: Array) -> None:
    for row in range(0, target.shape[1], LANES):
        for column in range(0, len(target), LANES):
            _transpose_square(source, target, row, column)


@allocator
def transposed(matrix: Array) -> Array:
    out = scratch(matrix.shape[1], matrix.shape[0])
    _transpose(matrix, out)
    return out


@helper
def _pair_columns(matrix: Array, out: Array) -> None:
    half = out.shape[1]
    for row in range(len(out)):
        for c in lanes(half):
            out[row, c] = _pair(matrix[row, c], matrix[row, at(position(c) + half, matrix.shape[1])])


@allocator
def _words(matrix: Array, bf16: bool) -> Array:
    if not bf16:
        return matrix
    out = scratch(len(matrix), (matrix.shape[1] + 1) // 2)
    _pair_columns(matrix, out)
    return out


@allocator
def _make_panels(depth: int, columns: int, bf16: bool) -> tuple[Array, int]:
    words = (depth + 1) // 2 if bf16 else depth
    return scratch(-(-columns // _COLUMNS) * words, _COLUMNS), words


@helper
def _fill_panels(matrix: Array, panels: Array, depth: int, bf16: bool) -> None:
    rows, columns = matrix.shape
    for row in range(depth):
        for panel in range(len(panels) // depth):
            for c in lanes(_COLUMNS):
                source = at(panel * _COLUMNS + position(c), columns)
                values = matrix[row, source]
                if bf16:
                    values = _pair(values, matrix[row + depth, source] if row + depth < rows else splat(0))
                panels[panel * depth + row, c] = values


@allocator
def pack(matrix: Array, bf16: bool) -> Array:
    """Cut the right operand of a product into the column panels that `matmul` reads straight through."""
    panels, depth = _make_panels(matrix.shape[0], matrix.shape[1], bf16)
    _fill_panels(matrix, panels, depth, bf16)
    return panels


@allocator
def pack_transposed(matrix: Array, bf16: bool) -> Array:
    """`pack(transposed(matrix))`, in one pass."""
    panels, depth = _make_panels(matrix.shape[1], matrix.shape[0], bf16)
    for row in range(0, len(matrix), _COLUMNS):
        first = row // _COLUMNS * depth
        _transpose(_words(matrix[row : row + _COLUMNS], bf16), panels[first : first + depth])
    return panels


@helper
def _multiply(a: Array, panels: Array, out: Array, bf16: bool, accumulate: bool, lower: bool) -> None:
    rows, depth = a.shape
    for start in range(0, depth, _DEPTH):
        for column in range(0, out.shape[1], _COLUMNS):
            first = column // _COLUMNS * depth
            panel = panels[first + start : first + min(start + _DEPTH, depth)]
            is_narrow, adds = out.shape[1] - column <= _COLUMNS // 2, accumulate or start > 0
            for row in range(column if lower else 0, rows, _ROWS):
                if bf16 and is_narrow:
                    _half_tile_of_pairs(a, panel, out, row, column, start, adds)
                elif bf16:
                    _tile_of_pairs(a, panel, out, row, column, start, adds)
                elif is_narrow:
                    _half_tile(a, panel, out, row, column, start, adds)
                else:
                    _tile(a, panel, out, row, column, start, adds)


@allocator
def matmul(a: Array, panels: Array, out: Array, bf16: bool, accumulate: bool) -> None:
    """`out = a @ b`, or `out += a @ b`, where `panels` is `pack(b, bf16)`."""
    _multiply(_words(a, bf16), panels, out, bf16, accumulate, False)


@allocator
def add_gram(x: Array, out: Array, bf16: bool) -> None:
    """`out += x.T @ x`, but only on and below the diagonal, which is half of the work."""
    _multiply(_words(transposed(x), bf16), pack(x, bf16), out, bf16, True, True)
