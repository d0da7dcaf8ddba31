"""The minimum spanning tree of some rows (Prim 1957), with no matrix of their distances."""

import numpy as np

from dkmeans.kernels.arrays import Floats
from dkmeans.kernels.jit import kernel
from dkmeans.kernels.panels import SIDE, term
from dkmeans.kernels.vectors import full, item, load, minimum, smallest, store, where

_LANES = np.arange(SIDE, dtype=np.float64)


@kernel
def span(points: Floats, is_manhattan: bool, notes: Floats, edges: Floats) -> None:
    """Write each edge as two rows and their sum over columns.

    For each lane, `notes` has its least sum to the tree, the row at the other end, and infinity
    if it is in the tree or is no row. They start as infinity, anything and zero.
    """
    near, ends, gone = notes[0], notes[1], notes[2]
    size, row = points.shape[1] * SIDE, np.int64(0)
    for edge in range(len(edges)):
        near[row] = gone[row] = np.inf
        own = row // SIDE * size + row % SIDE
        least, firsts = full(np.inf, np.float64, SIDE), full(0, np.float64, SIDE)
        for panel in range(len(points)):
            sums, before = load(gone, panel * SIDE, SIDE), load(near, panel * SIDE, SIDE)
            for j in range(0, size, SIDE):
                gaps = load(points, panel * size + j, SIDE) - item(points, own + j)
                sums += term(gaps, is_manhattan)
            store(ends, panel * SIDE, where(sums < before, row, load(ends, panel * SIDE, SIDE)))
            sums = minimum(sums, before)
            store(near, panel * SIDE, sums)
            firsts, least = where(sums < least, panel * SIDE, firsts), minimum(sums, least)
        rows = where(least == smallest(least), firsts + load(_LANES, 0, SIDE), np.inf)
        row = np.int64(smallest(rows))
        edges[edge, 0], edges[edge, 1], edges[edge, 2] = ends[row], row, near[row]
