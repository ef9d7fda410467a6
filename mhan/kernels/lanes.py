"""A fixed number of numbers that a kernel keeps in the processor's vector registers.

LLVM vectorises a loop over columns, but leaves the sums in memory, which is about twice as slow. Lanes add,
multiply and shift as arrays do. They are LLVM's own vectors, and so compile for any processor.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from mhan.kernels.cache import note_source

note_source(__name__)

_SETTINGS: Any = numba.config
_FEATURES = (
    binding.get_host_cpu_features().flatten() if _SETTINGS.CPU_FEATURES is None else _SETTINGS.CPU_FEATURES
)
# So many 32-bit numbers are worked on at once, and so many vectors of sums leave registers for their terms.
VECTOR, SUMS = (16, 14) if "+avx512f" in _FEATURES else (8, 12)
_INDEX = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count, self.length = dtype, count, math.gcd(count, VECTOR)
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(_Lanes)
class _Registers(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        vector = ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.length)
        super().__init__(manager, lanes, ir.ArrayType(vector, lanes.count // lanes.length))


def _addresses(context: Any, builder: Any, array: Any, lanes: _Lanes, arguments: Any) -> list[Any]:
    """Where each vector stands, given an array and a flat place in it as the first `arguments`."""
    data, kind = context.make_array(array)(context, builder, arguments[0]).data, context.get_value_type(lanes)
    first = builder.bitcast(builder.gep(data, [arguments[1]]), kind.element.as_pointer())
    return [builder.gep(first, [_INDEX(number)]) for number in range(kind.count)]


def _joined(builder: Any, vectors: list[Any]) -> Any:
    lanes = ir.ArrayType(vectors[0].type, len(vectors))(ir.Undefined)
    for number, vector in enumerate(vectors):
        lanes = builder.insert_value(lanes, vector, number)
    return lanes


def _vectors(context: Any, builder: Any, value: Any, given: Any, wanted: _Lanes) -> list[Any]:
    """Lanes as the vectors of the `wanted` type. A single number stands in every lane.

    Signed integers may become floats, and unsigned ones wider integers.
    """
    kind = context.get_value_type(wanted)
    if not isinstance(given, _Lanes):
        number = context.cast(builder, value, given, wanted.dtype)
        first = builder.insert_element(kind.element(ir.Undefined), number, _INDEX(0))
        return [builder.shuffle_vector(first, first, ir.VectorType(_INDEX, wanted.length)(None))] * kind.count
    widen = builder.sitofp if wanted.dtype == types.float32 else builder.zext
    convert = builder.bitcast if given.dtype == wanted.dtype else widen
    return [convert(builder.extract_value(value, number), kind.element) for number in range(kind.count)]


@intrinsic(prefer_literal=True)
def _load(_: Any, array: Any, place: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, array, signature.return_type, arguments)
        return _joined(builder, [builder.load(address, align=1) for address in addresses])

    if isinstance(count, types.IntegerLiteral) and array.layout == "C":
        return _Lanes(array.dtype, count.literal_value)(array, types.intp, count), emit
    return None


@intrinsic
def _store(_: Any, array: Any, place: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for number, address in enumerate(_addresses(context, builder, array, lanes, arguments)):
            builder.store(builder.extract_value(arguments[2], number), address, align=1)

    if array.dtype == lanes.dtype and array.layout == "C":
        return types.void(array, types.intp, lanes), emit
    return None


@intrinsic
def _total(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = reduce(builder.add, _vectors(context, builder, arguments[0], lanes, lanes))
        name, kind = f"llvm.vector.reduce.add.v{lanes.length}{vector.type.element}", vector.type
        return builder.call(
            builder.module.declare_intrinsic(name, (), ir.FunctionType(kind.element, [kind])), [vector]
        )

    return lanes.dtype(lanes), emit


@intrinsic
def _pair_products(_: Any, lanes: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves, wholes = (ir.VectorType(ir.IntType(bits), 2 * lanes.length) for bits in (16, 32))
        masks = [ir.VectorType(_INDEX, lanes.length)([*range(odd, 2 * lanes.length, 2)]) for odd in (0, 1)]

        # LLVM knows this pattern as one instruction.
        def multiply(*sides: Any) -> Any:
            products = builder.mul(*(builder.sext(builder.bitcast(side, halves), wholes) for side in sides))
            return builder.add(*(builder.shuffle_vector(products, products, mask) for mask in masks))

        sides = zip(arguments, signature.args, strict=True)
        vectors = (_vectors(context, builder, value, given, lanes) for value, given in sides)
        return _joined(builder, [*map(multiply, *vectors)])

    return lanes(lanes, types.int32), emit


def _define(operation: Callable[..., Any], on_integers: str, on_floats: str) -> None:
    """Give lanes an operator, by LLVM's instructions. If either side has floats, the result has float32."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, _Lanes) else right
        has_floats = any(isinstance(getattr(side, "dtype", side), types.Float) for side in (left, right))
        result = _Lanes(types.float32, lanes.count) if has_floats else lanes

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            sides = zip(arguments, signature.args, strict=True)
            vectors = (_vectors(context, builder, value, given, result) for value, given in sides)
            instruction = getattr(builder, on_floats if has_floats else on_integers)
            return _joined(builder, [*map(instruction, *vectors)])

        return result(left, right), emit

    @overload(operation, jit_options={"fastmath": {"contract"}, "forceinline": True})
    def choose(left: Any, right: Any) -> Any:
        def run(left: Any, right: Any) -> Any:
            return apply(left, right)  # type: ignore[call-arg]

        return run if isinstance(left, _Lanes) or isinstance(right, _Lanes) else None


_define(operator.add, "add", "fadd")
_define(operator.mul, "mul", "fmul")
_define(operator.lshift, "shl", "")

# In a kernel, `load(array, place, COUNT)` gives lanes from `array.flat[place]` on. COUNT is a constant.
load: Any = _load
# In a kernel, `store(array, place, lanes)` writes them there. Neither checks the array's bounds.
store: Any = _store
# In a kernel, `total(lanes)` adds up lanes of integers.
total: Any = _total
# In a kernel, `pair_products(lanes, number)` reads each int32 as a pair of int16, and gives dot products.
pair_products: Any = _pair_products
