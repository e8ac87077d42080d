"""Vectors of 16 float32 for Numba kernels.

LLVM does not vectorise gathers or transpositions by itself. These are its portable vector instructions, which it lowers
to AVX-512, AVX2 or NEON as the machine allows. Offsets count elements from the start of a contiguous array, unchecked.
``Places`` are one offset, of 16 neighbours, or a tuple of four offsets, of ``QUAD`` neighbours each.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

from lmk.features.kernels.compiling import inlined

LANES = 16
QUAD = LANES // 4

Vector = Any
Places = Any

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_INT, LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_vector = _VectorType()


def _spread(builder: Any, scalar: Any) -> Any:
    kind = ir.VectorType(scalar.type, LANES)
    first = builder.insert_element(ir.Constant(kind, None), scalar, _INT(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INTS, None))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of the element that the first two arguments, an array and an offset, name."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _lanewise(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on two vectors. A number counts as a vector that has it in every lane."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = [
                value if kind == _vector else _spread(builder, context.cast(builder, value, kind, types.float32))
                for value, kind in zip(arguments, signature.args, strict=True)
            ]
            return emit(builder, *operands)

        return _vector(left, right), generate

    return operation


def _define(symbol: Any, instruction: str) -> None:
    operation = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract", "nsz")))

    @overload(symbol)
    def _(left, right):  # type: ignore[no-untyped-def]  # Numba wants the lambda's very signature
        return (lambda left, right: operation(left, right)) if _vector in (left, right) else None


def _unary(name: str) -> Any:
    @intrinsic
    def operation(_: Any, vector: Any) -> Any:
        return _vector(_vector), lambda _, builder, __, values: _call(builder, f"llvm.{name}.v16f32", _FLOATS, *values)

    return operation


def shuffle(lanes: Iterable[int]) -> Any:
    """The operation that picks these lanes from two vectors, numbered 0 to 31."""
    picks = list(lanes)
    return _lanewise(lambda builder, a, b: _picked(builder, a, b, picks))


def _picked(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    picks = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(picks)), picks))


def _has_only_avx2() -> bool:
    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    return "+avx2" in features and "+avx512f" not in features


def _look_up(builder: Any, table: Any, places: Any) -> Any:
    """``table[places]``, for places from 0 up to 16. On AVX-512 this is one permutation."""
    lanes, values = builder.fptosi(places, _INTS), ir.Constant(_FLOATS, None)
    if _has_only_avx2():  # LLVM would copy the table to the stack, once for each lane
        tables = (_picked(builder, table, table, [*range(at, at + 8)] * 2) for at in (0, 8))
        low, high = (_by_halves(builder, "avx2.permps", half, lanes) for half in tables)
        return builder.select(builder.icmp_signed(">", lanes, ir.Constant(_INTS, 7)), high, low)
    for lane in map(_INT, range(LANES)):
        values = builder.insert_element(
            values, builder.extract_element(table, builder.extract_element(lanes, lane)), lane
        )
    return values


def _by_halves(builder: Any, name: str, first: Any, second: Any) -> Any:
    """One of AVX2's own instructions, on each eight lanes."""
    halves = ([_picked(builder, each, each, range(at, at + 8)) for each in (first, second)] for at in (0, 8))
    low, high = (_call(builder, f"llvm.x86.{name}", pair[0].type, *pair) for pair in halves)
    return _picked(builder, low, high, range(LANES))


def _extreme(comparison: str, name: str) -> Any:
    """It gives its second argument where the first is NaN."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        if _has_only_avx2():  # against 0, LLVM would spend two instructions
            return _by_halves(builder, f"avx.{name}.ps.256", a, b)
        return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)

    return _lanewise(emit)


def _zip(run: int, group: int, half: int) -> Any:
    """Within each group of lanes: one half of both vectors' groups, a run from each in turn."""
    starts = (at + half * group // 2 + step for at in range(0, LANES, group) for step in range(0, group // 2, run))
    return shuffle(start + side + lane for start in starts for side in (0, LANES) for lane in range(run))


_define(operator.truediv, "fdiv")
_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")

minimum, maximum = _extreme("<", "min"), _extreme(">", "max")
at_least = _lanewise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">=", a, b), _FLOATS))  # 1 or 0
look_up = _lanewise(_look_up)
absolute, floor, sqrt = _unary("fabs"), _unary("floor"), _unary("sqrt")
_low_ones, _low_twos, _low_fours = (_zip(run, group, 0) for run, group in ((1, 4), (2, 4), (4, 8)))
_high_ones, _high_twos, _high_fours = (_zip(run, group, 1) for run, group in ((1, 4), (2, 4), (4, 8)))
low_halves = shuffle([*range(8), *range(16, 24)])
high_halves = shuffle([*range(8, 16), *range(24, 32)])


