"""The counts that locate medians. A cell is one column of one cluster, and has a window."""

from typing import NamedTuple

import numpy as np

from dkmeans.kernels.arrays import Floats, Index, Ints, Longs
from dkmeans.kernels.jit import inline, kernel
from dkmeans.kernels.rows import Rows, prefetch_row, widen
from dkmeans.kernels.sums import add_into, peel
from dkmeans.kernels.target import LANES
from dkmeans.kernels.vectors import (
    absolute,
    bitmask,
    full,
    item,
    load,
    lowest_one,
    minimum,
    store,
    total,
    where,
)


class Windows(NamedTuple):
    """An open interval for each cell, which starts at infinity if the cell is not wanted."""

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
    extremes: Floats  # (2, cells): the least value inside, and minus the greatest.
    next_above: Floats
    cost: Longs  # Two digits.


class Collected(NamedTuple):
    bins: Ints  # Counted over all cells.
    values: Floats
    weights: Longs


class Costing(NamedTuple):
    centers: Floats
    factors: Floats
    units: Floats  # Empty if the cost is not wanted.


class Work(NamedTuple):
    """Room for a piece of rows."""

    ends: Ints  # Of each cluster, in `order`.
    order: Ints
    hits: Longs  # A row with values inside their windows, and the mask of those.
    values: Floats  # (hits, LANES)


@inline
def _by_cluster(rows: Rows, labels: Ints, weights: Longs, is_open: Ints, work: Work) -> None:
    """Order the rows that count, so that each cluster's windows can stay in registers."""
    ends, n_counted = work.ends, 0
    for cluster in range(len(ends)):
        ends[cluster] = 0
    for row in range(rows.n_rows):
        work.hits[np.uint64(n_counted)] = row
        counts = item(is_open, item(labels, row)) & (item(weights, row) > 0 if len(weights) else 1)
        ends[np.uint64(item(labels, row))] += counts
        n_counted += counts
    start = 0
    for cluster in range(len(ends)):
        ends[cluster], start = start, start + ends[cluster]
    for i in range(n_counted):
        row = item(work.hits, i)
        own = np.uint64(item(labels, row))
        work.order[np.uint64(ends[own])] = row
        ends[own] += 1
        if rows.n_columns > LANES:
            prefetch_row(rows, row)


@inline
def _bin(
    at: Index, n_hits: int, weights: Longs, windows: Windows, work: Work, counts: Counts,
    kept: Collected, n_kept: int,
) -> int:  # fmt: skip
    n_bins, n_cells = counts.bins.shape[1], len(counts.below)
    low, high = load(windows.lows, at, LANES), load(windows.highs, at, LANES)
    least, greatest = load(counts.extremes, at, LANES), load(counts.extremes, n_cells + at, LANES)
    for hit in range(n_hits):
        row, inside = item(work.hits, hit) >> LANES, item(work.hits, hit) & (2**LANES - 1)
        weight = item(weights, row) if len(weights) else 1
        values = load(work.values, hit * LANES, LANES)
        is_inside = (values > low) & (values < high)
        least = where(is_inside, minimum(values, least), least)
        greatest = where(is_inside, minimum(0 - values, greatest), greatest)
        while inside:
            i = lowest_one(inside)
            inside &= inside - 1
            cell, value = np.uint64(at + i), item(work.values, hit * LANES + i)
            place = (value - item(windows.lows, cell)) * item(windows.bins_per_unit, cell)
            number = np.uint64(min(place, n_bins - 1))
            counts.bins[cell, number] += weight
            slot = np.uint64(n_kept)  # The last one is spare, and takes what is not kept.
            kept.bins[slot] = cell * np.uint64(n_bins) + number
            kept.values[slot], kept.weights[slot] = value, weight
            n_kept = min(n_kept + item(windows.collects, cell), len(kept.bins) - 1)
    store(counts.extremes, at, least)
    store(counts.extremes, n_cells + at, greatest)
    return n_kept


@kernel
def count_windows(
    rows: Rows, labels: Ints, weights: Longs, costing: Costing, windows: Windows, work: Work,
    counts: Counts, kept: Collected, n_kept: int,
) -> int:  # fmt: skip
    """Add rows to the counts, and to `kept` while it has room. Returns how many it holds."""
    _by_cluster(rows, labels, weights, windows.is_open, work)
    width, stop = len(costing.factors), 0
    high_digits = low_digits = full(0, np.int64, LANES)
    for cluster in range(len(work.ends)):
        start, stop = stop, item(work.ends, cluster)
        for place in range(start, stop if len(weights) else 0):
            counts.weights[cluster] += item(weights, item(work.order, place)) - 1
        counts.weights[cluster] += stop - start
        for j in range(0, rows.n_columns if start < stop else 0, LANES):
            at = cluster * width + j
            low, high = load(windows.lows, at, LANES), load(windows.highs, at, LANES)
            if not bitmask(low < np.inf):
                continue
            center, factors = load(costing.centers, at, LANES), load(costing.factors, j, LANES)
            below = at_low = full(0, np.int64, LANES)
            above, n_hits = load(counts.next_above, at, LANES), 0
            for place in range(start, stop):
                row = np.int64(item(work.order, place))
                weight = item(weights, row) if len(weights) else 1
                values = widen(rows, row * rows.n_columns + j)
                below = where(values < low, below + weight, below)
                at_low = where(values == low, at_low + weight, at_low)
                above = where(values < high, above, minimum(values, above))
                if len(costing.units):
                    cost = absolute((values - center) * factors) * weight
                    digit, rest = peel(cost, item(costing.units, 0))
                    high_digits += digit
                    low_digits += peel(rest, item(costing.units, 1))[0]
                # Listed with no branch, which would often be guessed wrong.
                inside = bitmask((values > low) & (values < high))
                work.hits[np.uint64(n_hits)] = row << LANES | inside
                store(work.values, n_hits * LANES, values)
                n_hits += inside != 0
            add_into(counts.below, at, below)
            add_into(counts.at_low, at, at_low)
            store(counts.next_above, at, above)
            if n_hits:
                n_kept = _bin(at, n_hits, weights, windows, work, counts, kept, n_kept)
    counts.cost[0] += total(high_digits)
    counts.cost[1] += total(low_digits)
    return n_kept


@kernel
def middle_bins(bins: Longs, cells: Longs, lacking: Longs, found: Longs, is_wanted: Ints) -> None:
    """Mark the bins that hold each cell's two middle values.

    `found[i]` gets the first of them, what the cell is `lacking` at its start, and their weight.
    """
    for i, cell in enumerate(cells):
        left, found[i, 2] = lacking[i], 0
        for number in range(bins.shape[1]):
            weight = bins[cell, number]
            if weight and left - 2 * weight <= 0 <= left:
                is_wanted[cell, number] = 1
                if not found[i, 2]:
                    found[i, 0], found[i, 1] = number, left
                found[i, 2] += weight
            left -= 2 * weight


@kernel
def find_middles(
    kept: Collected, n_bins: int, order: Longs, lacking: Longs, middles: Floats
) -> None:
    """Go up through each cell's values, taking twice their weights from what it is `lacking`.

    `middles[cell]` gets the value that brings that to zero, and the one that takes it below.
    """
    for i in order:
        cell = kept.bins[i] // n_bins
        before = lacking[cell]
        lacking[cell] = after = before - 2 * kept.weights[i]
        if before > 0 >= after:
            middles[cell, 0] = kept.values[i]
        if before >= 0 > after:
            middles[cell, 1] = kept.values[i]
