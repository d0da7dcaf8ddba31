"""Whole tables of distances between panels. No threshold hangs on their last bits."""

from typing import Any

import numpy as np

from dkmeans.kernels.arrays import Array, Floats, Index
from dkmeans.kernels.jit import inline, kernel
from dkmeans.kernels.panels import PART, SIDE
from dkmeans.kernels.vectors import (
    Vec,
    absolute,
    bitmask,
    full,
    item,
    load,
    muladd,
    narrowed_for,
    sqrt,
    store,
    where,
)

MAGNITUDES, SQUARES, PRODUCTS = range(3)  # What is summed over the columns.
_CACHED_VALUES = 2**15
_TRUSTED_SHARE = 2.0**-16  # Of two squared lengths: a smaller square has lost too many bits.


@inline
def _added(so_far: Vec, column: Vec, value: Any, terms: int) -> Vec:
    if terms == PRODUCTS:
        return muladd(column, value, so_far)
    gap = column - value
    return so_far + absolute(gap) if terms == MAGNITUDES else muladd(gap, gap, so_far)


@inline
def _sums(points: Floats, ours: Index, others: Floats, theirs: Index, terms: int) -> Any:
    """From four rows to `PART` others, given the places of their first values."""
    a = b = c = d = full(0, np.float64, PART)
    for at in range(0, points.shape[1] * SIDE, SIDE):
        column = load(others, theirs + at, PART)
        a = _added(a, column, item(points, ours + at), terms)
        b = _added(b, column, item(points, ours + at + 1), terms)
        c = _added(c, column, item(points, ours + at + 2), terms)
        d = _added(d, column, item(points, ours + at + 3), terms)
    return a, b, c, d


@inline
def _square_lengths(points: Floats, start: int, out: Floats) -> None:
    size = points.shape[1] * SIDE
    for panel in range(start, len(points)):
        squares = full(0, np.float64, SIDE)
        for at in range(panel * size, (panel + 1) * size, SIDE):
            squares = muladd(load(points, at, SIDE), load(points, at, SIDE), squares)
        store(out, panel * SIDE, squares)


@kernel
def panel_distances(
    points: Floats,
    others: Floats,
    start: int,
    terms: int,
    takes_root: bool,
    lengths: Floats,
    out: Array,
) -> None:
    """Write `out[other panel, row, lane]`, for the rows of `points` from panel `start` on.

    PRODUCTS gives the squares to float32's precision in half the time, and needs a place in
    `lengths` for each row of both.
    """
    size, n_panels, n_ours = SIDE * points.shape[1], len(points) - start, len(points) * SIDE
    at_once = _CACHED_VALUES // size + 1
    if terms == PRODUCTS:
        _square_lengths(points, start, lengths)
        _square_lengths(others, 0, lengths[n_ours:])
    for task in range(-(-len(others) // at_once) * n_panels):
        first, panel = task // n_panels * at_once, start + task % n_panels
        for other in range(first, min(first + at_once, len(others))):
            for piece in range(SIDE // 4 * SIDE // PART):
                i, j = piece % (SIDE // 4) * 4, piece // (SIDE // 4) * PART
                ours, theirs = panel * size + i, other * size + j
                if terms == MAGNITUDES:
                    sums = _sums(points, ours, others, theirs, MAGNITUDES)
                elif terms == SQUARES:
                    sums = _sums(points, ours, others, theirs, SQUARES)
                else:
                    sums = _sums(points, ours, others, theirs, PRODUCTS)
                at = (other * n_ours + panel * SIDE + i) * SIDE + j
                for n in range(4):
                    found = sums[n]
                    if terms == PRODUCTS:
                        both = load(lengths, n_ours + other * SIDE + j, PART)
                        both += item(lengths, panel * SIDE + i + n)
                        found = muladd(found, -2, both)
                        is_near = found < both * _TRUSTED_SHARE
                        if bitmask(is_near):
                            exact = _sums(points, ours, others, theirs, SQUARES)[n]
                            found = where(is_near, exact, found)
                    narrow = narrowed_for(found, out)
                    store(out, at + n * SIDE, sqrt(narrow) if takes_root else narrow)
