"""Squared distances in float64. Centres and factors are padded with zeros to whole vectors."""

from typing import Any

import numpy as np

from dkmeans.kernels.arrays import Floats, Ints, Longs, Singles
from dkmeans.kernels.jit import inline, kernel
from dkmeans.kernels.rows import Rows, widen
from dkmeans.kernels.sums import add_into, peel
from dkmeans.kernels.target import LANES, TILE
from dkmeans.kernels.vectors import (
    Vec,
    absolute,
    full,
    item,
    lane,
    load,
    muladd,
    sqrt,
    store,
    store_first,
    total,
)

_PAIRWISE_BLOCK = 128
MAX_DEPTH = 32
ROWS_AT_ONCE = 4
PANEL = TILE // 2  # Centres at once: with the rows, eight sums or more are in flight.


@inline
def _gaps(rows: Rows, row: int, center: int, j: int, centers: Floats, factors: Floats) -> Vec:
    values = widen(rows, row * rows.n_columns + j)
    return (values - load(centers, center * len(factors) + j, LANES)) * load(factors, j, LANES)


def summing_plan(n_columns: int) -> Ints:
    """NumPy's pairwise order for a row: runs of (columns, merges of finished sums after it)."""
    if n_columns <= _PAIRWISE_BLOCK:
        return np.array([[n_columns, 0]], np.int32)
    half = n_columns // 2 // LANES * LANES
    plan = np.concatenate([summing_plan(half), summing_plan(n_columns - half)])
    plan[-1, 1] += 1
    return plan


@inline
def summed_gaps(
    rows: Rows, row: int, centers: Floats, center: int, factors: Floats, plan: Ints, stack: Floats,
    is_manhattan: Any,
) -> Any:  # fmt: skip
    """The distance that defines labels. It rounds as `(((x - c) * factors) ** 2).sum()` does.

    For Manhattan distance, the terms are magnitudes.
    """
    j, depth = 0, 0
    for run in range(len(plan)):
        stop = j + plan[run, 0]
        sums, rest = full(0, np.float64, LANES), full(0, np.float64, LANES)
        while j < stop:
            gap = _gaps(rows, row, center, j, centers, factors)
            squares = absolute(gap) if is_manhattan else gap * gap
            j += LANES
            if j <= stop:
                sums += squares
            else:
                rest = squares
        result = total(sums)
        if j > stop:
            for i in range(LANES - 1):
                result += lane(rest, i)
        for _ in range(plan[run, 1]):
            depth -= 1
            result += stack[np.uint64(depth)]
        stack[np.uint64(depth)] = result
        depth += 1
    return stack[0]


@inline
def squared_distance(
    rows: Rows, row: int, centers: Floats, center: int, factors: Floats, plan: Ints, stack: Floats
) -> Any:
    return summed_gaps(rows, row, centers, center, factors, plan, stack, np.bool_(False))


@kernel
def distances_to(
    rows: Rows,
    centers: Floats,
    which: Ints,
    factors: Floats,
    plan: Ints,
    stack: Floats,
    out: Floats,
) -> None:
    """Write each row's squared distance to `centers[which[row]]`."""
    for row in range(rows.n_rows):
        out[row] = squared_distance(rows, row, centers, which[row], factors, plan, stack)


@kernel
def measure_drift(
    centers: Floats,
    earlier: Floats,
    factors: Floats,
    shift: int,
    by_slot: Singles,
    by_bound: Singles,
) -> None:
    """Bound how far each slot's centre has moved, and the most among each `2 ** shift` slots."""
    width = len(factors)
    for slot in range(len(centers)):
        squares = full(0, np.float64, LANES)
        for j in range(slot * width, (slot + 1) * width, LANES):
            gap = (load(centers, j, LANES) - load(earlier, j, LANES)) * load(
                factors, j - slot * width, LANES
            )
            squares += gap * gap
        by_slot[slot] = np.sqrt(total(squares)) * (1 + 2.0**-20) + 2.0**-100
        by_bound[slot >> shift] = max(by_bound[slot >> shift], by_slot[slot])


@inline
def _add_square(centers: Vec, buffer: Floats, at: int, so_far: Vec) -> Vec:
    gap = centers - item(buffer, at)
    return muladd(gap, gap, so_far)


@kernel
def all_distances(
    rows: Rows,
    origin: Floats,
    factors: Floats,
    panels: Floats,
    buffer: Floats,
    root_scale: float,
    out: Floats,
) -> None:
    """Write each row's distance to each centre times `root_scale`, or if that is 0, its square.

    `panels[panel, column, lane]` holds the centres, less `origin` and times `factors`.
    """
    width, n_centers = len(factors), out.shape[1]
    for start in range(0, rows.n_rows, len(buffer)):
        count = min(len(buffer), rows.n_rows - start)
        for i in range(count):
            for j in range(0, rows.n_columns, LANES):
                values = widen(rows, (start + i) * rows.n_columns + j)
                store(
                    buffer,
                    i * width + j,
                    (values - load(origin, j, LANES)) * load(factors, j, LANES),
                )
        for panel in range(len(panels)):
            columns = panels[panel]
            size = min(PANEL, n_centers - panel * PANEL)
            for i in range(0, count, ROWS_AT_ONCE):
                a = b = c = d = full(0, np.float64, PANEL)
                for j in range(rows.n_columns):
                    centers = load(columns, j * PANEL, PANEL)
                    a = _add_square(centers, buffer, i * width + j, a)
                    b = _add_square(centers, buffer, (i + 1) * width + j, b)
                    c = _add_square(centers, buffer, (i + 2) * width + j, c)
                    d = _add_square(centers, buffer, (i + 3) * width + j, d)
                if root_scale:
                    a, b = sqrt(a) * root_scale, sqrt(b) * root_scale
                    c, d = sqrt(c) * root_scale, sqrt(d) * root_scale
                at = (start + i) * n_centers + panel * PANEL
                store_first(out, at, a, size)
                store_first(out, at + n_centers, b, size if i + 1 < count else 0)
                store_first(out, at + 2 * n_centers, c, size if i + 2 < count else 0)
                store_first(out, at + 3 * n_centers, d, size if i + 3 < count else 0)


@kernel
def add_by_cluster(values: Floats, labels: Ints, units: Floats, sums: Longs) -> None:
    """Add each row of `values` to `sums[label]`, as two digits. Rows are whole vectors."""
    width = values.shape[1]
    for row in range(len(values)):
        line = 2 * width * labels[row]
        for j in range(0, width, LANES):
            digit, rest = peel(load(values, row * width + j, LANES), units[0])
            add_into(sums, line + j, digit)
            add_into(sums, line + width + j, peel(rest, units[1])[0])
