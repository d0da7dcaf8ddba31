"""The vector type, and helpers that write LLVM vector IR for it."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from dkmeans.kernels.target import HAS_PAIR_DOT, WIDTH

I32, I64 = ir.IntType(32), ir.IntType(64)
_PAIR_DOT = "llvm.x86.avx512.pmaddw.d.512" if WIDTH == 16 else "llvm.x86.avx2.pmadd.wd"


class Vector(types.Type):
    """A fixed number of lanes. LLVM splits it over as many registers as the CPU needs."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, kind.lanes))


class Emitter:
    """An IR builder, with the Numba types of the arguments and the result of one operation."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context, self.ir = context, builder
        self.kinds, self.result_kind = signature.args, signature.return_type
        self.result = context.get_value_type(self.result_kind)

    def argument(self, kind: Any, value: Any) -> Any:
        """Unwrap an argument: an array becomes a pointer to its first element."""
        if isinstance(kind, types.Array):
            return self.context.make_array(kind)(self.context, self.ir, value).data
        if isinstance(kind, types.Integer):
            return self.context.cast(self.ir, value, kind, types.int64)
        return value

    def as_vector(self, value: Any, kind: Any, target: Vector) -> Any:
        """Return a vector as it is, and a scalar in every lane."""
        if isinstance(kind, Vector):
            return value
        kind = types.int64 if isinstance(kind, types.Integer) else kind
        return self.splat(self.context.cast(self.ir, value, kind, target.dtype), target.lanes)

    def at(self, pointer: Any, offset: Any) -> Any:
        return self.ir.gep(pointer, [I64(offset) if isinstance(offset, int) else offset])

    def load(self, pointer: Any, kind: Any) -> Any:
        return self.ir.load(self.ir.bitcast(pointer, kind.as_pointer()), align=1)

    def store(self, value: Any, pointer: Any) -> None:
        self.ir.store(value, self.ir.bitcast(pointer, value.type.as_pointer()), align=1)

    def shuffle(self, first: Any, second: Any, lanes: Iterable[int]) -> Any:
        picks = list(lanes)
        return self.ir.shuffle_vector(first, second, ir.VectorType(I32, len(picks))(picks))

    def join(self, parts: list[Any]) -> Any:
        """Concatenate a power of two of equal vectors."""
        while len(parts) > 1:
            lanes = range(2 * parts[0].type.count)
            parts = [
                self.shuffle(a, b, lanes) for a, b in zip(parts[::2], parts[1::2], strict=True)
            ]
        return parts[0]

    def splat(self, scalar: Any, lanes: int) -> Any:
        one = self.ir.insert_element(
            ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, I32(0)
        )
        return self.shuffle(one, one, [0] * lanes)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, kind, name), arguments)

    def math(self, name: str, *vectors: Any) -> Any:
        """Call one of LLVM's lane-wise float functions."""
        kind = vectors[0].type
        return self.call(f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}", kind, *vectors)

    def add_pair_dots(self, so_far: Any, first: Any, second: Any) -> Any:
        """Add to each 32-bit lane the dot product of two others, as pairs of int16 values."""
        b, lanes = self.ir, so_far.type.count
        if not HAS_PAIR_DOT:
            half = so_far.type([16] * lanes)
            lows = [b.ashr(b.shl(words, half), half) for words in (first, second)]
            highs = [b.ashr(words, half) for words in (first, second)]
            return b.add(b.add(so_far, b.mul(*lows)), b.mul(*highs))
        shorts, sums = ir.VectorType(ir.IntType(16), 2 * WIDTH), []
        for start in range(0, lanes, WIDTH):
            old, *both = (
                self.shuffle(v, v, range(start, start + WIDTH)) for v in (so_far, first, second)
            )
            # LLVM fuses these two into one VNNI instruction where the CPU has it.
            dots = self.call(_PAIR_DOT, old.type, *(b.bitcast(words, shorts) for words in both))
            sums.append(b.add(old, dots))
        return self.join(sums)

    def pick(self, comparison: str, first: Any, second: Any) -> Any:
        """The lane-wise minimum or maximum; `second` where either is NaN."""
        is_float = not isinstance(first.type.element, ir.IntType)
        compare = self.ir.fcmp_ordered if is_float else self.ir.icmp_signed
        return self.ir.select(compare(comparison, first, second), first, second)

    def across(self, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
        """Combine the lanes into one."""
        lanes = vector.type.count
        for level in range(lanes.bit_length() - 1):
            swapped = self.shuffle(vector, vector, [i ^ (1 << level) for i in range(lanes)])
            vector = combine(vector, swapped)
        return self.ir.extract_element(vector, I32(0))

    def prefetch(self, pointer: Any) -> None:
        address = self.ir.bitcast(pointer, ir.IntType(8).as_pointer())
        self.call("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))

    def variable(self, value: Any) -> Any:
        return cgutils.alloca_once_value(self.ir, value)


def lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt `emit(emitter, *arguments)` to Numba's code generator."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emitter = Emitter(context, builder, signature)
        result = emit(emitter, *map(emitter.argument, signature.args, values, strict=True))
        return context.get_dummy_value() if result is None else result

    return generate


def operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make `emit(emitter, *arguments)` callable from kernels; `result` maps types to its type."""

    def define(emit: Callable[..., Any]) -> Any:
        @functools.wraps(emit)
        def typer(_context: Any, *kinds: Any) -> Any:
            return result(*kinds)(*kinds), lowering(emit)

        return intrinsic(prefer_literal=True)(typer)

    return define


def nothing(*_kinds: Any) -> Any:
    """The result type of an operation that is run for its effect."""
    return types.void
