"""One look at every value: ranges, a hash, and exact moments."""

import numpy as np

from dkmeans.kernels.arrays import Floats, Longs
from dkmeans.kernels.jit import inline, kernel
from dkmeans.kernels.rows import Rows, widen
from dkmeans.kernels.sums import add_into, exact_product, peel
from dkmeans.kernels.target import LANES
from dkmeans.kernels.vectors import Vec, bits, full, load, maximum, minimum, store, where

_MAGNITUDE = 2**63 - 1
_PLACES = np.arange(LANES)
# SplitMix64's constants (Steele, Lea and Flood 2014), as signed numbers.
_GOLDEN, _MIX_1, _MIX_2 = (
    value - 2**64 for value in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


@kernel
def scan_range(rows: Rows, extremes: Floats, patterns: Longs) -> None:
    """Narrow `extremes` (lows and highs, over whole rows and whole vectors) to the values.

    `patterns` gets three vectors of bits: the largest magnitude, the smallest but zero, less
    one, and the union of all.
    """
    size, period = rows.n_rows * rows.n_columns, extremes.shape[1]
    largest = union = full(0, np.int64, LANES)
    smallest = full(_MAGNITUDE, np.int64, LANES)
    j = 0
    for at in range(0, size, LANES):
        values = widen(rows, at)
        magnitude = bits(values) & _MAGNITUDE
        largest, union = maximum(largest, magnitude), union | magnitude
        smallest = minimum(smallest, (magnitude - 1) & _MAGNITUDE)
        if at + LANES > size:
            values = where(load(_PLACES, 0, LANES) < size - at, values, np.nan)
        store(extremes, j, minimum(values, load(extremes, j, LANES)))
        store(extremes, period + j, maximum(values, load(extremes, period + j, LANES)))
        j = j + LANES if j + LANES < period else 0
    store(patterns, 0, largest)
    store(patterns, LANES, smallest)
    store(patterns, 2 * LANES, union)


@inline
def _scramble(words: Vec, multiplier: int) -> Vec:
    return (words ^ (words >> 31)) * multiplier


@kernel
def scan_hash(rows: Rows, first_row: int, sums: Longs) -> None:
    """Sum two hashes of each value and its place in the whole input, so blocks add up."""
    size = rows.n_rows * rows.n_columns
    keys = (load(_PLACES, 0, LANES) + (first_row * rows.n_columns + 1)) * _GOLDEN
    stride = full(_GOLDEN, np.int64, LANES) * LANES
    first = second = full(0, np.int64, LANES)
    for at in range(0, size, LANES):
        mixed = _scramble(_scramble(bits(widen(rows, at)) ^ keys, _MIX_1), _MIX_2)
        if at + LANES > size:
            mixed = where(load(_PLACES, 0, LANES) < size - at, mixed, 0)
        first += mixed ^ (mixed >> 27)
        second += mixed ^ (mixed >> 41)
        keys += stride
    store(sums, 0, first)
    store(sums, LANES, second)


@kernel
def scan_sums(rows: Rows, scale: float, squared: bool, units: Floats, totals: Longs) -> None:
    """Add the digits of the scaled values, or of their squares, to `totals[digit, column]`."""
    for row in range(rows.n_rows):
        for j in range(0, rows.n_columns, LANES):
            values = widen(rows, row * rows.n_columns + j) * scale
            high, low = exact_product(values, values if squared else full(1, np.float64, LANES))
            for place in range(len(units)):
                digit, high = peel(high, units[place])
                low_digit, low = peel(low, units[place])
                add_into(totals, place * totals.shape[1] + j, digit + low_digit)
