"""Vector registers for Numba, so that a kernel's speed does not hang on the auto-vectoriser.

    for c in lanes(width):
        out[row, c] = maximum(x[row, c] * scale[c], 0)

Indexing a C-contiguous float32 array with `c` moves LANES values at once. Lanes past the end read as zero and are
not written. Numbers broadcast. LLVM turns the vectors into whatever the processor has: AVX-512, AVX2 or NEON.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

from pointweave.ops.cpu.internals import Conversion, RefType, cgutils, iternext_impl, value_of

_features = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
FEATURES = {feature[1:] for feature in _features.split(",") if feature.startswith("+")}
LANES = 16 if "avx512f" in FEATURES else 8

_I32, _I64 = ir.IntType(32), ir.IntType(64)
FLOATS, INTEGERS, _BITS = (ir.VectorType(element, LANES) for element in (ir.FloatType(), _I32, ir.IntType(1)))
Builder = Any  # llvmlite's IRBuilder and the values that it makes have no type stubs.
Value = Any


class _Register(types.Type):
    def __init__(self, name: str, layout: ir.Type) -> None:
        super().__init__(name)
        self.layout = layout

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if self == vector and isinstance(other, types.Number) else None


class _LaneRange(types.SimpleIteratorType):
    layout = ir.LiteralStructType([_I64.as_pointer(), _I64])


vector, mask = _Register("vector", FLOATS), _Register("mask", _BITS)
span = _Register("span", ir.LiteralStructType([_I64, _I64]))  # The first lane's position, and the row's end.
_lane_range = _LaneRange("lane_range", span)


@register_model(_Register)
@register_model(_LaneRange)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.layout)


def call(builder: Builder, name: str, result: ir.Type, *args: Value) -> Value:
    """Call an LLVM intrinsic."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def shuffle(builder: Builder, first: Value, second: Value, order: list[int]) -> Value:
    return builder.shuffle_vector(first, second, ir.Constant(INTEGERS, order))


def broadcast(builder: Builder, value: Value) -> Value:
    one = builder.insert_element(ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined), value, _I32(0))
    return shuffle(builder, one, one, [0] * LANES)


def _first_lanes(builder: Builder, count: Value) -> Value:
    positions = ir.Constant(INTEGERS, list(range(LANES)))
    return builder.icmp_signed("<", positions, broadcast(builder, builder.trunc(count, _I32)))


def move(builder: Builder, pointer: Value, count: Value, value: Value = None, *, branch: bool = True) -> Value:
    """Load the first `count` lanes at `pointer`, or store them if there is a value.

    Whole vectors branch round the mask, which is slow without AVX-512, and with it can keep memory from prefetching.
    """
    pointer, live = builder.bitcast(pointer, FLOATS.as_pointer()), _first_lanes(builder, count)
    loaded = cgutils.alloca_once(builder, FLOATS)
    whole = builder.icmp_signed(">=", count, _I64(LANES)) if branch else cgutils.false_bit
    with builder.if_else(whole, likely=True) as (plainly, masked):
        with plainly:
            if value is None:
                builder.store(builder.load(pointer, align=4), loaded)
            else:
                builder.store(value, pointer, align=4)
        with masked:
            if value is None:
                args = pointer, _I32(4), live, FLOATS(None)
                builder.store(call(builder, f"llvm.masked.load.v{LANES}f32.p0", FLOATS, *args), loaded)
            else:
                call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), value, pointer, _I32(4), live)
    return builder.load(loaded)


def primitive(result: Any, *parameters: Any) -> Callable[[Callable[..., Value]], Any]:
    """Make a function for kernels out of one that emits its LLVM code. Arguments are cast to `parameters`."""

    def define(emit: Callable[..., Value]) -> Any:
        typed = result(*parameters), lambda context, builder, signature, args: emit(builder, *args)
        typers = [lambda context, a: typed, lambda context, a, b: typed, lambda context, a, b, c: typed]
        return intrinsic(typers[len(parameters) - 1])

    return define


@lower_cast(types.Number, vector)
def _broadcast_number(context: Any, builder: Builder, source: Any, target: Any, value: Value) -> Value:
    return broadcast(builder, context.cast(builder, value, source, types.float32))


def _define_operator(function: Any, result: _Register, operand: _Register, emit: Callable[..., Value]) -> None:
    type_callable(function)(lambda context: lambda a, b: result(operand, operand) if operand in (a, b) else None)
    lower_builtin(function, operand, operand)(lambda context, builder, signature, args: emit(builder, *args))


for _name, _emit in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _define_operator(getattr(operator, _prefix + _name), vector, vector, getattr(ir.IRBuilder, _emit))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "eq": "=="}.items():
    _define_operator(
        getattr(operator, _name), mask, vector, lambda builder, a, b, s=_symbol: builder.fcmp_ordered(s, a, b)
    )
_define_operator(operator.and_, mask, mask, ir.IRBuilder.and_)
_define_operator(operator.or_, mask, mask, ir.IRBuilder.or_)


def _define_indexing(dimensions: int) -> None:
    index = types.Tuple([types.intp] * (dimensions - 1) + [span]) if dimensions > 1 else span

    def fits(array: Any, given: Any) -> bool:
        last = given[-1] if isinstance(given, types.BaseTuple) and len(given) == dimensions else given
        return last == span and (array.dtype, array.ndim, array.layout) == (types.float32, dimensions, "C")

    def lower(context: Any, builder: Builder, signature: Any, args: list[Value]) -> Value:
        *leading, last = cgutils.unpack_tuple(builder, args[1], dimensions) if dimensions > 1 else [args[1]]
        start, stop = cgutils.unpack_tuple(builder, last, 2)
        array = context.make_array(signature.args[0])(context, builder, args[0])
        pointer = cgutils.get_item_pointer(context, builder, signature.args[0], array, [*leading, start])
        return move(builder, pointer, builder.sub(stop, start), *args[2:])

    type_callable(operator.getitem)(lambda _: lambda a, i: vector(a, index) if fits(a, i) else None)
    type_callable(operator.setitem)(lambda _: lambda a, i, v: types.none(a, index, vector) if fits(a, i) else None)
    lower_builtin(operator.getitem, types.Array, index)(lower)
    lower_builtin(operator.setitem, types.Array, index, vector)(lower)


