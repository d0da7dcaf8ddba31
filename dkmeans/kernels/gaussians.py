"""A mixture's responsibilities, and the sums that they weight, for a run of rows at a time."""

import math
from typing import Any, NamedTuple

import numpy as np

from dkmeans.kernels.arrays import Array, Floats, Index, Ints, Longs
from dkmeans.kernels.jit import inline, kernel, step
from dkmeans.kernels.panels import pack
from dkmeans.kernels.rows import Rows, widen
from dkmeans.kernels.sums import ROUNDER, add_into, peel
from dkmeans.kernels.target import FORM, LANES, TILE
from dkmeans.kernels.vectors import (
    Vec,
    append_lanes,
    bitmask,
    bits,
    convert,
    full,
    item,
    lanes_before,
    load,
    maximum,
    muladd,
    store,
    where,
)

RUN = 512  # Rows whose terms are added as floats. A run starts at a multiple of this.
WIDE = 32 if FORM == "avx512" else 8  # Rows at once: four such vectors stay in registers.
DIAGONAL, TIED, FULL = range(3)
_NEGLIGIBLE = 2.0**-50
_EXP_SERIES = np.array([1 / math.factorial(n) for n in range(12, -1, -1)])
_LOG_SERIES = np.array([2 / n for n in range(21, 0, -2)])
_LOG_2, _ROOT_HALF_BITS = math.log(2), 0x3FE6A09E667F3BCD


class Mixture(NamedTuple):
    form: int
    means: Floats
    offsets: Floats  # The log of each weight and normalising constant.
    # A row's distance from a component is that of `(x - place) * scales`, or for FULL,
    # `(x - place) @ whitener`. For TIED, x is first `(row - origin) @ whitener`.
    places: Floats
    scales: Floats
    whiteners: Floats  # (matrix, four outputs, input, 4) of upper triangles.
    origin: Floats
    ones: Floats


class Work(NamedTuple):
    points: Floats  # (RUN / WIDE, columns, WIDE)
    gaps: Floats  # (fours of columns, 4, WIDE)
    shares: Floats  # (components, RUN): the responsibilities.
    likelihoods: Floats
    labels: Ints
    picks: Array
    plain: Floats  # (RUN, padded columns): gaps from a mean,
    weighted: Floats  # and the same times the responsibilities.


class Moments(NamedTuple):
    """Exact sums of the runs' sums, about the means. The last axis but one is the digit."""

    form: int
    is_hard: bool  # Whether each row goes wholly to its best component.
    scale: float  # Of gaps.
    units: Floats
    firsts: Longs  # (components, 3, column vectors, digits, LANES): weight, gaps and squares.
    products: Longs  # (matrices, columns, column vectors, digits, LANES): lower triangles.


@inline
def _series(x: Vec, coefficients: Floats) -> Vec:
    result = x * 0 + coefficients[0]
    for i in range(1, len(coefficients)):
        result = muladd(result, x, coefficients[i])
    return result


@inline
def _exp(x: Vec) -> Vec:
    """For x <= 0. Below -600 it is 0, which keeps products clear of subnormal numbers."""
    rounded = muladd(maximum(x, -600), 1 / _LOG_2, ROUNDER)
    rest = muladd(rounded - ROUNDER, -_LOG_2, maximum(x, -600))
    return where(x > -600, bits(bits(_series(rest, _EXP_SERIES)) + (bits(rounded) << 52)), 0)


@inline
def _log(x: Vec) -> Vec:
    """For x >= 1."""
    exponent = (bits(x) - _ROOT_HALF_BITS) >> 52
    mantissa = bits(bits(x) - (exponent << 52))
    ratio = (mantissa - 1) / (mantissa + 1)
    return convert(exponent, np.float64) * _LOG_2 + ratio * _series(ratio * ratio, _LOG_SERIES)


