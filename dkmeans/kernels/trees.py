"""Split rows by position: into a job's groups, and into the leaves of a k-d tree.

Nodes are numbered from 1, and node i has children 2i and 2i + 1. Of n leaves, the first is node n.
"""

import numpy as np

from dkmeans.kernels.arrays import Array, Floats, Index, Ints, Longs
from dkmeans.kernels.jit import inline, kernel
from dkmeans.kernels.panels import SIDE
from dkmeans.kernels.rows import Rows, widen
from dkmeans.kernels.target import LANES
from dkmeans.kernels.vectors import full, item, load, maximum, minimum, store

_ROW = 2**24 - 1
MAX_TREE_ROWS = _ROW + 1 - SIDE
_LOOKED_AT = 32  # Rows that choose a node's column.
_AT_ONCE = 256


@kernel
def route(points: Floats, columns: Longs, thresholds: Floats, groups: Ints) -> None:
    """Take each row down a full tree of cuts, to a leaf."""
    n_leaves, n_columns = len(columns), points.shape[1]
    for start in range(0, len(points), _AT_ONCE):
        some = groups[start : start + _AT_ONCE]
        for i in range(len(some)):
            some[i] = 1
        while some[0] < n_leaves:  # A level at a time, so that no row waits for its last step.
            for i in range(len(some)):
                node = some[i]
                value = item(points, (start + i) * n_columns + item(columns, node))
                some[i] = 2 * node + (value > item(thresholds, node))
        for i in range(len(some)):
            some[i] -= n_leaves


@kernel
def order_by_group(groups: Ints, starts: Longs, order: Ints) -> None:
    """A stable counting sort. `starts` holds each group's first place, and is used up."""
    for row in range(len(groups)):
        group = np.uint64(groups[row])
        order[np.uint64(starts[group])] = row
        starts[group] += 1


@inline
def _select(keys: Longs, start: Index, cut: Index, stop: Index) -> None:
    """Bring the least of some distinct keys before `cut`."""
    while start < cut < stop:
        size = stop - start
        a, b = item(keys, start + size // 4), item(keys, start + size // 2)
        c = item(keys, stop - 1 - size // 4)
        # Never the least key, which would leave nothing below it.
        pivot = max(min(a, b), min(max(a, b), c)) if size > 4 else max(a, b)
        low = np.uint64(start)
        for i in range(np.uint64(start), np.uint64(stop)):  # Lomuto's, with no branch.
            key = keys[i]
            keys[i], keys[low] = keys[low], key
            low += np.uint64(key < pivot)
        if np.int64(low) <= cut:
            start = np.int64(low)
        else:
            stop = np.int64(low)


@inline
def _bound(rows: Rows, keys: Longs, start: Index, stop: Index, step: Index, out: Floats) -> None:
    """The least and greatest values of every `step`th row, as the two rows of `out`."""
    for j in range(0, rows.n_columns, LANES):
        low, high = full(np.inf, np.float64, LANES), full(-np.inf, np.float64, LANES)
        for i in range(start, stop, step):
            values = widen(rows, min(item(keys, i) & _ROW, rows.n_rows - 1) * rows.n_columns + j)
            low, high = minimum(low, values), maximum(high, values)
        store(out, j, low)
        store(out, out.shape[1] + j, high)


@kernel
def grow(rows: Rows, points: Floats, keys: Longs, spans: Array, order: Ints, boxes: Floats) -> None:
    """Order float64 rows into leaves, by halving each node along its longest side.

    Numbers past the last row are copies of it, which fill the leaves. `boxes[node]` gets each
    node's least and greatest values.
    """
    n_leaves, last, n_columns = len(order) // SIDE, rows.n_rows - 1, rows.n_columns
    for node in range(2 * n_leaves - 1, 0, -1):
        spans[node, 1] = SIDE if node >= n_leaves else spans[2 * node, 1] + spans[2 * node + 1, 1]
    for i in range(len(keys)):
        keys[i] = i
    spans[1, 0] = 0
    for node in range(1, n_leaves):
        start, size, box = spans[node, 0], spans[node, 1], boxes[node]
        cut = start + spans[2 * node, 1]
        spans[2 * node, 0], spans[2 * node + 1, 0] = start, cut
        _bound(rows, keys, start, start + size, size // _LOOKED_AT, box)
        column, length = 0, 0.0
        for j in range(n_columns):
            if box[1, j] - box[0, j] > length:
                column, length = j, box[1, j] - box[0, j]
        low, scale = box[0, column], 2.0**36 / max(length, 1e-290)
        for i in range(np.uint64(start), np.uint64(start + size)):
            row = keys[i] & _ROW
            place = (item(points, min(row, last) * n_columns + column) - low) * scale
            keys[i] = np.int64(min(max(place, -(2.0**37)), 2.0**37)) << 24 | row
        _select(keys, start, cut, start + size)
    width = boxes.shape[2]
    for node in range(2 * n_leaves - 1, 0, -1):
        if node >= n_leaves:
            start = spans[node, 0]
            _bound(rows, keys, start, start + SIDE, np.int64(1), boxes[node])
            for i in range(SIDE):
                order[np.uint64((node - n_leaves) * SIDE + i)] = item(keys, start + i) & _ROW
            for j in range(n_columns, width):
                boxes[node, 0, j] = boxes[node, 1, j] = 0
            continue
        for j in range(0, width, LANES):
            at = 4 * node * width + j
            lows = load(boxes, at, LANES), load(boxes, at + 2 * width, LANES)
            highs = load(boxes, at + width, LANES), load(boxes, at + 3 * width, LANES)
            store(boxes, 2 * node * width + j, minimum(lows[0], lows[1]))
            store(boxes, (2 * node + 1) * width + j, maximum(highs[0], highs[1]))
