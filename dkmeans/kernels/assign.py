"""Give each row its nearest centre, skipping what triangle-inequality bounds rule out.

Rows go a strip at a time, so that a strip's codes and bounds stay in the CPU's cache.
"""

from typing import NamedTuple

import numpy as np

from dkmeans.kernels.arrays import Array, Floats, Ints, Singles, aligned, round_up
from dkmeans.kernels.codes import Codes
from dkmeans.kernels.distances import MAX_DEPTH
from dkmeans.kernels.filter import (
    Panel,
    at_least,
    at_most,
    leads_clearly,
    load_tile,
    plainly_clear,
    row_errors,
    score_group,
    settle,
)
from dkmeans.kernels.jit import inline, kernel
from dkmeans.kernels.rows import Rows, prefetch_row
from dkmeans.kernels.target import LANES, TILE
from dkmeans.kernels.tiles import WORDS_AT_ONCE
from dkmeans.kernels.vectors import (
    ALL_LANES,
    append_lanes,
    bitmask,
    count_ones,
    full,
    gather,
    lanes_before,
    load,
    lowest_one,
    maximum,
    minimum,
    store,
    where,
)

_ROUND_UP, _ROUND_DOWN = 1 + 2.0**-22, 1 - 2.0**-22
_DENSE_SHARE = 0.6  # With more of a strip's bounds failing, gathering costs more than it saves.


class Bounds(NamedTuple):
    """What is known of each row. `lower` has no bounds, one, or one for each group."""

    slots: Ints
    upper: Singles  # On the distance to the row's own centre.
    lower: Singles  # On the distance to every other centre: (strips, bounds, rows in a strip).


class Drift(NamedTuple):
    """How far the centres have moved since the bounds were made, at most."""

    by_slot: Singles
    by_bound: Singles
    gaps: Singles  # At least the distance from each slot to any other; or empty.


class Scratch(NamedTuple):
    """One thread's working space."""

    tile: Ints
    in_order: Array
    active: Array
    picks: Array
    ends: Ints
    floors: Singles  # (groups, TILE)
    lanes: Singles  # (3, TILE)
    lane_slots: Ints
    by_row: Singles  # (3, rows in a strip)
    stack: Floats  # MAX_DEPTH partial sums, then one widened row.


def new_scratch(strip: int, used_words: int, n_groups: int) -> Scratch:
    listed = strip + 2 * TILE
    return Scratch(
        aligned((round_up(used_words, WORDS_AT_ONCE), TILE), np.int32),
        np.arange(listed, dtype=np.uint32),
        np.zeros(listed, np.uint32),
        np.zeros(listed, np.uint32),
        np.zeros(n_groups + 1, np.int32),
        aligned((n_groups, TILE), np.float32),
        np.zeros((3, TILE), np.float32),
        np.zeros(TILE, np.int32),
        aligned((3, strip), np.float32),
        aligned((MAX_DEPTH + round_up(2 * used_words, LANES),), np.float64),
    )


@inline
def _pad(picks: Array, count: int) -> None:
    """Fill out a list's last tile with a row that is sure to exist."""
    store(picks, count, full(0, np.uint32, TILE))


