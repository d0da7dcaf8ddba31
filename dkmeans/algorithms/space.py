"""The space in which distances are measured."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from dkmeans.kernels.arrays import Array, Floats, Ints, OwnsArrays, padded
from dkmeans.kernels.codes import Frame, frame_of
from dkmeans.kernels.distances import summing_plan

_EXTENT_BITS = 48  # The data's extent is about 2**48 units: high in float32's range, yet safe.


@dataclass(frozen=True)
class Space(OwnsArrays):
    """A distance is |(x - c) * factors| / unit. The arrays are padded to whole vectors.

    `unit` is a power of two, which changes no rounding but keeps squares in range. `origin`
    centres the filter's codes: it bears on speed, never on labels.
    """

    n_columns: int
    origin: Floats
    factors: Floats
    unit: float
    is_spherical: bool = False  # Rows have length 1, and so must centres.

    @cached_property
    def key(self) -> bytes:
        return self.origin.tobytes() + self.factors.tobytes()

    @cached_property
    def frame(self) -> Frame:
        return frame_of(self.origin[: self.n_columns], self.factors[: self.n_columns])

    @cached_property
    def plan(self) -> Ints:
        return summing_plan(self.n_columns)

    def allowed(self, centers: Floats) -> Floats:
        """The nearest places where centres may be. Given its own result, it changes no bit."""
        if not self.is_spherical:
            return centers
        largest = np.abs(centers).max(axis=1, keepdims=True)
        scaled = centers / np.where(largest > 0, largest, 1)
        lengths = np.sqrt(np.square(scaled).sum(axis=1, keepdims=True))
        is_off = (np.abs(lengths * largest - 1) > 1e-13) & (largest > 0)
        allowed: Floats = np.divide(scaled, lengths, out=centers.copy(), where=is_off)
        return allowed

    def points(self, rows: Array) -> Floats:
        """Rows, padded or not, as coordinates in which distance is plain Euclidean."""
        columns = slice(self.n_columns)
        points: Floats = (rows[:, columns] - self.origin[columns]) * self.factors[columns]
        return points


def space_for(typical: Array, lows: Floats, highs: Floats, factors: Floats) -> Space:
    """A space for rows that lie between `lows` and `highs`, of which `typical` are some."""
    extent = float(((highs - lows) * factors).max() or (np.abs(highs) * factors).max() or 1)
    room = 1000 - max(math.frexp(factors.max())[1], 0)
    unit = 2.0 ** min(_EXTENT_BITS - math.frexp(extent)[1], room)
    # Unlike a mean, it stays put beside outliers.
    median = np.sort(np.asarray(typical), axis=0)[len(typical) // 2]
    return Space(len(factors), padded(median), padded(factors * unit), unit)


def column_factors(n_rows: int, moments: Array | None, feature_weights: Floats) -> Floats:
    """What each column's differences are multiplied by. With moments, they give z-scores."""
    factors: Floats = np.sqrt(feature_weights)
    if moments is None:
        return factors
    variances = (moments[1] - moments[0] ** 2 / n_rows) / max(n_rows - 1, 1)
    factors /= [_root(variance) or 1.0 for variance in variances]
    return factors


def _root(square: Fraction) -> float:
    """The square root of a number that may itself lie outside float64's range."""
    half = (square.numerator.bit_length() - square.denominator.bit_length()) // 2
    return max(math.ldexp(math.sqrt(square / Fraction(4) ** half), half), 1e-280) if square else 0.0
