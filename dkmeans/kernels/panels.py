"""Rows against rows. A panel holds a few rows column by column, so that each has a lane."""

from typing import Any

import numpy as np

from dkmeans.kernels.arrays import Array, Floats, Index, Ints, Longs
from dkmeans.kernels.jit import inline, kernel
from dkmeans.kernels.rows import Rows, widen
from dkmeans.kernels.target import FORM, LANES
from dkmeans.kernels.vectors import (
    Vec,
    absolute,
    bitmask,
    full,
    interleave,
    item,
    lane,
    load,
    lowest_one,
    minimum,
    narrowed_for,
    store,
)

SIDE = 16  # The rows of a panel, where no other number is given.
PART = SIDE if FORM == "avx512" else SIDE // 2  # The lanes whose sums stay in registers.
WHOLE_SIDE = (1 << SIDE) - 1
_BETWEEN_LOOKS = 8  # Columns.


@inline
def _riffled(vectors: Any) -> Any:
    """Done three times, this transposes eight vectors."""
    a, b, c, d, e, f, g, h = vectors
    return (
        interleave(a, e, 0), interleave(a, e, 1), interleave(b, f, 0), interleave(b, f, 1),
        interleave(c, g, 0), interleave(c, g, 1), interleave(d, h, 0), interleave(d, h, 1),
    )  # fmt: skip


@inline
def _moved(rows: Rows, order: Ints, place: Index, j: Index, origin: Vec, factors: Vec) -> Vec:
    row = min(item(order, min(place, len(order) - 1)) if len(order) else place, rows.n_rows - 1)
    return (widen(rows, row * rows.n_columns + j) - origin) * factors


@kernel
def pack(rows: Rows, start: int, order: Ints, origin: Floats, factors: Floats, out: Array) -> None:
    """Fill `out[panel, column, lane]` with the rows from `start` on, in `order` if there is one.

    Values are less `origin` and times `factors`. The last row stands in for any beyond it.
    """
    n_panels, n_columns, side = out.shape
    for panel in range(n_panels):
        for first in range(0, side, LANES):
            i = start + panel * side + first
            for j in range(0, n_columns, LANES):
                o, f = load(origin, j, LANES), load(factors, j, LANES)
                eight = (
                    _moved(rows, order, i, j, o, f), _moved(rows, order, i + 1, j, o, f),
                    _moved(rows, order, i + 2, j, o, f), _moved(rows, order, i + 3, j, o, f),
                    _moved(rows, order, i + 4, j, o, f), _moved(rows, order, i + 5, j, o, f),
                    _moved(rows, order, i + 6, j, o, f), _moved(rows, order, i + 7, j, o, f),
                )  # fmt: skip
                columns = _riffled(_riffled(_riffled(eight)))
                at = (panel * n_columns + j) * side + first
                for column in range(LANES):
                    if j + column < n_columns:
                        store(out, at + column * side, narrowed_for(columns[column], out))


@inline
def term(gap: Vec, is_manhattan: Any) -> Vec:
    return absolute(gap) if is_manhattan else gap * gap


@inline
def _four(
    points: Floats, panel: Index, lanes: Any, others: Floats, other: Index, reach: float,
    is_manhattan: Any,
) -> Any:  # fmt: skip
    size = points.shape[1] * SIDE
    ours, theirs = panel * size, other * size
    a = b = c = d = full(0, np.float64, SIDE)
    for start in range(0, size, _BETWEEN_LOOKS * SIDE):
        if start and bitmask(minimum(minimum(a, b), minimum(c, d)) > reach) == WHOLE_SIDE:
            break
        for at in range(start, min(start + _BETWEEN_LOOKS * SIDE, size), SIDE):
            column = load(others, theirs + at, SIDE)
            a += term(column - item(points, ours + at + lanes[0]), is_manhattan)
            b += term(column - item(points, ours + at + lanes[1]), is_manhattan)
            c += term(column - item(points, ours + at + lanes[2]), is_manhattan)
            d += term(column - item(points, ours + at + lanes[3]), is_manhattan)
    return a, b, c, d


@inline
def four_sums(
    points: Floats, panel: Index, lanes: Any, others: Floats, other: Index, reach: float,
    is_manhattan: bool,
) -> Any:  # fmt: skip
    """From four lanes of a panel to each row of another: squared or Manhattan distances.

    Columns are added in order, until every sum is past `reach`.
    """
    if is_manhattan:
        return _four(points, panel, lanes, others, other, reach, np.bool_(True))
    return _four(points, panel, lanes, others, other, reach, np.bool_(False))


@kernel
def keep_nearest(
    points: Floats, others: Floats, n_others: int, is_manhattan: bool, sums: Floats, which: Longs
) -> None:
    """Merge the others into each row's ascending list of `sums`. The earlier wins a tie."""
    last = sums.shape[1] - 1
    for first in range(0, len(sums), 4):
        panel, i = first // SIDE, first % SIDE
        lanes = i, i + 1, i + 2, i + 3
        for other in range(len(others)):
            reach = 0.0
            for n in range(4):
                reach = max(reach, item(sums, (first + n) * (last + 1) + last))
            found = four_sums(points, panel, lanes, others, other, reach, is_manhattan)
            for n in range(4):
                row = np.uint64(first + n)
                nearer = bitmask(found[n] < sums[row, last])
                while nearer:
                    j = lowest_one(nearer)
                    nearer &= nearer - 1
                    value, place = lane(found[n], j), last
                    if other * SIDE + j < n_others and value < sums[row, last]:
                        while place and value < sums[row, place - 1]:
                            sums[row, place] = sums[row, place - 1]
                            which[row, place] = which[row, place - 1]
                            place -= 1
                        sums[row, place], which[row, place] = value, other * SIDE + j
