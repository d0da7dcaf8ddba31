"""Distances and exact sums for sparse rows. A square is |x|^2 - 2 x.c + |c|^2, in float64.

`scales` has each column's factor, squared.
"""

from typing import Any

import numpy as np

from dkmeans.kernels.arrays import Floats, Index, Ints, Longs
from dkmeans.kernels.jit import inline, kernel
from dkmeans.kernels.sums import ROUNDER, Digits, add_into, scalar_digits
from dkmeans.kernels.target import LANES
from dkmeans.kernels.vectors import full, load, muladd, prefetch, store

Stored = tuple[Longs, Ints, Floats]
_AHEAD = 12
_TILE_COLUMNS = 32


@kernel
def transpose_centers(centers: Floats, scales: Floats, table: Floats) -> None:
    """Write `table[column, centre]`, as -2 c times the column's scale."""
    for first in range(0, len(table), _TILE_COLUMNS):
        for center in range(len(centers)):
            for j in range(first, min(first + _TILE_COLUMNS, len(table))):
                table[j, center] = -2 * scales[j] * centers[center, j]


@inline
def _own_square(rows: Stored, row: Index, scales: Floats) -> Any:
    starts, columns, values = rows
    square = 0.0
    for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
        square += values[at] * values[at] * scales[np.uint32(columns[at])]
    return square


@kernel
def score_rows(
    rows: Stored, table: Floats, norms: Floats, scales: Floats, ranks: Ints,
    scores: Floats, labels: Ints, squares: Floats,
) -> None:  # fmt: skip
    """Write each row's nearest centre; and unless `squares` is empty, its square to every one."""
    starts, columns, values = rows
    width, last = table.shape[1], len(columns) - 1
    for row in range(len(starts) - 1):
        for panel in range(0, width, LANES):
            even, odd = load(norms, panel, LANES), full(0, np.float64, LANES)
            for at in range(starts[row], starts[row + 1]):
                column = np.int64(columns[np.uint64(at)])
                # The next panel's line; or in the last, the first line of a value that is to come.
                ahead = np.int64(columns[np.uint64(min(at + _AHEAD, last))]) * width
                prefetch(table, column * width + panel + LANES if panel + LANES < width else ahead)
                terms = load(table, column * width + panel, LANES)
                even, odd = odd, muladd(terms, values[np.uint64(at)], even)
            store(scores, panel, even + odd)
        best = 0
        for center in range(1, len(ranks)):
            is_tied = scores[center] == scores[best] and ranks[center] < ranks[best]
            best = center if scores[center] < scores[best] or is_tied else best
        labels[row] = best
        if len(squares):
            own = _own_square(rows, row, scales)
            for center in range(len(ranks)):
                squares[row, center] = max(scores[center] + own, 0.0)


@inline
def _square_to(rows: Stored, row: Index, center: Floats, norm: float, scales: Floats) -> Any:
    starts, columns, values = rows
    square = 0.0
    for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
        j = np.uint32(columns[at])
        square += values[at] * (values[at] - 2 * center[j]) * scales[j]
    return max(square + norm, 0.0)


@kernel
def squares_to(
    rows: Stored, centers: Floats, norms: Floats, scales: Floats, which: Ints, out: Floats
) -> None:
    """Write each row's squared distance to `centers[which[row]]`."""
    for row in range(len(out)):
        out[row] = _square_to(rows, row, centers[which[row]], norms[which[row]], scales)


@inline
def _add_row(
    rows: Stored,
    row: Index,
    weight: float,
    square: float,
    sign: Index,
    width: Index,
    digits: Digits,
    line: Longs,
) -> None:
    starts, columns, values = rows
    units, n_scalars = digits.column_units, digits.scalar_scales.shape[1]
    for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
        rest = values[at] * weight
        for place in range(len(units)):
            rounder = ROUNDER * units[place]
            part = (rest + rounder) - rounder
            line[np.uint64(place * width + columns[at])] += sign * np.int64(part / units[place])
            rest -= part
    for first in range(0, n_scalars, LANES):
        scalar = weight * square if first < digits.n_square_digits else weight
        add_into(line, len(units) * width + first, scalar_digits(scalar, digits, first) * sign)
    line[len(units) * width + n_scalars] += sign


@kernel
def retally_sparse(
    rows: Stored, weights: Floats, labels: Ints, counted: Ints, anchors: Floats, norms: Floats,
    scales: Floats, digits: Digits, totals: Longs,
) -> None:  # fmt: skip
    """Move each row whose label is not the one it is `counted` in (-1: in none)."""
    for row in range(len(rows[0]) - 1):
        if labels[row] == counted[row]:
            continue
        weight = weights[row] * digits.weight_scale if len(weights) else 1.0
        for sign in range(1, -2 if counted[row] >= 0 else 0, -2):
            label = labels[row] if sign > 0 else counted[row]
            square = _square_to(rows, row, anchors[label], norms[label], scales)
            _add_row(rows, row, weight, square, sign, len(scales), digits, totals[label])
        counted[row] = labels[row]
