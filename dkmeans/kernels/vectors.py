"""Vector operations for kernels: Python's operators, and the functions below.

Offsets count an array's elements from its start, whatever its shape. Nothing checks them.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from dkmeans.kernels.emit import I32, I64, Emitter, Vector, lowering, nothing, operation
from dkmeans.kernels.jit import inline
from dkmeans.kernels.target import TILE

Vec = Any  # A vector inside a kernel; it has no form in Python.


def _vector_among(*kinds: Any) -> Any:
    return next(kind for kind in kinds if isinstance(kind, Vector) and kind.dtype != types.boolean)


def _operands(e: Emitter, kinds: Any, values: Any) -> list[Any]:
    target = next(kind for kind in kinds if isinstance(kind, Vector))
    return [e.as_vector(value, kind, target) for value, kind in zip(values, kinds, strict=True)]


def _define_operator(function: Any, for_floats: str, for_integers: str, *symbol: str) -> None:
    class Typing(AbstractTemplate):
        def generic(self, kinds: Any, _keywords: Any) -> Any:
            vectors = {kind for kind in kinds if isinstance(kind, Vector)}
            if len(vectors) != 1:
                return None
            (vector,) = vectors
            return (Vector(types.boolean, vector.lanes) if symbol else vector)(*kinds)

    @lowering
    def emit(e: Emitter, *values: Any) -> Any:
        first, second = _operands(e, e.kinds, values)
        name = for_integers if isinstance(first.type.element, ir.IntType) else for_floats
        return getattr(e.ir, name)(*symbol, first, second)

    infer_global(function)(Typing)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *kinds)(emit)


for _name, _floats, _integers in (
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", ""),
    ("and", "", "and_"),
    ("or", "", "or_"),
    ("xor", "", "xor"),
    ("rshift", "", "lshr"),
    ("lshift", "", "shl"),
):
    for _prefix in ("", "i"):
        _define_operator(getattr(operator, f"__{_prefix}{_name}__"), _floats, _integers)
for _name, _symbol in (("lt", "<"), ("gt", ">"), ("eq", "=="), ("ne", "!=")):
    _define_operator(getattr(operator, _name), "fcmp_ordered", "icmp_signed", _symbol)


@operation(lambda array, _offset, lanes: Vector(array.dtype, lanes.literal_value))
def load(e: Emitter, array: Any, offset: Any, _lanes: Any) -> Any:
    return e.load(e.at(array, offset), e.result)


@operation(nothing)
def store(e: Emitter, array: Any, offset: Any, vector: Any) -> None:
    """Write the vector's bytes, whatever the array's dtype."""
    e.store(vector, e.at(array, offset))


@operation(lambda array, _offset: array.dtype)
def item(e: Emitter, array: Any, offset: Any) -> Any:
    return e.ir.load(e.at(array, offset))


@operation(lambda vector, array: Vector(array.dtype, vector.lanes))
def narrowed_for(e: Emitter, vector: Any, _array: Any) -> Any:
    """float64 lanes in the dtype of an array of floats."""
    return vector if vector.type == e.result else e.ir.fptrunc(vector, e.result)


@operation(nothing)
def store_first(e: Emitter, array: Any, offset: Any, vector: Any, count: Any) -> None:
    """Write the first `count` lanes."""
    lanes = vector.type.count
    with e.ir.if_else(e.ir.icmp_signed("==", count, I64(lanes))) as (whole, part):
        with whole:
            e.store(vector, e.at(array, offset))
        with part:
            for index in range(lanes - 1):
                with e.ir.if_then(e.ir.icmp_signed(">", count, I64(index))):
                    e.store(
                        e.ir.extract_element(vector, I32(index)), e.at(e.at(array, offset), index)
                    )


@operation(lambda array, *_: Vector(array.dtype, TILE))
def gather(e: Emitter, array: Any, offset: Any, picks: Any, at: Any) -> Any:
    """Load `array[offset + picks[at : at + TILE]]`."""
    base, result = e.at(array, offset), e.result(ir.Undefined)
    for lane in map(I32, range(TILE)):
        pick = e.ir.load(e.at(e.at(picks, at), lane))
        value = e.ir.load(e.at(base, e.ir.zext(pick, I64)))
        result = e.ir.insert_element(result, value, lane)
    return result


@operation(nothing)
def prefetch(e: Emitter, array: Any, offset: Any) -> None:
    e.prefetch(e.at(array, offset))


def _scalar_type(constructor: Any) -> Any:
    return constructor.instance_type


@operation(lambda _value, dtype, lanes: Vector(_scalar_type(dtype), lanes.literal_value))
def full(e: Emitter, value: Any, _dtype: Any, _lanes: Any) -> Any:
    return e.as_vector(value, e.kinds[0], e.result_kind)


@operation(lambda vector, dtype: Vector(_scalar_type(dtype), vector.lanes))
def convert(e: Emitter, vector: Any, _dtype: Any) -> Any:
    """Narrow or widen lanes, or turn integers into floats."""
    source, target = e.kinds[0].dtype, e.result_kind.dtype
    grows = target.bitwidth > source.bitwidth
    if isinstance(source, types.Float):
        return (e.ir.fpext if grows else e.ir.fptrunc)(vector, e.result)
    if isinstance(target, types.Float):
        return e.ir.sitofp(vector, e.result)
    return (e.ir.zext if grows else e.ir.trunc)(vector, e.result)


@operation(lambda _array, _offset, dtype, lanes: Vector(_scalar_type(dtype), lanes.literal_value))
def load_as(e: Emitter, array: Any, offset: Any, _dtype: Any, _lanes: Any) -> Any:
    """Read an array's bytes as another dtype."""
    return e.load(e.at(array, offset), e.result)


