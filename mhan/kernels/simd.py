"""Vectors for kernels, where the compiler would not find the instructions by itself.

A vector is a fixed number of values that stay in registers. Places count in `array.flat`, unchecked.
"""

import operator
import platform
from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic, models, overload, register_model

from mhan.kernels.cache import note_source

note_source(__name__)

_CHOSEN_FEATURES: str | None = vars(config)["CPU_FEATURES"]
_FEATURES = codegen.get_host_cpu_features() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES
# Without an instruction for them, `floats` must not be given half floats.
READS_HALF_FLOATS = "+f16c" in _FEATURES or platform.machine().lower() in ("arm64", "aarch64")
# The floats of a cache line.
LANES = 16
# Six vectors of TILE floats fit the processor's registers with room to spare, and so does one of STRIP.
TILE, STRIP = (2 * LANES, 8 * LANES) if "+avx512f" in _FEATURES else (LANES, 4 * LANES)
_FUSED = ["contract", "reassoc"]


class _Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), kind.lanes))


def _address(context: Any, builder: Any, kind: Any, arguments: Any, vector: Any) -> Any:
    array, place = arguments[:2]
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [place]), vector.as_pointer())


def _repeated(builder: Any, vector: Any, value: Any) -> Any:
    first = builder.insert_element(vector(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, vector.count)(None))


@intrinsic(prefer_literal=True)
def _repeat(_: Any, value: Any, lanes: Any) -> Any:
    kind = _Vector(types.unliteral(value), lanes.literal_value)
    return kind(kind.dtype, lanes), lambda context, builder, _, arguments: _repeated(
        builder, context.get_value_type(kind), arguments[0]
    )


@intrinsic(prefer_literal=True)
def _load(_: Any, array: Any, place: Any, lanes: Any) -> Any:
    kind = _Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector = context.get_value_type(kind)
        return builder.load(_address(context, builder, array, arguments, vector), align=1, typ=vector)

    return kind(array, types.intp, lanes), emit


@intrinsic
def _store(_: Any, array: Any, place: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        values = arguments[2]
        builder.store(values, _address(context, builder, array, arguments, values.type), align=1)

    return (types.void(array, types.intp, vector), emit) if array.dtype == vector.dtype else None


@intrinsic
def _floats(_: Any, vector: Any) -> Any:
    kind = _Vector(types.float32, vector.lanes)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        (values,), wide = arguments, context.get_value_type(kind)
        if vector.dtype == types.uint16:
            return builder.fpext(builder.bitcast(values, ir.VectorType(ir.HalfType(), vector.lanes)), wide)
        return values if vector == kind else builder.sitofp(values, wide)

    return kind(vector), emit


@intrinsic
def _first_as_int64(_: Any, vector: Any, count: Any) -> Any:
    kind = _Vector(types.int64, vector.lanes)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        values, places = arguments[0], ir.VectorType(cgutils.int32_t, vector.lanes)
        is_kept = builder.icmp_signed(
            "<", places(list(range(vector.lanes))), _repeated(builder, places, arguments[1])
        )
        return builder.zext(builder.select(is_kept, values, values.type(None)), context.get_value_type(kind))

    return kind(vector, types.int32), emit


@intrinsic
def _total(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        (values,), add = arguments, builder.fadd if vector.dtype == types.float32 else builder.add
        while (half := values.type.count // 2) > 0:
            places = (ir.VectorType(cgutils.int32_t, half)([*range(at, at + half)]) for at in (0, half))
            values = add(*(builder.shuffle_vector(values, values, lanes) for lanes in places))
        return builder.extract_element(values, cgutils.int32_t(0))

    return vector.dtype(vector), emit


def _define(function: Any, instruction: str) -> None:
    """For a vector with another like it, or with a number."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            first, second = arguments
            second = second if right == left else _repeated(builder, first.type, second)
            if left.dtype == types.float32:
                return getattr(builder, f"f{instruction}")(first, second, flags=_FUSED)
            return getattr(builder, instruction)(first, second)

        return left(left, right if right == left else left.dtype), emit

    call: Any = apply

    @overload(function, inline="always")
    def choose(left, right):  # type: ignore[no-untyped-def]
        return (lambda left, right: call(left, right)) if isinstance(left, _Vector) else None


_define(operator.add, "add")
_define(operator.mul, "mul")

# These are for kernels only. `lanes` must be a constant.
# repeat(value, lanes)
repeat: Any = _repeat
# load(array, place, lanes)
load: Any = _load
# store(array, place, vector)
store: Any = _store
# floats(vector), where uint16 holds the bits of half floats
floats: Any = _floats
# first_as_int64(vector, count): so many of its unsigned values, and then zeros
first_as_int64: Any = _first_as_int64
# total(vector), whose lanes are a power of two
total: Any = _total
