"""Exact sums by cluster, as integer digits, so that order does not matter and rows can leave.

A cluster's line of totals holds the digits of its weighted column sums, then those of its
weighted squared distances to an anchor, then those of its weight, then its count.
"""

from typing import Any, NamedTuple

import numpy as np

from dkmeans.kernels.arrays import Array, Floats, Index, Ints, Longs
from dkmeans.kernels.jit import inline, kernel
from dkmeans.kernels.rows import PREFETCH_BYTES, Rows, as_singles, prefetch_row, widen
from dkmeans.kernels.target import LANES, TILE
from dkmeans.kernels.vectors import (
    Vec,
    append_lanes,
    bitmask,
    bits,
    convert,
    fma,
    full,
    lanes_before,
    load,
    maximum,
    minimum,
    muladd,
    rint,
    store,
    total,
)

ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in a float64's low bits.
_ROUNDER_BITS = 0x4338000000000000
MOVES_AT_ONCE = 2048


class Digits(NamedTuple):
    """The value of one step of each digit in a line of totals, largest first."""

    column_units: Floats
    scalar_scales: Floats  # (2, digits): 1 / unit, and the same of the digit before, or 0.
    n_square_digits: int  # The remaining scalar digits are the weight's; none if unweighted.
    radix: float
    weight_scale: float


def line_length(n_padded_columns: int, digits: Digits) -> int:
    scalars: int = digits.scalar_scales.shape[1]
    return len(digits.column_units) * n_padded_columns + scalars + LANES


@inline
def add_into(totals: Longs, at: Index, digit: Vec) -> None:
    store(totals, at, load(totals, at, LANES) + digit)


@inline
def exact_product(first: Vec, second: Any) -> Any:
    """The rounded product, and what the rounding lost."""
    product = first * second
    return product, fma(first, second, 0 - product)


@inline
def peel(value: Vec, unit: float) -> Any:
    """Split off the nearest multiple of `unit`: return it in units, and what is left."""
    rounder = full(ROUNDER * unit, np.float64, LANES)
    rounded = value + rounder
    return bits(rounded) - bits(rounder), value - (rounded - rounder)


@inline
def scalar_digits(value: float, digits: Digits, first: int) -> Vec:
    """LANES digits of one number at once."""
    scales = digits.scalar_scales
    down_to_here = rint(load(scales, first, LANES) * value)
    above = rint(load(scales, scales.shape[1] + first, LANES) * value)
    return bits(muladd(above, -digits.radix, down_to_here) + ROUNDER) - _ROUNDER_BITS


@inline
def _move(
    rows: Rows, row: Index, weight: float, old: Index, new: Index,
    anchors: Floats, factors: Floats, digits: Digits, totals: Longs,
    weighted: Any, n_places: Index,
) -> None:  # fmt: skip
    """Add a row to cluster `new`, and take it from `old` unless that is negative."""
    width, n_scalars = len(factors), digits.scalar_scales.shape[1]
    joins, leaves = new * totals.shape[1], old * totals.shape[1]
    to_new = to_old = full(0, np.float64, LANES)
    for j in range(0, rows.n_columns, LANES):
        values = widen(rows, row * rows.n_columns + j)
        gap = (values - load(anchors, new * width + j, LANES)) * load(factors, j, LANES)
        to_new += gap * gap
        if old >= 0:
            gap = (values - load(anchors, old * width + j, LANES)) * load(factors, j, LANES)
            to_old += gap * gap
        high = low = values
        if weighted:
            high, low = exact_product(values, weight)
        for place in range(n_places):
            digit, high = peel(high, digits.column_units[place])
            if weighted:
                low_digit, low = peel(low, digits.column_units[place])
                digit += low_digit
            add_into(totals, joins + place * width + j, digit)
            if old >= 0:
                add_into(totals, leaves + place * width + j, 0 - digit)
    at = n_places * width
    gained, lost = weight * total(to_new), weight * total(to_old)
    for first in range(0, n_scalars, LANES):
        if first == digits.n_square_digits:
            gained = lost = weight
        add_into(totals, joins + at + first, scalar_digits(gained, digits, first))
        if old >= 0:
            add_into(totals, leaves + at + first, 0 - scalar_digits(lost, digits, first))
    totals[np.uint64(new), np.uint64(at + n_scalars)] += 1
    if old >= 0:
        totals[np.uint64(old), np.uint64(at + n_scalars)] -= 1


