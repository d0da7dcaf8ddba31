"""Rows of any dtype, widened a vector at a time, so that one compiled kernel serves them all."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from dkmeans.kernels.arrays import Array, Index
from dkmeans.kernels.emit import I32, I64, Emitter, Vector, operation
from dkmeans.kernels.jit import inline
from dkmeans.kernels.target import LANES
from dkmeans.kernels.vectors import prefetch

DTYPES = tuple(map(np.dtype, ("f4", "f8", "u1", "f2", "u2", "u4", "u8", "i1", "i2", "i4", "i8")))
_CODES = {dtype: 1 << place for place, dtype in enumerate(DTYPES)}
PREFETCH_BYTES = 1024
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)


class Rows(NamedTuple):
    """A C-ordered matrix as bytes, with a bit for the place of its dtype in DTYPES."""

    data: Array
    n_rows: int
    n_columns: int
    code: int
    itemsize: int


def as_rows(matrix: Array) -> Rows:
    """View a C-ordered matrix, whose dtype is in DTYPES, as a kernel's argument."""
    # Read-only, so that one signature serves read-only input and any other.
    data = np.frombuffer(matrix.data.toreadonly(), np.uint8)
    return Rows(data, len(matrix), matrix.shape[1], _CODES[matrix.dtype], matrix.itemsize)


@inline
def as_singles(rows: Rows) -> Rows:
    """The rows, taken to be float32. With the dtype a constant, `widen` has nothing to test."""
    return Rows(rows.data, rows.n_rows, rows.n_columns, np.int64(1), np.int64(4))  # type: ignore[arg-type]


@inline
def prefetch_row(rows: Rows, row: Index) -> None:
    """Ask for the start of a row; the CPU follows a long one by itself."""
    row_bytes = rows.n_columns * rows.itemsize
    for byte in range(0, min(row_bytes, PREFETCH_BYTES), 64):
        prefetch(rows.data, row * row_bytes + byte)
    prefetch(rows.data, row * row_bytes + min(row_bytes, PREFETCH_BYTES) + 16)


def _widen_half(e: Emitter, halves: Any) -> Any:
    """Convert float16 by its bits: not every CPU has the instruction."""
    words = ir.VectorType(I32, LANES)
    singles = ir.VectorType(ir.FloatType(), LANES)
    word = e.ir.sext(halves, words)
    moved = e.ir.and_(e.ir.shl(word, words([13] * LANES)), words([0x8FFFE000] * LANES))
    value = e.ir.fmul(
        e.ir.fpext(e.ir.bitcast(moved, singles), _DOUBLES), _DOUBLES([2.0**112] * LANES)
    )
    exponent = words([0x7C00] * LANES)
    finite = e.ir.icmp_unsigned("!=", e.ir.and_(word, exponent), exponent)
    return e.ir.select(finite, value, _DOUBLES([float("nan")] * LANES))


def _widen(e: Emitter, address: Any, dtype: np.dtype[Any]) -> Any:
    if dtype == np.float64:
        return e.load(address, _DOUBLES)
    if dtype == np.float32:
        return e.ir.fpext(e.load(address, ir.VectorType(ir.FloatType(), LANES)), _DOUBLES)
    raw = e.load(address, ir.VectorType(ir.IntType(8 * dtype.itemsize), LANES))
    if dtype == np.float16:
        return _widen_half(e, raw)
    return (e.ir.uitofp if dtype.kind == "u" else e.ir.sitofp)(raw, _DOUBLES)


def _safe_address(e: Emitter, rows: Any, offset: Any) -> Any:
    """The address of an element, or of a zero-padded copy if a vector there might pass the end."""
    b = e.ir
    data = e.context.make_array(e.kinds[0][0])(e.context, b, b.extract_value(rows, 0))
    start = b.mul(offset, b.extract_value(rows, 4))
    address, left = e.variable(e.at(data.data, start)), b.sub(data.nitems, start)
    with b.if_then(b.icmp_signed("<", left, I64(8 * LANES)), likely=False):
        spare = b.bitcast(e.variable(_DOUBLES([0.0] * LANES)), data.data.type)
        with cgutils.for_range(b, left) as byte:
            # Atomic, or LLVM would call memcpy here and spill every caller's vectors around it.
            value = b.load_atomic(e.at(b.load(address), byte.index), "monotonic", 1)
            b.store(value, e.at(spare, byte.index))
        b.store(spare, address)
    return b.load(address)


@operation(lambda _rows, _offset: Vector(types.float64, LANES))
def widen(e: Emitter, rows: Any, offset: Any) -> Any:
    """LANES elements as float64. They run on into the next row, and are zero past the last."""
    address = _safe_address(e, rows, offset)
    result = cgutils.alloca_once(e.ir, _DOUBLES)
    done = e.ir.append_basic_block("widened")
    # Tests of bits, which LLVM leaves alone: a jump table is slow where CPUs guard indirect jumps.
    for dtype, code in _CODES.items():
        is_this = e.ir.icmp_signed("!=", e.ir.and_(e.ir.extract_value(rows, 3), I64(code)), I64(0))
        with e.ir.if_then(is_this, likely=True):
            e.ir.store(_widen(e, address, dtype), result)
            e.ir.branch(done)
    e.ir.unreachable()
    e.ir.position_at_end(done)
    return e.ir.load(result)