@inline
def _whitened(values: Floats, at: Index, whiteners: Floats, matrix: Index, first: Index) -> Any:
    """Four columns of the product with a triangular matrix."""
    _, n_fours, n_columns, _ = whiteners.shape
    start = (matrix * n_fours + first // 4) * n_columns * 4
    a = b = c = d = full(0, np.float64, WIDE)
    for j in range(min(first + 4, n_columns)):
        column = load(values, at + j * WIDE, WIDE)
        a = muladd(column, item(whiteners, start + 4 * j), a)
        b = muladd(column, item(whiteners, start + 4 * j + 1), b)
        c = muladd(column, item(whiteners, start + 4 * j + 2), c)
        d = muladd(column, item(whiteners, start + 4 * j + 3), d)
    return a, b, c, d


@inline
def _diagonal_squares(values: Floats, at: Index, mixture: Mixture, component: Index) -> Vec:
    squares, n_columns = full(0, np.float64, WIDE), mixture.places.shape[1]
    for j in range(n_columns):
        gap = load(values, at + j * WIDE, WIDE) - item(mixture.places, component * n_columns + j)
        gap *= item(mixture.scales, component * n_columns + j)
        squares = muladd(gap, gap, squares)
    return squares


@inline
def _full_squares(work: Work, at: Index, mixture: Mixture, component: Index) -> Vec:
    squares, n_columns = full(0, np.float64, WIDE), mixture.places.shape[1]
    for j in range(n_columns):
        place = item(mixture.places, component * n_columns + j)
        store(work.gaps, j * WIDE, load(work.points, at + j * WIDE, WIDE) - place)
    for first in range(0, n_columns, 4):
        a, b, c, d = _whitened(work.gaps, np.int64(0), mixture.whiteners, component, first)
        squares = muladd(a, a, muladd(b, b, muladd(c, c, muladd(d, d, squares))))
    return squares


@step
def _expect(rows: Rows, start: int, count: int, mixture: Mixture, work: Work) -> None:
    """Fill in a run's shares, log-likelihoods and labels."""
    n_components, n_columns = mixture.places.shape
    n_panels = -(-count // WIDE)
    pack(rows, start, work.labels[:0], mixture.origin, mixture.ones, work.points[:n_panels])
    for row in range(0, count, WIDE):
        values, at = work.points, row * n_columns
        if mixture.form == TIED:
            for first in range(0, n_columns, 4):
                four = _whitened(values, at, mixture.whiteners, np.int64(0), first)
                for i in range(4):
                    store(work.gaps, (first + i) * WIDE, four[i])
            values, at = work.gaps, 0
        best, labels = full(-np.inf, np.float64, WIDE), full(0, np.int32, WIDE)
        for component in range(n_components):
            if mixture.form == FULL:
                squares = _full_squares(work, at, mixture, component)
            else:
                squares = _diagonal_squares(values, at, mixture, component)
            score = muladd(squares, -0.5, mixture.offsets[component])
            store(work.shares, component * RUN + row, score)
            labels = where(score > best, full(component, np.int32, WIDE), labels)
            best = maximum(score, best)
        sums = full(0, np.float64, WIDE)
        for place in range(row, n_components * RUN, RUN):
            share = _exp(load(work.shares, place, WIDE) - best)
            store(work.shares, place, share)
            sums += share
        store(work.likelihoods, row, best + _log(maximum(sums, 1)))
        store(work.labels, row, labels)
        sums = 1 / sums
        for place in range(row, n_components * RUN, RUN):
            store(work.shares, place, load(work.shares, place, WIDE) * sums)


@kernel
def score_rows(
    rows: Rows, mixture: Mixture, work: Work, labels: Ints, likelihoods: Floats, shares: Floats
) -> None:
    """Write each row's label, log-likelihood and, unless that array is empty, shares."""
    for start in range(0, rows.n_rows, RUN):
        count = min(RUN, rows.n_rows - start)
        _expect(rows, start, count, mixture, work)
        for i in range(count):
            row = np.uint64(start + i)
            labels[row], likelihoods[row] = work.labels[i], work.likelihoods[i]
        for i in range(count if len(shares) else 0):
            for component in range(shares.shape[1]):
                shares[np.uint64(start + i), component] = work.shares[component, i]


@inline
def _deposit(totals: Longs, place: Index, value: Vec, units: Floats) -> None:
    for i in range(len(units)):
        digit, value = peel(value, units[i])
        add_into(totals, (place * len(units) + i) * LANES, digit)


@step
def _add_products(work: Work, count: int, n_columns: int, moments: Moments, matrix: Index) -> None:
    """Add `weighted.T @ plain`, a square of LANES on a side at a time."""
    width, weighted = work.plain.shape[1], work.weighted
    for i in range(0, width, LANES):
        for j in range(0, i + 1, LANES):
            a = b = c = d = e = f = g = h = full(0, np.float64, LANES)
            for at in range(0, count * width, width):
                gap, left = load(work.plain, at + j, LANES), at + i
                a = muladd(gap, item(weighted, left), a)
                b = muladd(gap, item(weighted, left + 1), b)
                c = muladd(gap, item(weighted, left + 2), c)
                d = muladd(gap, item(weighted, left + 3), d)
                e = muladd(gap, item(weighted, left + 4), e)
                f = muladd(gap, item(weighted, left + 5), f)
                g = muladd(gap, item(weighted, left + 6), g)
                h = muladd(gap, item(weighted, left + 7), h)
            eight = a, b, c, d, e, f, g, h
            for n in range(LANES):
                if i + n < n_columns:
                    place = ((matrix * n_columns + i + n) * width + j) // LANES
                    _deposit(moments.products, place, eight[n], moments.units)


@inline
def _pick(work: Work, component: Index, count: Index, is_hard: bool) -> int:
    """List the rows that a component has a share of."""
    n_picks = 0
    for at in range(0, count, TILE):
        if is_hard:
            mask = bitmask(load(work.labels, at, TILE) == component)
            store(work.shares, component * RUN + at, full(1, np.float64, TILE))
        else:
            mask = bitmask(load(work.shares, component * RUN + at, TILE) > _NEGLIGIBLE)
        if mask:
            n_picks = append_lanes(work.picks, n_picks, at, mask & lanes_before(count, at))
    return n_picks


@kernel
def add_moments(
    rows: Rows, weights: Floats, mixture: Mixture, work: Work, moments: Moments, likelihoods: Floats
) -> None:
    """Add runs of rows to the moments, and write each run's weighted log-likelihood."""
    width, zero = work.plain.shape[1], full(0, np.float64, LANES)
    for start in range(0, rows.n_rows, RUN):
        count, likelihood = min(RUN, rows.n_rows - start), 0.0
        _expect(rows, start, count, mixture, work)
        for i in range(count):
            likelihood += work.likelihoods[i] * (item(weights, start + i) if len(weights) else 1)
        likelihoods[start // RUN] = likelihood
        for i in range(count if moments.form == TIED else 0):
            for j in range(0, width, LANES):
                gap = widen(rows, (start + i) * rows.n_columns + j) - load(mixture.origin, j, LANES)
                store(work.plain, i * width + j, gap * load(mixture.ones, j, LANES) * moments.scale)
                store(work.weighted, i * width + j, zero)
        for component in range(len(mixture.means)):
            n_picks = _pick(work, component, count, moments.is_hard)
            for j in range(0, width if n_picks else 0, LANES):
                mean = load(mixture.means, component * width + j, LANES)
                scales = load(mixture.ones, j, LANES) * moments.scale
                mass = gaps = squares = zero
                for pick in range(n_picks):
                    i = item(work.picks, pick) + 0
                    share = item(work.shares, component * RUN + i)
                    share *= item(weights, start + i) if len(weights) else 1
                    gap = (widen(rows, (start + i) * rows.n_columns + j) - mean) * scales
                    weighted = gap * share
                    mass, gaps = mass + share, gaps + weighted
                    squares = muladd(gap, weighted, squares)
                    if moments.form == FULL:
                        store(work.plain, pick * width + j, gap)
                        store(work.weighted, pick * width + j, weighted)
                    elif moments.form == TIED:
                        at = i * width + j
                        store(work.weighted, at, load(work.weighted, at, LANES) + weighted)
                three = mass, gaps, squares
                for n in range(3):
                    place = ((3 * component + n) * width + j) // LANES
                    _deposit(moments.firsts, place, three[n], moments.units)
            if moments.form == FULL and n_picks:
                _add_products(work, n_picks, rows.n_columns, moments, component)
        if moments.form == TIED:
            _add_products(work, count, rows.n_columns, moments, np.int64(0))