@intrinsic
def lane_numbers(_: Any) -> Any:
    return _vector(), lambda *_: ir.Constant(_FLOATS, [float(lane) for lane in range(LANES)])


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for stride in (8, 4, 2, 1):
            partners = ir.Constant(_INTS, [lane ^ stride for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, _INT(0))

    return types.float32(_vector), generate


@intrinsic
def bits(_: Any, flags: Any) -> Any:
    """An integer with a bit set for each lane that is above 0, the first lane lowest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        above = builder.fcmp_ordered(">", arguments[0], ir.Constant(_FLOATS, None))
        return builder.zext(builder.bitcast(above, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_vector), generate


def _load_channels(context: Any, builder: Any, signature: Any, arguments: Any, channels: int) -> list[Any]:
    """From 16 × ``channels`` interleaved elements of uint8, int8 or float32."""
    address = _address(context, builder, signature, arguments)
    kind = ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES * channels)
    values = builder.load(builder.bitcast(address, kind.as_pointer()), align=1)
    picks = [ir.Constant(_INTS, list(range(first, kind.count, channels))) for first in range(channels)]
    vectors = [builder.shuffle_vector(values, values, lanes) for lanes in picks]
    widen = builder.sitofp if signature.args[0].dtype == types.int8 else builder.uitofp
    return [vector if vector.type == _FLOATS else widen(vector, _FLOATS) for vector in vectors]


def _unpack_pixels(builder: Any, address: Any) -> list[Any]:
    """Words move first, and then bytes only within groups of 16, since few CPUs can move bytes further."""
    words = builder.load(builder.bitcast(address, ir.VectorType(_INT, 12).as_pointer()), align=1)
    groups = _picked(builder, words, words, [lane // 4 * 3 + min(lane % 4, 2) for lane in range(LANES)])
    spread = [byte // 16 * 16 + byte % 16 // 4 * 3 + byte % 4 for byte in range(4 * LANES)]
    octets = builder.bitcast(groups, ir.VectorType(ir.IntType(8), 4 * LANES))
    pixels = builder.bitcast(_picked(builder, octets, octets, spread), _INTS)
    shifted = (builder.lshr(pixels, ir.Constant(_INTS, bits)) for bits in (0, 8, 16))
    return [builder.sitofp(builder.and_(each, ir.Constant(_INTS, 0xFF)), _FLOATS) for each in shifted]


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load_channels(context, builder, signature, arguments, 1)[0]

    return _vector(array, types.intp), generate


@intrinsic
def element(_: Any, array: Any, offset: Any) -> Any:
    """One number, without the test for a negative index that ``array[offset]`` makes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments))

    return array.dtype(array, types.intp), generate


@intrinsic
def load_three(_: Any, array: Any, offset: Any) -> Any:
    """The channels of 16 interleaved RGB pixels."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if array.dtype == types.uint8:
            channels = _unpack_pixels(builder, _address(context, builder, signature, arguments))
        else:
            channels = _load_channels(context, builder, signature, arguments, 3)
        return context.make_tuple(builder, signature.return_type, channels)

    return types.UniTuple(_vector, 3)(array, types.intp), generate


def _runs(context: Any, builder: Any, signature: Any, arguments: Any, onward: Any = None) -> list[Any]:
    """Pointers to the runs of neighbours that the first two arguments, an array and places, name."""
    places = cgutils.unpack_tuple(builder, arguments[1]) if isinstance(signature.args[1], types.UniTuple) else None
    starts = [_address(context, builder, signature, (arguments[0], place)) for place in places or arguments[1:2]]
    kind = ir.VectorType(starts[0].type.pointee, LANES // len(starts)).as_pointer()
    return [builder.bitcast(start if onward is None else builder.gep(start, [onward]), kind) for start in starts]


def _load_runs(builder: Any, runs: list[Any]) -> Any:
    parts = [builder.load(run, align=4) for run in runs]
    while len(parts) > 1:
        parts = [_picked(builder, a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


@intrinsic
def load_quads(_: Any, array: Any, places: Any) -> Any:
    """From a float32 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load_runs(builder, _runs(context, builder, signature, arguments))

    return _vector(array, places), generate