def _other_reading(vector: Any) -> Vector:
    code = "i" if isinstance(vector.dtype, types.Float) else "f"
    return Vector(from_dtype(np.dtype(f"{code}{vector.dtype.bitwidth // 8}")), vector.lanes)


@operation(_other_reading)
def bits(e: Emitter, vector: Any) -> Any:
    """Read float lanes as integers, or integer lanes as floats."""
    return e.ir.bitcast(vector, e.result)


@operation(_vector_among)
def where(e: Emitter, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return e.ir.select(mask, *_operands(e, e.kinds[1:], (chosen, otherwise)))


@operation(_vector_among)
def minimum(e: Emitter, first: Any, second: Any) -> Any:
    return e.pick("<", *_operands(e, e.kinds, (first, second)))


@operation(_vector_among)
def maximum(e: Emitter, first: Any, second: Any) -> Any:
    return e.pick(">", *_operands(e, e.kinds, (first, second)))


def _multiply_add(name: str) -> Callable[..., Any]:
    @operation(_vector_among)
    def multiply_add(e: Emitter, first: Any, second: Any, addend: Any) -> Any:
        return e.math(name, *_operands(e, e.kinds, (first, second, addend)))

    return multiply_add


fma = _multiply_add("fma")  # Rounds once, on any CPU.
muladd = _multiply_add("fmuladd")  # Rounds once or twice, whichever is faster.


@operation(_vector_among)
def sqrt(e: Emitter, vector: Any) -> Any:
    return e.math("sqrt", vector)


@operation(_vector_among)
def absolute(e: Emitter, vector: Any) -> Any:
    return e.math("fabs", vector)


@operation(lambda first, _second, _half: first)
def interleave(e: Emitter, first: Any, second: Any, _half: Any) -> Any:
    """The lanes of both in turn, from their first (0) or second (1) halves."""
    lanes = first.type.count
    start = e.kinds[2].literal_value * lanes // 2
    return e.shuffle(first, second, [start + i // 2 + i % 2 * lanes for i in range(lanes)])


@operation(_vector_among)
def rint(e: Emitter, vector: Any) -> Any:
    return e.math("rint", vector)


@operation(lambda vector: vector.dtype)
def total(e: Emitter, vector: Any) -> Any:
    """Add the lanes: neighbours first, then neighbouring pairs, and so on."""
    add = e.ir.add if isinstance(vector.type.element, ir.IntType) else e.ir.fadd
    return e.across(vector, add)


@operation(lambda vector: vector.dtype)
def smallest(e: Emitter, vector: Any) -> Any:
    return e.across(vector, lambda first, second: e.pick("<", first, second))


@operation(lambda vector, _index: vector.dtype)
def lane(e: Emitter, vector: Any, index: Any) -> Any:
    return e.ir.extract_element(vector, index)


@operation(lambda _mask: types.int64)
def bitmask(e: Emitter, mask: Any) -> Any:
    """One bit for each lane of a comparison."""
    return e.ir.zext(e.ir.bitcast(mask, ir.IntType(mask.type.count)), I64)


@operation(lambda _word: types.int64)
def count_ones(e: Emitter, word: Any) -> Any:
    return e.ir.ctpop(word)


@operation(lambda _word: types.int64)
def lowest_one(e: Emitter, word: Any) -> Any:
    return e.ir.cttz(word, ir.IntType(1)(1))


ALL_LANES = (1 << TILE) - 1
_BITS_OF_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_ONES_OF_BYTE = np.argsort(1 - _BITS_OF_BYTE, axis=1, kind="stable").astype(np.uint8)


@inline
def append_lanes(picks: Any, count: int, first: int, mask: int) -> int:
    """Append `first + i` for each bit i of a tile's mask, and return the new count."""
    for shift in range(0, TILE, 8):
        byte = (mask >> shift) & 255
        store(picks, count, convert(load(_ONES_OF_BYTE, 8 * byte, 8), np.uint32) + (first + shift))
        count += count_ones(byte)
    return count


@inline
def lanes_before(stop: int, first: int) -> int:
    """The mask of the lanes, in the tile that starts at `first`, that lie before `stop`."""
    return ALL_LANES if stop - first >= TILE else (1 << (stop - first)) - 1
