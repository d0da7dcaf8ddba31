"""Nearest centres by Manhattan distance."""

from typing import NamedTuple

import numpy as np

from dkmeans.kernels.arrays import Floats, Index, Ints, Singles
from dkmeans.kernels.distances import summed_gaps
from dkmeans.kernels.jit import inline, kernel
from dkmeans.kernels.panels import pack
from dkmeans.kernels.rows import Rows
from dkmeans.kernels.target import TILE
from dkmeans.kernels.vectors import (
    absolute,
    bitmask,
    full,
    item,
    lane,
    lanes_before,
    load,
    lowest_one,
    maximum,
    minimum,
    store,
    store_first,
    where,
)

AT_ONCE = 4  # Centres.


class Centers(NamedTuple):
    exact: Floats
    origin: Floats
    factors: Floats
    plan: Ints
    points: Singles  # As the rows are packed, and padded to a multiple of AT_ONCE.
    starts: Singles  # Minus half the sum of each point; minus infinity for the padding.


@inline
def _exact(rows: Rows, row: Index, centers: Centers, center: Index, stack: Floats) -> float:
    distance: float = summed_gaps(
        rows, row, centers.exact, center, centers.factors, centers.plan, stack, np.bool_(True)
    )
    return distance


class Scratch(NamedTuple):
    tile: Singles
    scores: Singles
    stack: Floats


@kernel
def pick_doubtful(labels: Ints, margins: Singles, drifts: Singles, picks: Ints) -> int:
    """Take each cluster's drift from its rows' margins, and list the rows that have none left."""
    n_picks = 0
    for row in range(len(margins)):
        margins[row] = left = margins[row] * np.float32(1 - 2.0**-22) - item(drifts, labels[row])
        picks[np.uint64(n_picks)] = row
        n_picks += not left > 0
    return n_picks


@kernel
def nearest_centers(
    rows: Rows, picks: Ints, centers: Centers, scratch: Scratch, labels: Ints, margins: Singles
) -> None:
    """Label rows in float32, a tile at a time, and in float64 where rounding leaves a doubt.

    With no `picks`, every row is labelled. A row's margin is at most how much further its second
    nearest centre is; that array may be empty.

    |x - c| = x + c - 2 min(x, c), which takes two operations where a difference takes three.
    """
    n_columns, points = rows.n_columns, centers.points
    slack = 4 * (n_columns + 4) * 2.0**-24
    (tile, scores, stack), n_rows = scratch, len(picks) or rows.n_rows
    for start in range(0, n_rows, TILE):
        pack(rows, start, picks, centers.origin, centers.factors, tile)
        best = second = full(-np.inf, np.float32, TILE)
        found = full(0, np.int32, TILE)
        for first in range(0, len(points), AT_ONCE):
            a = full(item(centers.starts, first), np.float32, TILE)
            b = full(item(centers.starts, first + 1), np.float32, TILE)
            c = full(item(centers.starts, first + 2), np.float32, TILE)
            d = full(item(centers.starts, first + 3), np.float32, TILE)
            for j in range(n_columns):
                column, at = load(tile, j * TILE, TILE), first * n_columns + j
                a += minimum(column, item(points, at))
                b += minimum(column, item(points, at + n_columns))
                c += minimum(column, item(points, at + 2 * n_columns))
                d += minimum(column, item(points, at + 3 * n_columns))
            four = a, b, c, d
            for i in range(AT_ONCE):
                store(scores, (first + i) * TILE, four[i])
                found = where(four[i] > best, full(first + i, np.int32, TILE), found)
                second, best = maximum(second, minimum(four[i], best)), maximum(four[i], best)
        sums = sizes = full(0, np.float32, TILE)
        for j in range(n_columns):
            column = load(tile, j * TILE, TILE)
            sums, sizes = sums + column, sizes + absolute(column)
        bar = best - ((absolute(sums * 0.5 - best) + sizes) * (3 * slack) + 2.0**-100)
        count, margin = min(TILE, n_rows - start), (bar - second) * max(2 - 16 * slack, 0)
        if len(picks):
            store(tile, 0, margin)
            for i in range(count):
                row = np.uint64(item(picks, start + i))
                labels[row], margins[row] = lane(found, i), item(tile, i)
        else:
            store_first(labels, start, found, count)
            if len(margins):
                store_first(margins, start, margin, count)
        close = ~bitmask(second < bar) & lanes_before(n_rows, start)
        while close:
            i = lowest_one(close)
            close &= close - 1
            least, limit = np.inf, lane(bar, i)
            place = np.int64(item(picks, start + i)) if len(picks) else start + i
            for center in range(len(centers.exact)):
                if not item(scores, center * TILE + i) < limit:
                    distance = _exact(rows, place, centers, center, stack)
                    if distance < least:
                        least, labels[place] = distance, center


@kernel
def manhattan_to(rows: Rows, centers: Centers, labels: Ints, stack: Floats, out: Floats) -> None:
    for row in range(rows.n_rows):
        out[row] = _exact(rows, row, centers, np.int64(labels[row]), stack)
