"""Exact weighted medians of every column of every cluster, in bounded memory.

A pass counts what lies below a window in each cell, and bins or collects what lies inside. That
either finds the median, or says where the next window belongs. Windows bear on time alone.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.exact import digit_bits, digit_units
from dkmeans.algorithms.manhattan import Manhattan
from dkmeans.algorithms.tally import Ledger
from dkmeans.blocks import Block, Memo, RowBlocks
from dkmeans.kernels.arrays import Array, Floats, Ints, Longs, aligned, padded
from dkmeans.kernels.rows import as_rows
from dkmeans.kernels.target import LANES
from dkmeans.kernels.windows import (
    Collected,
    Costing,
    Counts,
    Windows,
    Work,
    count_windows,
    find_middles,
    middle_bins,
)

_ALL_BINS = 2**17
_LEAST_BINS = 4
_VALUES_EACH = 24  # A cell may always collect as many.
_USUAL_VALUES, _MOST_VALUES = 2**18, 2**22  # To collect in a pass: at least, and given room.
_VALUE_BYTES = 20
_PIECE_ROWS = 2**14
_PIECE_BYTES = 2**21  # Labelled and counted while it is in the CPU's cache.


def partial_bytes(n_cells: int) -> int:
    bins = max(_ALL_BINS, _LEAST_BINS * n_cells)
    return 8 * (bins + 5 * n_cells) + _VALUE_BYTES * (_USUAL_VALUES + _VALUES_EACH * n_cells)


class _Found(NamedTuple):
    counts: Counts
    kept: list[Collected]

    @property
    def n_kept(self) -> int:
        return sum(len(part.bins) for part in self.kept)


@dataclass(frozen=True)
class _Counting:
    """The stage that labels rows, unless the memo has their labels, and counts them."""

    labeller: Manhattan
    windows: Windows
    n_bins: int
    capacity: int
    cost_units: Floats  # Empty if the cost is not wanted.
    weight_scale: float

    def _nothing(self) -> _Found:
        n_cells = len(self.windows.lows)
        below, at_low = aligned((2, n_cells), np.int64)
        above = aligned((n_cells,), np.float64)
        above[:] = np.inf
        weights, bins = np.zeros(len(self.labeller.centers), np.int64), (n_cells, self.n_bins)
        counts = Counts(
            weights, below, at_low, np.zeros(bins, np.int64), np.full((2, n_cells), np.inf), above,
            np.zeros(2, np.int64),
        )  # fmt: skip
        return _Found(counts, [])

    def chunk(self, block: Block, so_far: _Found | None, memo: Memo | None) -> _Found:
        found, labeller = so_far or self._nothing(), self.labeller
        windows = Windows._make(np.require(array, requirements="W") for array in self.windows)
        name, memo = ("manhattan", block.first_row), {} if memo is None else memo
        n_rows, scratch = len(block.rows), labeller.scratch()
        unknown = None, np.empty(n_rows, np.int32), np.empty(n_rows, np.float32)
        centers, labels, margins = memo.pop(name, unknown)
        is_labelled = np.array_equal(centers, labeller.centers)
        is_known = not is_labelled and np.shape(centers) == labeller.centers.shape
        drifts = labeller.drifts(centers) if is_known else None
        room, n_kept = max(self.capacity - found.n_kept, 0) + 1, 0
        kept = Collected(np.empty(room, np.int32), np.empty(room), np.empty(room, np.int64))
        step = min(_PIECE_BYTES // block.rows[0].nbytes + 32, _PIECE_ROWS, n_rows)
        work = Work(
            np.empty(len(labeller.centers), np.int32), np.empty(step, np.int32),
            np.empty(step, np.int64), np.empty((step, LANES)),
        )  # fmt: skip
        costing = Costing(
            labeller.prepared.exact, labeller.prepared.factors, self.cost_units.copy()
        )
        for start in range(0, len(labels), step):
            _, rows, weights = block.cut(start, start + step)
            if not is_labelled:
                labeller.reassign(
                    rows, drifts, scratch, labels[start:], margins[start : start + step]
                )
            whole = np.ceil(weights * self.weight_scale).astype(np.int64)
            n_kept = count_windows(
                as_rows(rows), labels[start:], whole, costing, windows, work, found.counts, kept,
                n_kept,
            )  # fmt: skip
        memo[name] = labeller.centers, labels, margins
        found.kept.append(Collected._make(array[:n_kept].copy() for array in kept))
        return found

    def combine(self, first: _Found, second: _Found) -> _Found:
        counts = Counts._make(
            np.minimum(a, b) if a.dtype == np.float64 else a + b
            for a, b in zip(first.counts, second.counts, strict=True)
        )
        fits = first.n_kept + second.n_kept <= self.capacity
        return _Found(counts, first.kept + second.kept if fits else first.kept)


class Middles(NamedTuple):
    medians: Floats  # An empty cluster keeps its centre.
    weights: Longs  # In some unit.
    cost: float  # The weighted sum of distances to the centres, in the space's units.


class MedianFinder:
    """Finds medians for one set of centres after another, and learns where to look."""

    def __init__(self, rows: RowBlocks, ledger: Ledger, n_clusters: int, room: float) -> None:
        """`room` is the bytes that each task may spend on collecting more values than usual."""
        self.rows, self.ledger = rows, ledger
        # Collecting one value takes as long as counting thirty.
        worth = min(rows.n_rows * rows.n_columns // 32 + 2**14, _MOST_VALUES)
        self.n_values = int(min(worth, _USUAL_VALUES + max(room, 0) / _VALUE_BYTES))
        self.shape = n_clusters, len(ledger.space.factors)
        # For each cell: weight for each unit of value, the step between values, and the last move.
        self.hints = np.zeros((3, *self.shape))
        self.is_real = np.tile(np.arange(self.shape[1]) < rows.n_columns, n_clusters)
        n_cells = math.prod(self.shape)
        self.n_bins = max(
            min(_ALL_BINS // n_cells, rows.n_rows // n_clusters // 8, 1024), _LEAST_BINS
        )
        # Weights become whole numbers, so that their sums have no order.
        self.weight_bits = digit_bits(ledger.n_rows) - 1 if ledger.weights else 0
        self.mean_weight = 1.0

    def renumber(self, order: Longs) -> None:
        self.hints = self.hints.take(order, axis=1)

    def _cost_units(self, centers: Floats) -> Floats:
        box, factors = self.ledger.box, self.ledger.space.factors
        extents = np.maximum(centers.max(axis=0), box[1]) - np.minimum(centers.min(axis=0), box[0])
        top = math.frexp((extents * factors).max())[1] + self.weight_bits
        bits = digit_bits(self.ledger.n_rows * len(factors))
        return np.ldexp(1.0, digit_units(top, top - 2 * bits, bits))

    def find(self, labeller: Manhattan) -> Middles:
        centers = padded(labeller.centers)
        search, units = _Search(self, centers), self._cost_units(centers)
        with np.errstate(all="ignore"):  # What is unknown is 0 or infinite.
            found = self._count(labeller, search, units)
            weights = found.counts.weights
            self.mean_weight = weights.sum() / self.rows.n_rows
            cost = math.ldexp(math.fsum(found.counts.cost * units), -self.weight_bits)
            search.totals = weights.repeat(self.shape[1])
            while search.narrow(found):
                found = self._count(labeller, search, units[:0])
        medians = search.medians.reshape(self.shape) + 0.0
        self.hints[2] = np.abs(medians - centers)
        return Middles(medians[:, : self.rows.n_columns], weights, cost)

    def _count(self, labeller: Manhattan, search: _Search, cost_units: Floats) -> _Found:
        pending, expected = search.pending, search.expected / self.mean_weight
        sizes = np.sort(expected[pending])  # The smallest windows are collected.
        largest = sizes[sizes.cumsum() <= 0.7 * self.n_values].max(initial=_VALUES_EACH)
        collects = pending & (expected <= largest)
        lows, highs = (np.where(pending, edge, np.inf) for edge in (search.lows, search.highs))
        windows = Windows(
            lows,
            highs,
            np.array(pending.reshape(self.shape).any(axis=1), np.int32),
            np.fmin(self.n_bins / (highs - lows), 1e300),
            collects.astype(np.int32),
        )
        scale = self.ledger.weight_scale * 2.0**self.weight_bits
        capacity = self.n_values + _VALUES_EACH * len(sizes)
        return self.rows.fold(
            _Counting(labeller, windows, self.n_bins, capacity, cost_units, scale)
        )


class _Search:
    """For each cell, the bounds on its lower median, and the window to look in next."""

    totals: Longs

    def __init__(self, finder: MedianFinder, centers: Floats) -> None:
        self.finder, self.medians = finder, centers.reshape(-1).copy()
        self.density, self.spacing, moved = finder.hints.reshape(3, -1)
        self.floors, self.ceilings = np.tile(finder.ledger.box, finder.shape[0])
        self.pending, self.misses = finder.is_real.copy(), np.zeros(len(self.medians))
        self.lows, self.highs = self.floors.copy(), self.ceilings.copy()
        self.expected = np.zeros(len(self.medians))
        size = finder.rows.n_rows / finder.shape[0]
        with np.errstate(all="ignore"):
            reach = 2 * moved + 6 * finder.mean_weight / self.density
            # A wide window costs more than a pass that only says which way the median lies.
            is_wide = 2 * reach * self.density > (24 + size / 12) * finder.mean_weight
            reach[(self.density > 0) & (is_wide | (reach < self.spacing))] = 0
            self._aim(np.flatnonzero(self.pending), self.medians[self.pending], reach[self.pending])

    def _aim(self, cells: Longs, middles: Floats, reach: Floats) -> None:
        floors, ceilings, density = self.floors[cells], self.ceilings[cells], self.density[cells]
        middles = np.fmin(np.fmax(middles, floors), ceilings)
        self.lows[cells] = lows = np.fmax(middles - reach, floors)
        self.highs[cells] = highs = np.nextafter(np.fmin(middles + reach, ceilings), np.inf)
        usual = self.finder.rows.n_rows / self.finder.shape[0] * self.finder.mean_weight
        self.expected[cells] = np.where(density > 0, (highs - lows) * density, usual)

    def narrow(self, found: _Found) -> bool:
        """Learn from a pass. Returns whether another is needed."""
        self.pending &= self.totals > 0
        cells, counts = np.flatnonzero(self.pending), found.counts
        totals, lows, below = self.totals[cells], self.lows[cells], counts.below[cells]
        above = counts.next_above[cells]
        least, greatest = counts.extremes[0, cells], -counts.extremes[1, cells]
        to_low = below + counts.at_low[cells]
        to_high = to_low + np.einsum("ij->i", counts.bins)[cells]
        is_below, is_above = 2 * below >= totals, 2 * to_high < totals
        is_low = ~is_below & (2 * to_low >= totals)
        is_inside = ~(is_below | is_low | is_above)

        seen = to_high - below
        is_telling = (seen >= 6 * self.finder.mean_weight) & (above < np.inf)
        self.density[cells[is_telling]] = (seen / (above - lows))[is_telling]

        lacking = np.where(is_inside, totals - 2 * to_low, -1)
        middle = np.zeros((len(cells), 3), np.int64)
        is_wanted = np.zeros(counts.bins.shape, np.int32)
        middle_bins(counts.bins, cells, lacking, middle, is_wanted)
        lower, upper, is_whole = self._collected(found.kept, cells, middle, is_wanted, above)
        is_single = is_low | (is_inside & (least == greatest))
        value, after = np.where(is_low, lows, least), np.where(is_low, np.fmin(least, above), above)
        is_split = 2 * np.where(is_low, to_low, to_high) == totals
        lower = np.where(is_single, value, lower)
        upper = np.where(is_single, np.where(is_split, after, value), upper)
        is_done = is_single | (is_inside & is_whole)
        self.medians[cells[is_done]] = ((lower + upper) / 2)[is_done]
        self.pending[cells[is_done]] = False
        self.spacing[cells[is_done]] = np.where(is_single & (after < np.inf), after - value, 0)[
            is_done
        ]

        if (zoom := is_inside & ~is_done).any():
            self.floors[cells[zoom]], self.ceilings[cells[zoom]] = least[zoom], greatest[zoom]
            self._zoom(cells[zoom], middle[zoom, 0], counts.bins)
        if (miss := is_below | is_above).any():
            self.floors[cells[is_above]] = above[is_above]
            self.ceilings[cells[is_below]] = np.nextafter(lows[is_below], -np.inf)
            short = totals / 2 - np.where(is_above, to_high, below)
            self._follow(cells[miss], np.where(is_above, above, lows)[miss], short[miss])
        return bool(self.pending.any())

    def _collected(
        self, parts: list[Collected], cells: Longs, middle: Longs, is_wanted: Ints, above: Floats
    ) -> tuple[Floats, Floats, Array]:
        """Each cell's two middle values, and whether all of their bins was collected."""
        marks = is_wanted.reshape(-1).astype(bool)
        picks = [np.flatnonzero(marks.take(part.bins)) for part in parts]
        kept = Collected._make(
            np.concatenate([array[some] for array, some in zip(arrays, picks, strict=True)])
            for arrays in zip(*parts, strict=True)
        )
        _, lacking, weight = middle.T
        left, middles = np.zeros(len(self.medians), np.int64), np.zeros((len(self.medians), 2))
        left[cells], middles[cells, 1] = lacking, above
        find_middles(kept, is_wanted.shape[1], np.argsort(kept.values), left, middles)
        return middles[cells, 0], middles[cells, 1], lacking - left[cells] == 2 * weight

    def _zoom(self, cells: Longs, place: Longs, bins: Longs) -> None:
        """Look next in the bin that holds the median."""
        lows, weight = self.lows[cells], bins[cells, place]
        width = (self.highs[cells] - lows) / bins.shape[1]
        self._aim(cells, lows + (place + 0.5) * width, 0.501 * width)
        self.expected[cells] = weight
        is_first = self.density[cells] == 0
        self.density[cells[is_first]] = (weight / width)[is_first]

    def _follow(self, cells: Longs, edges: Floats, short: Floats) -> None:
        """Look next where the weight that is `short` should lie. After misses, look wider."""
        density, unit, size = self.density[cells], self.finder.mean_weight, np.abs(short)
        reach = (size + 3 * np.sqrt(size * unit) + 5 * unit) / density
        reach = np.maximum(reach, 1.5 * self.spacing[cells]) * 3 ** self.misses[cells] ** 2
        self.misses[cells] += 1
        self._aim(cells, edges + short / density, reach)
