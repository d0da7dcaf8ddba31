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
_COLUMNS_AT_ONCE = 80
_TRUSTED_SHARE = 2.0**-16  # Of two squared lengths: a smaller square has lost too many bits.


@inline
def _added(so_far: Vec, column: Vec, value: Any, terms: int) -> Vec:
    if terms == PRODUCTS:
        return muladd(column, value, so_far)
    gap = column - value
    return so_far + absolute(gap) if terms == MAGNITUDES else muladd(gap, gap, so_far)


@inline
def _fill_square(
    points: Floats, panel: Index, others: Floats, other: Index, terms: int, sums: Floats
) -> None:
    """The sums from each row of a panel to each of another, by runs of columns that stay cached."""
    size = points.shape[1] * SIDE
    for start in range(0, size, _COLUMNS_AT_ONCE * SIDE):
        for piece in range(SIDE // 4 * SIDE // PART):
            i, j = piece % (SIDE // 4) * 4, piece // (SIDE // 4) * PART
            ours, theirs, place = panel * size + i, other * size + j, i * SIDE + j
            a = b = c = d = full(0, np.float64, PART)
            if start:
                a, b = load(sums, place, PART), load(sums, place + SIDE, PART)
                c, d = load(sums, place + 2 * SIDE, PART), load(sums, place + 3 * SIDE, PART)
            for at in range(start, min(start + _COLUMNS_AT_ONCE * SIDE, size), SIDE):
                column = load(others, theirs + at, PART)
                a = _added(a, column, item(points, ours + at), terms)
                b = _added(b, column, item(points, ours + at + 1), terms)
                c = _added(c, column, item(points, ours + at + 2), terms)
                d = _added(d, column, item(points, ours + at + 3), terms)
            store(sums, place, a)
            store(sums, place + SIDE, b)
            store(sums, place + 2 * SIDE, c)
            store(sums, place + 3 * SIDE, d)


@inline
def _square_lengths(points: Floats, start: int, out: Floats) -> None:
    size = points.shape[1] * SIDE
    for panel in range(start, len(points)):
        squares = full(0, np.float64, SIDE)
        for at in range(panel * size, (panel + 1) * size, SIDE):
            squares = muladd(load(points, at, SIDE), load(points, at, SIDE), squares)
        store(out, panel * SIDE, squares)


@inline
def _from_products(sums: Floats, lengths: Floats, ours: Index, theirs: Index) -> int:
    """Turn products into squares, or -1 where too few bits are left. Says whether any is -1."""
    lost = 0
    for i in range(SIDE):
        both = load(lengths, theirs, SIDE) + item(lengths, ours + i)
        squares = muladd(load(sums, i * SIDE, SIDE), -2, both)
        is_near = squares < both * _TRUSTED_SHARE
        store(sums, i * SIDE, where(is_near, -1.0, squares))
        lost |= bitmask(is_near)
    return lost


@kernel
def panel_distances(
    points: Floats,
    others: Floats,
    start: int,
    terms: int,
    takes_root: bool,
    work: Floats,
    out: Array,
) -> None:
    """Write `out[other panel, row, lane]`, for the rows of `points` from panel `start` on.

    PRODUCTS gives the squares to float32's precision with half the arithmetic. `work` has room for
    two squares of SIDE, and a value for each row of both.
    """
    n_panels, n_ours = len(points) - start, len(points) * SIDE
    at_once = _CACHED_VALUES // (SIDE * points.shape[1]) + 1
    sums, exact, lengths = work, work[SIDE * SIDE :], work[2 * SIDE * SIDE :]
    if terms == PRODUCTS:
        _square_lengths(points, start, lengths)
        _square_lengths(others, 0, lengths[n_ours:])
    for task in range(-(-len(others) // at_once) * n_panels):
        first, panel = task // n_panels * at_once, start + task % n_panels
        for other in range(first, min(first + at_once, len(others))):
            if terms == MAGNITUDES:
                _fill_square(points, panel, others, other, MAGNITUDES, sums)
            elif terms == SQUARES:
                _fill_square(points, panel, others, other, SQUARES, sums)
            else:
                _fill_square(points, panel, others, other, PRODUCTS, sums)
                if _from_products(sums, lengths, panel * SIDE, n_ours + other * SIDE):
                    _fill_square(points, panel, others, other, SQUARES, exact)
                    for at in range(0, SIDE * SIDE, SIDE):
                        rough = load(sums, at, SIDE)
                        store(sums, at, where(rough < 0, load(exact, at, SIDE), rough))
            for at in range(0, SIDE * SIDE, SIDE):
                found = narrowed_for(load(sums, at, SIDE), out)
                place = (other * n_ours + panel * SIDE) * SIDE + at
                store(out, place, sqrt(found) if takes_root else found)
