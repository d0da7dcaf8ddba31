"""Codes: centred, scaled rows in the short form that the filter scores."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from dkmeans.kernels.arrays import Floats, Ints, Singles, aligned, padded, round_up
from dkmeans.kernels.jit import inline, kernel
from dkmeans.kernels.rows import Rows, as_singles, widen
from dkmeans.kernels.target import HAS_PAIR_DOT, LANES, TILE
from dkmeans.kernels.tiles import transpose
from dkmeans.kernels.vectors import (
    bitmask,
    bits,
    convert,
    full,
    lanes_before,
    load,
    load_as,
    maximum,
    muladd,
    prefetch,
    sqrt,
    store,
    total,
    where,
)

CODE_LENGTH = 32000.0  # Of an int16 code: no value passes 2^15, and no dot product 2^31.
TINY = 2.0**-40  # Lengths below this are noise to the filter.
HUGE_SQUARE = 2.0**120  # Squared lengths above this might overflow float32 in a score.
_MIN_PAIRED_COLUMNS = 12
_PAIRED_LANES = 2 * LANES
_ROUNDER = 1.5 * 2.0**23  # Adding it leaves the nearest integer in a float32's low bits.
_ROUNDER_BITS = 0x4B400000
_IN_ORDER = np.arange(TILE, dtype=np.uint32)


class Codes(NamedTuple):
    """Row i stands for `words[i]` as float32, or for `steps[i] * words[i]` as int16 pairs."""

    words: Ints
    squares: Singles  # The squared length of what each row stands for.
    steps: Singles
    used: int  # Words in a row, without padding.
    paired: bool
    tiled: bool  # Each TILE rows are stored transposed, which suits passes that skip no rows.


class Slack(NamedTuple):
    """The filter's error: see "The filter's bounds" in docs/arithmetic.md."""

    square: float
    length: float
    grow: float
    shrink: float
    plain_ratio: float
    plain_square: float
    lead: float


def is_paired(n_columns: int) -> bool:
    return HAS_PAIR_DOT and n_columns >= _MIN_PAIRED_COLUMNS


@functools.cache
def code_words(n_columns: int) -> int:
    return round_up(n_columns, _PAIRED_LANES) // 2 if is_paired(n_columns) else n_columns