@intrinsic
def store_quads(_: Any, array: Any, places: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for first, run in zip(range(0, LANES, QUAD), _runs(context, builder, signature, arguments), strict=True):
            builder.store(_picked(builder, arguments[2], arguments[2], range(first, first + QUAD)), run, align=4)
        return context.get_dummy_value()

    return types.none(array, places, _vector), generate


@intrinsic
def box_sums(_: Any, integral: Any, places: Any, top_left: Any, top_right: Any, low_left: Any, low_right: Any) -> Any:
    """Of 16 boxes in an int32 integral image, whose corners lie these offsets after the places."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c, d = (_load_runs(builder, _runs(context, builder, signature, arguments, at)) for at in arguments[2:])
        return builder.sitofp(builder.sub(builder.add(a, d), builder.add(b, c)), _FLOATS)

    return _vector(integral, places if isinstance(places, types.UniTuple) else types.intp, *[types.intp] * 4), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start bringing an element into the cache. Any offset is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Into a float32 array, or rounded towards zero into an int16 one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = arguments[2]
        if array.dtype == types.int16:
            values = builder.trunc(builder.fptosi(values, _INTS), ir.VectorType(ir.IntType(16), LANES))
        address = _address(context, builder, signature, arguments)
        builder.store(values, builder.bitcast(address, values.type.as_pointer()), align=2)
        return context.get_dummy_value()

    return types.none(array, types.intp, _vector), generate


@intrinsic
def gather_pairs(_: Any, array: Any, offset: Any, places: Any) -> Any:
    """``array[offset + places]`` and the elements after them, from an int16 array, by one 32-bit load a lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = _address(context, builder, signature, arguments)
        lanes = builder.fptosi(arguments[2], _INTS)
        pairs = ir.Constant(_INTS, None)
        for lane in map(_INT, range(LANES)):
            address = builder.gep(start, [builder.zext(builder.extract_element(lanes, lane), ir.IntType(64))])
            pairs = builder.insert_element(
                pairs, builder.load(builder.bitcast(address, _INT.as_pointer()), align=2), lane
            )
        halves = builder.and_(pairs, ir.Constant(_INTS, 0xFFFF)), builder.lshr(pairs, ir.Constant(_INTS, 16))
        return context.make_tuple(builder, signature.return_type, [builder.sitofp(half, _FLOATS) for half in halves])

    return types.UniTuple(_vector, 2)(array, types.intp, _vector), generate


@inlined
def sample(crops: Any, crop: int, x: Vector, y: Vector) -> Vector:
    """Bilinear values from one of ``(M, S, S)`` int16. The border repeats outward."""
    size = crops.shape[1]
    x, y = minimum(maximum(x, 0), size - 1), minimum(maximum(y, 0), size - 1)
    corner_x, corner_y = minimum(floor(x), size - 2), minimum(floor(y), size - 2)
    places, right = corner_y * size + corner_x, x - corner_x
    a, b = gather_pairs(crops, crop * size * size, places)
    c, d = gather_pairs(crops, crop * size * size + size, places)
    upper, lower = a + (b - a) * right, c + (d - c) * right
    return upper + (lower - upper) * (y - corner_y)


@inlined
def interleave(v: tuple[Vector, ...]) -> tuple[Vector, ...]:
    """Of eight vectors: all their first lanes, then all their second lanes, and so on.

    Lanes move within groups of four while they can, since moving them further is slow on AVX2.
    """
    (a, b, c, d), (e, f, g, h) = _turned(v[0], v[1], v[2], v[3]), _turned(v[4], v[5], v[6], v[7])
    a, b, c, d, e, f, g, h = (
        _low_fours(a, e), _low_fours(b, f), _low_fours(c, g), _low_fours(d, h),
        _high_fours(a, e), _high_fours(b, f), _high_fours(c, g), _high_fours(d, h),
    )  # fmt: skip
    return (
        low_halves(a, b), low_halves(c, d), low_halves(e, f), low_halves(g, h),
        high_halves(a, b), high_halves(c, d), high_halves(e, f), high_halves(g, h),
    )  # fmt: skip


@inlined
def _turned(a: Vector, b: Vector, c: Vector, d: Vector) -> tuple[Vector, ...]:
    """Each 4×4 square, with its rows as columns."""
    a, b, c, d = _low_ones(a, b), _high_ones(a, b), _low_ones(c, d), _high_ones(c, d)
    return _low_twos(a, c), _high_twos(a, c), _low_twos(b, d), _high_twos(b, d)


@inlined
def _eight_rows(array: Any, at: int, stride: int) -> tuple[Vector, ...]:
    return (
        load(array, at), load(array, at + stride), load(array, at + 2 * stride), load(array, at + 3 * stride),
        load(array, at + 4 * stride), load(array, at + 5 * stride), load(array, at + 6 * stride),
        load(array, at + 7 * stride),
    )  # fmt: skip


@inlined
def transpose(source: Any, source_at: int, source_stride: int, target: Any, target_at: int, target_stride: int) -> None:
    """Copy a 16×16 square, with its rows as columns."""
    upper = interleave(_eight_rows(source, source_at, source_stride))
    lower = interleave(_eight_rows(source, source_at + 8 * source_stride, source_stride))
    for pair in range(8):
        store(target, target_at + 2 * pair * target_stride, low_halves(upper[pair], lower[pair]))
        store(target, target_at + (2 * pair + 1) * target_stride, high_halves(upper[pair], lower[pair]))
