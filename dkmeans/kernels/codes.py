"""Codes: centred, scaled rows in the short form that the filter scores."""

import functools
import math
from typing import NamedTuple

import numpy as np

from dkmeans.kernels.arrays import Floats, Ints, Singles, aligned, round_up
from dkmeans.kernels.jit import kernel
from dkmeans.kernels.rows import Rows, widen
from dkmeans.kernels.target import HAS_PAIR_DOT, LANES, TILE
from dkmeans.kernels.tiles import transpose
from dkmeans.kernels.vectors import bits, convert, full, load, muladd, store, total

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
    return Slack(square, length, grow, shrink, ratio, plain_square)


@kernel
def encode(rows: Rows, origin: Floats, factors: Floats, codes: Codes, buffer: Singles) -> bool:
    """Fill `codes`, and say whether every row is finite and short enough for the filter."""
    stride, width = codes.words.shape[1], buffer.shape[1]
    in_range = True
    # A tile at a time, so that the square roots and divisions of its rows overlap.
    for start in range(0, rows.n_rows, TILE):
        size = min(TILE, rows.n_rows - start)
        for i in range(size):
            squares = full(0, np.float32, LANES)
            store(buffer, (i + 1) * width - LANES, squares)  # Padding that the row may not reach.
            for j in range(0, rows.n_columns, LANES):
                row = widen(rows, (start + i) * rows.n_columns + j)
                value = convert(
                    (row - load(origin, j, LANES)) * load(factors, j, LANES), np.float32
                )
                squares = muladd(value, value, squares)
                if codes.paired:
                    store(buffer, i * width + j, value)
                else:
                    store(codes.words, (start + i) * stride + j, value)
            square = total(squares)
            codes.squares[np.uint64(start + i)] = square
            in_range &= square < HUGE_SQUARE
        for i in range(size if codes.paired else 0):
            at = np.uint64(start + i)
            step = max(np.sqrt(codes.squares[at]), np.float32(TINY)) * np.float32(1 / CODE_LENGTH)
            inverse = np.float32(1) / step
            exact_squares = full(0, np.int32, _PAIRED_LANES)
            for j in range(0, width, _PAIRED_LANES):
                scaled = muladd(load(buffer, i * width + j, _PAIRED_LANES), inverse, _ROUNDER)
                code = bits(scaled) - _ROUNDER_BITS
                exact_squares += code * code
                store(codes.words, (start + i) * stride + (j >> 1), convert(code, np.int16))
            codes.steps[at] = step
            if codes.squares[at] < HUGE_SQUARE:
                codes.squares[at] = total(exact_squares) * np.float64(step) * np.float64(step)
        if codes.tiled:
            transpose(codes.words, start, stride, codes.used, _IN_ORDER, 0, buffer)
            for word in range(0, codes.used * TILE, TILE):
                store(codes.words, start * stride + word, load(buffer, word, TILE))
    return in_range