@kernel
def retally(
    rows: Rows, weights: Floats, slots: Ints, counted: Ints, labels: Ints,
    anchors: Floats, factors: Floats, digits: Digits, totals: Longs, moves: Array,
) -> None:  # fmt: skip
    """Move each row whose slot is not the one it is `counted` in (-1: in none)."""
    row_bytes = rows.n_columns * rows.itemsize
    ahead = max(2 * PREFETCH_BYTES // max(row_bytes, 96), 1)
    n_places, singles = len(digits.column_units), as_singles(rows)
    is_plain = rows.code == singles.code and len(weights) == 0
    at = 0
    while at < rows.n_rows:
        # List many moves first, so that their rows can be fetched ahead of their turn.
        start, n_moves = at, 0
        while at < min(rows.n_rows, start + 2**30) and n_moves < MOVES_AT_ONCE:
            changed = bitmask(load(slots, at, TILE) != load(counted, at, TILE))
            if changed:
                n_moves = append_lanes(
                    moves, n_moves, at - start, changed & lanes_before(rows.n_rows, at)
                )
            at += TILE
        for i in range(-ahead, n_moves):
            if i + ahead < n_moves:
                prefetch_row(rows, start + moves[np.uint64(i + ahead)])
            if i < 0:
                continue
            row = np.uint64(start + moves[i])
            weight = weights[row] * digits.weight_scale if len(weights) else 1.0
            old = np.int64(labels[np.uint32(counted[row])]) if counted[row] >= 0 else -1
            new = np.int64(labels[np.uint32(slots[row])])
            # The usual cases as constants, so that each is compiled with no loop or test in it.
            if is_plain and n_places == 1:
                _move(
                    singles,
                    np.int64(row),
                    1.0,
                    old,
                    new,
                    anchors,
                    factors,
                    digits,
                    totals,
                    np.bool_(False),
                    np.int64(1),
                )
            elif is_plain and n_places == 2:
                _move(
                    singles,
                    np.int64(row),
                    1.0,
                    old,
                    new,
                    anchors,
                    factors,
                    digits,
                    totals,
                    np.bool_(False),
                    np.int64(2),
                )
            else:
                _move(
                    rows,
                    np.int64(row),
                    weight,
                    old,
                    new,
                    anchors,
                    factors,
                    digits,
                    totals,
                    len(weights) > 0,
                    n_places,
                )
            counted[row] = slots[row]


@inline
def _add_exactly(high: Vec, low: Vec, term: Vec) -> Any:
    """Add to a number that is held as the sum of two floats (Knuth's two-sum)."""
    result = high + term
    taken = result - high
    return result, low + ((high - (result - taken)) + (term - taken))


@inline
def _add_digit(high: Vec, low: Vec, digit: Vec, unit: float) -> Any:
    below = digit & 0xFFFFFFFF  # Either half is exact as a float.
    high, low = _add_exactly(high, low, convert(digit - below, np.float64) * unit)
    return _add_exactly(high, low, convert(below, np.float64) * unit)


@kernel
def summarise(
    totals: Longs, digits: Digits, anchors: Floats, centers: Floats, factors: Floats,
    box: Floats, means: Floats, figures: Floats,
) -> None:  # fmt: skip
    """Turn totals into `means`; a cluster of no weight keeps its centre.

    `figures` gets, for each cluster, its weight and its sums of squares about its anchor, about
    its mean, and about its centre.
    """
    width, scales = len(factors), digits.scalar_scales[0]
    at = len(digits.column_units) * width
    zero = full(0, np.float64, LANES)
    for cluster in range(len(totals)):
        line = totals[cluster]
        squares, weight, weight_low = 0.0, zero, zero
        for place in range(len(scales)):
            if place < digits.n_square_digits:
                squares += line[at + place] / scales[place]
            else:
                digit = full(line[at + place], np.int64, LANES)
                weight, weight_low = _add_digit(weight, weight_low, digit, 1 / scales[place])
        if len(scales) == digits.n_square_digits:
            weight = full(line[at + len(scales)], np.float64, LANES)
        weight, weight_low = _add_exactly(weight, zero, weight_low)
        mass = total(weight) / LANES
        to_anchor = to_center = zero
        for j in range(0, width, LANES):
            center = load(centers, cluster * width + j, LANES)
            if mass <= 0:
                store(means, cluster * width + j, center)
                continue
            high = low = zero
            for place in range(len(digits.column_units)):
                digit = load(line, place * width + j, LANES)
                high, low = _add_digit(high, low, digit, digits.column_units[place])
            mean = high / weight
            rest = (fma(0 - mean, weight, high) + (low - mean * weight_low)) / weight
            inside = minimum(maximum(mean + rest, load(box, j, LANES)), load(box, width + j, LANES))
            store(means, cluster * width + j, inside)
            gap = (mean - load(anchors, cluster * width + j, LANES) + rest) * load(
                factors, j, LANES
            )
            to_anchor += gap * gap
            gap = (mean - center + rest) * load(factors, j, LANES)
            to_center += gap * gap
        within = squares - mass * total(to_anchor)
        figures[0, cluster], figures[1, cluster] = mass, squares
        figures[2, cluster] = max(within, 0.0)
        figures[3, cluster] = max(within + mass * total(to_center), 0.0)


N_LIMBS = 67


@kernel
def add_to_limbs(words: Longs, labels: Ints, limbs: Longs) -> None:
    """Add floats of any size, given as their bits, to `limbs[label]`.

    Limb i counts steps of 2 ** (32 i - 1075). Carry before 2 ** 31 more have been added.
    """
    for i in range(len(words)):
        exponent = (words[i] >> 52) & 2047
        mantissa = (words[i] & (2**52 - 1)) | (exponent > 0) << 52
        exponent, sign = max(exponent, 1), (words[i] >> 63) | 1
        line, place, shift = np.uint64(labels[i]), exponent >> 5, exponent & 31
        above = mantissa >> (32 - shift)
        limbs[line, np.uint64(place)] += sign * ((mantissa << shift) & 0xFFFFFFFF)
        limbs[line, np.uint64(place + 1)] += sign * (above & 0xFFFFFFFF)
        limbs[line, np.uint64(place + 2)] += sign * (above >> 32)