@inline
def _score_every_group(
    rows: Rows,
    codes: Codes,
    panel: Panel,
    bounds: Bounds,
    work: Scratch,
    start: int,
    count: int,
    in_order: bool,
) -> None:
    """Score a strip's first `count` rows, or those in `work.active`, against every centre."""
    n_bounds, strip = bounds.lower.shape[1:]
    lower = bounds.lower[start // strip]
    picks = work.in_order if in_order else work.active
    for at in range(0, count, TILE):
        squares, steps = load_tile(codes, start, picks, at, in_order, work.tile)
        best = runner_up = own_second = full(np.inf, np.float32, TILE)
        slots = full(0, np.int32, TILE)
        for group in range(panel.n_groups):
            low, second, slot = score_group(panel, group, codes, start, picks, at, work.tile, steps)
            store(work.floors, group * TILE, low)
            wins = low < best
            runner_up = minimum(minimum(runner_up, second), maximum(low, best))
            own_second, slots = where(wins, second, own_second), where(wins, slot, slots)
            best = minimum(low, best)
        if not n_bounds and bitmask(plainly_clear(panel, squares, best, runner_up)) == ALL_LANES:
            store(bounds.slots, start + at, slots)
            continue
        errors = row_errors(panel, squares)
        upper, others = at_most(best, errors, panel.slack), at_least(runner_up, errors, panel.slack)
        clear = (others > upper) | leads_clearly(panel, squares, best, runner_up)
        close = ~bitmask(clear) & lanes_before(count, at)
        if close or n_bounds > 1:
            for group in range(panel.n_groups):
                is_own = clear & ((slots >> panel.group_shift) == group)
                low = where(is_own, own_second, load(work.floors, group * TILE, TILE))
                floor = at_least(low, errors, panel.slack)
                store(work.floors, group * TILE, floor)
                if n_bounds > 1:
                    store(lower, group * strip + at, floor)
        store(work.lane_slots, 0, slots)
        store(work.lanes, 0, upper)
        store(work.lanes, TILE, where(clear, others, 0))
        while close:
            i = lowest_one(close)
            close &= close - 1
            work.lane_slots[i] = settle(
                rows, start + picks[at + i], panel, np.int64(work.lane_slots[i]),
                work.lanes[0, i], work.floors, i, work.stack,
            )  # fmt: skip
        if in_order:
            store(bounds.slots, start + at, load(work.lane_slots, 0, TILE))
            if n_bounds:
                store(bounds.upper, start + at, load(work.lanes, 0, TILE))
            if n_bounds == 1:
                store(lower, at, load(work.lanes, TILE, TILE))
        else:
            for i in range(min(TILE, count - at)):
                pick = picks[np.uint64(at + i)]
                bounds.slots[np.uint64(start + pick)] = work.lane_slots[i]
                bounds.upper[np.uint64(start + pick)] = work.lanes[0, i]
                lower[0, pick] = work.lanes[1, i]


@inline
def _loosen(bounds: Bounds, drift: Drift, work: Scratch, start: int, count: int) -> tuple[int, int]:
    """Widen a strip's bounds by the drift, and list the rows in doubt in `work.active`.

    Returns how many rows are in doubt, and how many bounds failed.
    """
    n_bounds, strip = bounds.lower.shape[1:]
    lower = bounds.lower[start // strip]
    reach, least = work.by_row[0], work.by_row[1]
    for at in range(0, count, TILE):
        upper = (
            load(bounds.upper, start + at, TILE)
            + gather(drift.by_slot, 0, bounds.slots, start + at)
        ) * _ROUND_UP
        store(bounds.upper, start + at, upper)
        if len(drift.gaps):  # Within half the way to the next centre, no other can be nearer.
            upper = where(
                gather(drift.gaps, 0, bounds.slots, start + at) > upper * 2, -np.inf, upper
            )
        store(reach, at, upper)
        store(least, at, full(np.inf, np.float32, TILE))
    failed = 0
    for bound in range(n_bounds):
        for at in range(0, count, TILE):
            floor = (load(lower, bound * strip + at, TILE) - drift.by_bound[bound]) * _ROUND_DOWN
            floor = maximum(floor, 0)
            store(lower, bound * strip + at, floor)
            store(least, at, minimum(floor, load(least, at, TILE)))
            failed += TILE - count_ones(bitmask(floor > load(reach, at, TILE)))
    n_active = 0
    for at in range(0, count, TILE):
        clear = bitmask(load(least, at, TILE) > load(reach, at, TILE))
        n_active = append_lanes(work.active, n_active, at, ~clear & lanes_before(count, at))
    return n_active, failed


@inline
def _list_by_own_group(
    panel: Panel, bounds: Bounds, work: Scratch, start: int, n_active: int
) -> None:
    """Sort the active rows by group into `work.picks`; group g's end at `work.ends[g]`."""
    for group in range(panel.n_groups + 1):
        work.ends[group] = 0
    for i in range(n_active):
        slot = bounds.slots[np.uint64(start + work.active[i])]
        work.ends[np.uint64((slot >> panel.group_shift) + 1)] += 1
    for group in range(panel.n_groups):
        work.ends[group + 1] += work.ends[group]
    for i in range(n_active):
        own = np.uint64(bounds.slots[np.uint64(start + work.active[i])] >> panel.group_shift)
        work.picks[np.uint64(work.ends[own])] = work.active[i]
        work.ends[own] += 1
    _pad(work.picks, n_active)


@inline
def _score_failed_groups(
    rows: Rows,
    codes: Codes,
    panel: Panel,
    bounds: Bounds,
    work: Scratch,
    start: int,
    count: int,
    n_active: int,
) -> int:
    """Score each active row's own group, then the groups that still fail; count the distances."""
    strip = bounds.lower.shape[2]
    lower = bounds.lower[start // strip]
    slots, upper = bounds.slots[start:], bounds.upper[start:]
    reach, others, own_floor = work.by_row[0], work.by_row[1], work.by_row[2]
    _list_by_own_group(panel, bounds, work, start, n_active)
    scored = 0
    for turn in range(2 * panel.n_groups):
        is_own = turn < panel.n_groups
        group = turn if is_own else turn - panel.n_groups
        first = stop = 0
        if is_own:
            first, stop = work.ends[group - 1] if group else 0, work.ends[group]
        else:
            for at in range(0, count, TILE):
                clear = bitmask(load(lower, group * strip + at, TILE) > load(reach, at, TILE))
                stop = append_lanes(work.picks, stop, at, ~clear & lanes_before(count, at))
            _pad(work.picks, stop)
        size = min(1 << panel.group_shift, len(panel.labels) - (group << panel.group_shift))
        scored += (stop - first) * size
        floors = lower[group]
        for at in range(first, stop, TILE):
            squares, steps = load_tile(codes, start, work.picks, at, False, work.tile)
            low, second, slot = score_group(
                panel, group, codes, start, work.picks, at, work.tile, steps
            )
            errors = row_errors(panel, squares)
            store(work.lanes, 0, at_most(low, errors, panel.slack))
            store(work.lanes, TILE, at_least(low, errors, panel.slack))
            store(work.lanes, 2 * TILE, at_least(second, errors, panel.slack))
            store(work.lane_slots, 0, slot)
            for i in range(min(TILE, stop - at)):
                row = work.picks[np.uint64(at + i)]
                if is_own:
                    others[row] = np.inf
                elif work.lanes[0, i] < reach[row]:
                    left = np.uint64(slots[row] >> panel.group_shift)
                    lower[left, row] = min(lower[left, row], own_floor[row])
                    others[row] = min(others[row], own_floor[row])
                else:
                    floors[row] = work.lanes[1, i]
                    others[row] = min(others[row], work.lanes[1, i])
                    continue
                slots[row] = work.lane_slots[i]
                upper[row] = reach[row] = work.lanes[0, i]
                own_floor[row], floors[row] = work.lanes[1, i], work.lanes[2, i]
                others[row] = min(others[row], work.lanes[2, i])
    n_close = 0
    for i in range(n_active):
        row = work.active[i]
        if not others[row] > upper[row]:
            prefetch_row(rows, start + row)
            work.picks[np.uint64(n_close)], n_close = row, n_close + 1
    for i in range(n_close):
        row = work.picks[i]
        old = np.int64(slots[row])
        slots[row] = settle(
            rows, start + row, panel, old, upper[row], lower, np.int64(row), work.stack
        )
        if slots[row] != old:
            lower[old >> panel.group_shift, row] = 0
    return scored


@kernel
def assign(
    rows: Rows, codes: Codes, panel: Panel, bounds: Bounds, drift: Drift, work: Scratch
) -> int:
    """Update `bounds` for the panel's centres, and return how many distances were scored.

    An empty `drift` means that the bounds hold nothing yet.
    """
    n_bounds, strip = bounds.lower.shape[1:]
    scored = 0
    for start in range(0, rows.n_rows, strip):
        count = min(strip, rows.n_rows - start)
        in_order = True
        if len(drift.by_bound):
            n_active, failed = _loosen(bounds, drift, work, start, count)
            in_order = failed > _DENSE_SHARE * count * n_bounds
            if not in_order and n_bounds > 1:
                scored += _score_failed_groups(
                    rows, codes, panel, bounds, work, start, count, n_active
                )
                continue
            if not in_order:
                count = n_active
                _pad(work.active, count)
        _score_every_group(rows, codes, panel, bounds, work, start, count, in_order)
        scored += count * len(panel.labels)
    return scored