for _dimensions in (1, 2, 3):
    _define_indexing(_dimensions)


@primitive(span, types.intp, types.intp)
def at(builder: Builder, start: Value, stop: Value) -> Value:
    """The lanes from `start` on, in a row that ends at `stop`."""
    return cgutils.make_anonymous_struct(builder, [start, stop])


@primitive(_lane_range, types.intp)
def lanes(builder: Builder, stop: Value) -> Value:
    """Iterate over a row of `stop` values, LANES at a time."""
    return cgutils.make_anonymous_struct(builder, [cgutils.alloca_once_value(builder, _I64(0)), stop])


lower_builtin("getiter", _lane_range)(lambda context, builder, signature, args: args[0])


@lower_builtin("iternext", _lane_range)
@iternext_impl(RefType.UNTRACKED)
def _next_lanes(context: Any, builder: Builder, signature: Any, args: list[Value], result: Any) -> None:
    counter, stop = cgutils.unpack_tuple(builder, args[0], 2)
    start = builder.load(counter)
    result.set_valid(builder.icmp_signed("<", start, stop))
    result.yield_(cgutils.make_anonymous_struct(builder, [start, stop]))
    builder.store(builder.add(start, _I64(LANES), flags=["nsw"]), counter)


@primitive(types.intp, span)
def position(builder: Builder, where: Value) -> Value:
    """The position of the first lane."""
    return builder.extract_value(where, 0)


@primitive(mask, span)
def inside(builder: Builder, where: Value) -> Value:
    """The lanes that lie before the row's end."""
    start, stop = cgutils.unpack_tuple(builder, where, 2)
    return _first_lanes(builder, builder.sub(stop, start))


@primitive(vector, vector)
def splat(builder: Builder, number: Value) -> Value:
    return number


@primitive(vector, mask, vector, vector)
def where(builder: Builder, condition: Value, chosen: Value, otherwise: Value) -> Value:
    return builder.select(condition, chosen, otherwise)


def _pick(builder: Builder, comparison: str, a: Value, b: Value) -> Value:
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)  # One instruction; a NaN gives b.


def _fold(builder: Builder, values: Value, combine: Callable[[Value, Value], Value]) -> Value:
    for level in reversed(range(LANES.bit_length() - 1)):
        values = combine(values, shuffle(builder, values, values, [lane ^ 1 << level for lane in range(LANES)]))
    return builder.extract_element(values, _I32(0))


maximum = primitive(vector, vector, vector)(lambda builder, a, b: _pick(builder, ">", a, b))
minimum = primitive(vector, vector, vector)(lambda builder, a, b: _pick(builder, "<", a, b))
total = primitive(types.float32, vector)(lambda builder, v: _fold(builder, v, builder.fadd))
largest = primitive(types.float32, vector)(lambda builder, v: _fold(builder, v, lambda a, b: _pick(builder, ">", a, b)))
bits = primitive(types.intp, mask)(lambda builder, m: builder.zext(builder.bitcast(m, ir.IntType(LANES)), _I64))
count_bits = primitive(types.intp, types.intp)(lambda builder, word: builder.ctpop(word))
lowest_bit = primitive(types.intp, types.intp)(lambda builder, word: builder.cttz(word, cgutils.false_bit))


@intrinsic(prefer_literal=True)
def on_stack(context: Any, rows: Any) -> Any:
    """An array (rows, LANES) for a constant few rows, which lives as long as the calling function, or in registers."""
    kind = types.float32[:, ::1]

    def emit(context: Any, builder: Builder, signature: Any, args: list[Value]) -> Value:
        array, count = context.make_array(kind)(context, builder), rows.literal_value
        array.data = builder.bitcast(cgutils.alloca_once(builder, FLOATS, count), array.data.type)
        array.shape = cgutils.pack_array(builder, [_I64(count), _I64(LANES)])
        array.strides = cgutils.pack_array(builder, [_I64(4 * LANES), _I64(4)])
        return value_of(array)

    return kind(rows), emit


def fma(builder: Builder, a: Value, b: Value, c: Value) -> Value:
    return call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, a, b, c)


@primitive(vector, vector)
def exp(builder: Builder, x: Value) -> Value:
    """e^x for x up to about 0, as in a softmax: 2^n, made in the exponent bits, times a polynomial for the rest."""
    x = _pick(builder, ">", FLOATS(-60.0), x)  # A floor well clear of denormal numbers, which are slow.
    log2e, rounder = FLOATS(math.log2(math.e)), FLOATS(1.5 * 2**23)
    rounded = fma(builder, x, log2e, rounder)  # Adding the rounder leaves n in the low bits.
    rest = fma(builder, x, log2e, builder.fsub(rounder, rounded))
    fit = np.polynomial.Chebyshev.interpolate(np.exp2, 5, (-0.5, 0.5)).convert(kind=np.polynomial.Polynomial)
    power = FLOATS(float(fit.coef[-1]))
    for coefficient in fit.coef[-2::-1]:
        power = fma(builder, power, rest, FLOATS(float(coefficient)))
    exponent = builder.shl(builder.add(builder.bitcast(rounded, INTEGERS), INTEGERS(127)), INTEGERS(23))
    return builder.fmul(power, builder.bitcast(exponent, FLOATS))