def empty_codes(n_rows: int, n_columns: int, tiled: bool = False) -> Codes:
    paired, stride = is_paired(n_columns), code_words(n_columns)
    n_rows = round_up(n_rows, TILE)
    spare = -(-LANES // stride)  # Vectors run over the end of the last row.
    return Codes(
        aligned((n_rows + spare, stride), np.int32),
        np.zeros(n_rows, np.float32),
        np.zeros(n_rows if paired else 0, np.float32),
        -(-n_columns // 2) if paired else n_columns,
        paired,
        tiled,
    )


def encoding_buffer(n_columns: int) -> Singles:
    return aligned((TILE, round_up(n_columns, _PAIRED_LANES)), np.float32)


@functools.cache
def filter_slack(n_columns: int) -> Slack:
    if is_paired(n_columns):
        alpha, beta = 2.0**-21, 0.53 * math.sqrt(n_columns) / CODE_LENGTH + 2.0**-22
    else:
        alpha, beta = 1.1 * (n_columns + 3) * 2.0**-24, 2.0**-23
    square, length = 5.5 * alpha, 2.1 * beta
    grow = (1 + beta) / math.sqrt(1 - 5 * alpha) + 2.0**-20
    shrink = (1 - beta) / math.sqrt(1 + 5 * alpha) - 2.0**-20
    ratio = (1 + 4 * beta) * (grow / shrink) ** 2 + 2.0**-20
    plain_square = (1 + ratio) * square + 5 * (1 + 1 / (4 * beta)) * (length / shrink) ** 2
    return Slack(square, length, grow, shrink, ratio, plain_square, 2.2 * beta + 2 * alpha)


class Frame(NamedTuple):
    """The origin and factors, in the forms that encoding reads fastest."""

    origin: Floats  # Padded to whole vectors; or for float codes, repeated to make whole vectors.
    factors: Floats
    singles: Singles  # Both as float32, padded; empty if that would lose anything that matters.


def frame_of(origin: Floats, factors: Floats) -> Frame:
    n_columns, none = len(origin), np.zeros((2, 0), np.float32)
    if not is_paired(n_columns):
        copies = LANES // math.gcd(n_columns, LANES)
        return Frame(np.concatenate([origin] * copies), np.concatenate([factors] * copies), none)
    singles = aligned((2, round_up(n_columns, _PAIRED_LANES)), np.float32)
    singles[:, :n_columns] = np.clip([origin, factors], -(2.0**100), 2.0**100)
    is_exact = (singles[0, :n_columns] == origin).all()
    in_range = factors.max() < 2.0**100 and factors[factors > 0].min() > 2.0**-100
    return Frame(padded(origin), padded(factors), singles if is_exact and in_range else none)


@inline
def _encode_floats(
    rows: Rows, start: int, size: int, frame: Frame, codes: Codes, buffer: Singles
) -> None:
    """Treat a tile's rows as one long run of values, then sum their squares across the lanes."""
    first, j = start * rows.n_columns, 0
    for at in range(first, first + size * rows.n_columns, LANES):
        values = (widen(rows, at) - load(frame.origin, j, LANES)) * load(frame.factors, j, LANES)
        store(codes.words, at, convert(values, np.float32))
        j = j + LANES if j + LANES < len(frame.origin) else 0
    transpose(codes.words, start, codes.used, codes.used, _IN_ORDER, 0, buffer)
    squares = full(0, np.float32, TILE)
    for word in range(0, codes.used * TILE, TILE):
        squares = muladd(load(buffer, word, TILE), load(buffer, word, TILE), squares)
    store(codes.squares, start, squares)


@inline
def _center(rows: Rows, row: int, frame: Frame, buffer: Singles, at: int) -> Any:
    """Write a centred, scaled row to the buffer, and return its squared length."""
    first, width = row * rows.n_columns, buffer.shape[1]
    if (
        rows.code == as_singles(rows).code
        and frame.singles.shape[1]
        and 4 * (first + width) <= len(rows.data)
    ):
        wide_squares = full(0, np.float32, _PAIRED_LANES)
        for j in range(0, width, _PAIRED_LANES):
            values = load_as(rows.data, 4 * (first + j), np.float32, _PAIRED_LANES)
            values = (values - load(frame.singles, j, _PAIRED_LANES)) * load(
                frame.singles, width + j, _PAIRED_LANES
            )
            wide_squares = muladd(values, values, wide_squares)
            store(buffer, at + j, values)
        return total(wide_squares)
    squares = full(0, np.float32, LANES)
    store(buffer, at + width - LANES, squares)  # Padding that the row may not reach.
    for j in range(0, rows.n_columns, LANES):
        exact = (widen(rows, first + j) - load(frame.origin, j, LANES)) * load(
            frame.factors, j, LANES
        )
        rounded = convert(exact, np.float32)
        squares = muladd(rounded, rounded, squares)
        store(buffer, at + j, rounded)
    return total(squares)


@inline
def _encode_pairs(
    rows: Rows, start: int, size: int, frame: Frame, codes: Codes, buffer: Singles
) -> None:
    stride, width = codes.words.shape[1], buffer.shape[1]
    for i in range(size):
        codes.squares[np.uint64(start + i)] = _center(rows, start + i, frame, buffer, i * width)
    squares = load(codes.squares, start, TILE)
    steps = maximum(sqrt(squares), TINY) * (1 / CODE_LENGTH)
    store(codes.steps, start, 1 / steps)
    for i in range(size):
        at = np.uint64(start + i)
        exact_squares = full(0, np.int32, _PAIRED_LANES)
        for j in range(0, width, _PAIRED_LANES):
            prefetch(rows.data, ((start + TILE + i) * rows.n_columns + j) * rows.itemsize)
            scaled = muladd(load(buffer, i * width + j, _PAIRED_LANES), codes.steps[at], _ROUNDER)
            code = bits(scaled) - _ROUNDER_BITS
            exact_squares += code * code
            store(codes.words, (start + i) * stride + (j >> 1), convert(code, np.int16))
        codes.squares[at] = total(exact_squares)
    coded = load(codes.squares, start, TILE) * steps * steps
    store(codes.squares, start, where(squares < HUGE_SQUARE, coded, squares))
    store(codes.steps, start, steps)
    if codes.tiled:
        transpose(codes.words, start, stride, codes.used, _IN_ORDER, 0, buffer)


@kernel
def encode(rows: Rows, frame: Frame, codes: Codes, buffer: Singles) -> bool:
    """Fill `codes`, and say whether every row is finite and short enough for the filter."""
    out_of_range = 0
    for start in range(0, rows.n_rows, TILE):
        size = min(TILE, rows.n_rows - start)
        if codes.paired:
            _encode_pairs(rows, start, size, frame, codes, buffer)
        else:
            _encode_floats(rows, start, size, frame, codes, buffer)
        for word in range(0, codes.used * TILE if codes.tiled else 0, TILE):
            store(codes.words, start * codes.words.shape[1] + word, load(buffer, word, TILE))
        in_range = bitmask(load(codes.squares, start, TILE) < HUGE_SQUARE)
        out_of_range |= ~in_range & lanes_before(rows.n_rows, start)
    return out_of_range == 0
