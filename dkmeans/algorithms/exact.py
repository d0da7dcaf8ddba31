"""Which binary places a matrix uses, and the integer digits that sum it without rounding."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dkmeans.errors import LARGEST_VALUE
from dkmeans.kernels.arrays import Array, Floats, Ints, Longs, round_up
from dkmeans.kernels.rows import as_rows
from dkmeans.kernels.scan import scan_range, scan_sums
from dkmeans.kernels.sparse_rows import sparse_view
from dkmeans.kernels.sums import N_LIMBS, add_to_limbs
from dkmeans.kernels.target import LANES

_MANTISSA_BITS = 52
_LOWEST_EXPONENT = -1074


class Range(NamedTuple):
    """Each column's bounds, and the binary places in use: 2**bottom divides every value."""

    lows: Floats
    highs: Floats
    top: int  # Every magnitude is below 2**top.
    bottom: int

    def union(self, other: Range) -> Range:
        return Range(
            np.minimum(self.lows, other.lows),
            np.maximum(self.highs, other.highs),
            max(self.top, other.top),
            min(self.bottom, other.bottom),
        )


def _exponent(pattern: int) -> int:
    return max(pattern >> _MANTISSA_BITS, 1) - 1023


_TOO_LARGE = int(np.float64(LARGEST_VALUE).view(np.int64))


def range_of(matrix: Array) -> Range | None:
    """The range of a C-ordered matrix; None if a value is NaN, infinite or too large."""
    n_columns = matrix.shape[1]
    if (sparse := sparse_view(matrix)) is not None:  # One range for all columns.
        found = range_of(np.append(sparse.values, 0)[:, None])
        return found and found._replace(
            lows=found.lows.repeat(n_columns), highs=found.highs.repeat(n_columns)
        )
    extremes = np.empty((2, math.lcm(n_columns, LANES)))
    extremes[0], extremes[1] = np.inf, -np.inf
    patterns = np.empty((3, LANES), np.int64)
    scan_range(as_rows(matrix), extremes, patterns)
    largest, smallest, unions = patterns.tolist()
    if max(largest) > _TOO_LARGE:
        return None
    # Adding zero makes -0.0 positive, which would otherwise win or lose by the order of rows.
    lows, highs = extremes.reshape(2, -1, n_columns) + 0.0
    top, bottom = _LOWEST_EXPONENT, -_LOWEST_EXPONENT
    if max(largest):
        spare_bits = min(_trailing_zeros(union | 1 << _MANTISSA_BITS) for union in unions)
        top = _exponent(max(largest)) + 1
        bottom = _exponent(min(smallest) + 1) - _MANTISSA_BITS + spare_bits
    return Range(lows.min(axis=0), highs.max(axis=0), top, bottom)


def _trailing_zeros(word: int) -> int:
    return (word & -word).bit_length() - 1


def digit_bits(n_terms: int) -> int:
    """The most bits that a digit may have, if `n_terms` pairs of them are to fit an int64."""
    return min(50, 61 - n_terms.bit_length())


def digit_units(top: int, bottom: int, bits: int) -> list[int]:
    """The exponents of the digits that cover the binary places from `top` to `bottom`."""
    count = max(1, -(-(top - max(bottom, _LOWEST_EXPONENT)) // bits))
    return [max(top - bits * place, _LOWEST_EXPONENT) for place in range(1, count + 1)]


def exact_sums(matrix: Array, found: Range, power: int = 1) -> Array:
    """Each column's sum (power 1) or sum of squares (power 2), as fractions."""
    shift = min(470 - found.top, 1000)  # Gives squares the most room that a float64 has.
    top, bottom = power * (found.top + shift), power * (found.bottom + shift)
    units = digit_units(top, bottom, digit_bits(len(matrix)))
    totals = np.zeros((len(units), round_up(matrix.shape[1], LANES)), np.int64)
    scan_sums(as_rows(matrix), 2.0**shift, power == 2, np.ldexp(1.0, units), totals)
    places = np.array([1 << (unit - units[-1]) for unit in units], object)
    sums: Array = places @ totals[:, : matrix.shape[1]].astype(object)
    sums *= Fraction(2) ** (units[-1] - power * shift)
    return sums


class Sums(NamedTuple):
    """Several exact sums of floats whose range is not known."""

    limbs: Longs

    @classmethod
    def zeros(cls, count: int) -> Sums:
        return cls(np.zeros((count, N_LIMBS), np.int64))

    def add(self, values: Floats, which: Ints | None = None) -> None:
        which = np.zeros(len(values), np.int32) if which is None else which
        add_to_limbs(values.view(np.int64), which, self.limbs)
        carried = self.limbs[:, :-1] >> 40
        self.limbs[:, :-1] -= carried << 40
        self.limbs[:, 1:] += carried << 8

    def plus(self, other: Sums) -> Sums:
        return Sums(self.limbs + other.limbs)

    def exact(self, which: int) -> Fraction:
        limbs = enumerate(self.limbs[which].tolist())
        return Fraction(sum(limb << 32 * place for place, limb in limbs if limb), 2**1075)

    def rounded(self) -> Floats:
        return np.array([float(self.exact(which)) for which in range(len(self.limbs))])
