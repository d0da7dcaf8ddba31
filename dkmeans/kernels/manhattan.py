"""Nearest centres by Manhattan distance, and the counts that locate each cluster's medians."""

from typing import NamedTuple

import numpy as np

from dkmeans.kernels.arrays import Floats, Index, Ints, Longs, Singles
from dkmeans.kernels.distances import summed_gaps
from dkmeans.kernels.jit import inline, kernel
from dkmeans.kernels.panels import pack
from dkmeans.kernels.rows import Rows, widen
from dkmeans.kernels.sums import add_into, peel
from dkmeans.kernels.target import LANES, TILE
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
    total,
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


@kernel
def nearest_centers(
    rows: Rows, centers: Centers, tile: Singles, scores: Singles, stack: Floats, labels: Ints
) -> None:
    """Label rows in float32, a tile at a time, and in float64 where rounding leaves a doubt.

    |x - c| = x + c - 2 min(x, c), which takes two operations where a difference takes three.
    """
    n_columns, points = rows.n_columns, centers.points
    slack = 4 * (n_columns + 4) * 2.0**-24
    for start in range(0, rows.n_rows, TILE):
        pack(rows, start, labels[:0], centers.origin, centers.factors, tile)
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
        store_first(labels, start, found, min(TILE, rows.n_rows - start))
        close = ~bitmask(second < bar) & lanes_before(rows.n_rows, start)
        while close:
            i = lowest_one(close)
            close &= close - 1
            least, limit = np.inf, lane(bar, i)
            for center in range(len(centers.exact)):
                if not item(scores, center * TILE + i) < limit:
                    distance = _exact(rows, start + i, centers, center, stack)
                    if distance < least:
                        least, labels[start + i] = distance, center


@kernel
def manhattan_to(rows: Rows, centers: Centers, labels: Ints, stack: Floats, out: Floats) -> None:
    for row in range(rows.n_rows):
        out[row] = _exact(rows, row, centers, np.int64(labels[row]), stack)


class Windows(NamedTuple):
    """An open interval for each cell: one column of one cluster. Columns are padded."""

    lows: Floats
    highs: Floats
    is_open: Ints  # For each cluster: whether any of its cells is wanted.
    bins_per_unit: Floats
    collects: Ints


class Counts(NamedTuple):
    """What lies in and around each window, by weight."""

    weights: Longs  # Of each cluster.
    below: Longs
    at_low: Longs
    bins: Longs  # (cells, bins)
    extremes: Floats  # (cells, 2): the least value inside, and minus the greatest.
    next_above: Floats
    cost: Longs  # Two digits.


class Collected(NamedTuple):
    cells: Ints
    values: Floats
    weights: Longs


@kernel
def count_windows(
    rows: Rows, labels: Ints, weights: Longs, centers: Centers, cost_units: Floats,
    windows: Windows, counts: Counts, kept: Collected, n_kept: int,
) -> int:  # fmt: skip
    """Add rows to the counts, and to `kept` while it has room. Returns how many it holds."""
    width, n_bins = len(centers.factors), counts.bins.shape[1]
    high_digits = low_digits = full(0, np.int64, LANES)
    for row in range(rows.n_rows):
        cluster = np.uint64(labels[row])
        weight = weights[row] if len(weights) else 1
        if not (windows.is_open[cluster] and weight):
            continue
        counts.weights[cluster] += weight
        each = full(weight, np.int64, LANES)
        for j in range(0, rows.n_columns, LANES):
            at = np.int64(cluster) * width + j
            values = widen(rows, row * rows.n_columns + j)
            low, high = load(windows.lows, at, LANES), load(windows.highs, at, LANES)
            add_into(counts.below, at, where(values < low, each, 0))
            add_into(counts.at_low, at, where(values == low, each, 0))
            above = load(counts.next_above, at, LANES)
            store(counts.next_above, at, where(values < high, above, minimum(values, above)))
            if len(cost_units):
                gap = (values - load(centers.exact, at, LANES)) * load(centers.factors, j, LANES)
                digit, rest = peel(absolute(gap) * weight, cost_units[0])
                high_digits, low_digits = (
                    high_digits + digit,
                    low_digits + peel(rest, cost_units[1])[0],
                )
            inside = bitmask((values > low) & (values < high))
            while inside:
                i = lowest_one(inside)
                inside &= inside - 1
                cell, value = np.uint64(at + i), lane(values, i)
                place = (value - item(windows.lows, cell)) * item(windows.bins_per_unit, cell)
                counts.bins[cell, np.uint64(min(place, n_bins - 1))] += weight
                counts.extremes[cell, 0] = min(counts.extremes[cell, 0], value)
                counts.extremes[cell, 1] = min(counts.extremes[cell, 1], -value)
                if item(windows.collects, cell) and n_kept < len(kept.cells):
                    slot = np.uint64(n_kept)
                    kept.cells[slot], kept.values[slot], kept.weights[slot] = cell, value, weight
                    n_kept += 1
    counts.cost[0] += total(high_digits)
    counts.cost[1] += total(low_digits)
    return n_kept


@kernel
def find_middles(kept: Collected, order: Longs, lacking: Longs, middles: Floats) -> None:
    """Go up through each cell's values, taking twice their weights from what it is `lacking`.

    `middles[cell]` gets the value that brings that to zero, and the one that takes it below.
    """
    for i in order:
        cell = kept.cells[i]
        before = lacking[cell]
        lacking[cell] = after = before - 2 * kept.weights[i]
        if before > 0 >= after:
            middles[cell, 0] = kept.values[i]
        if before >= 0 > after:
            middles[cell, 1] = kept.values[i]
