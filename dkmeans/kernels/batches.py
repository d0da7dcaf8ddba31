"""One step of mini-batch k-means."""

import numpy as np

from dkmeans.kernels.arrays import Floats, Ints
from dkmeans.kernels.jit import kernel
from dkmeans.kernels.rows import Rows, widen
from dkmeans.kernels.target import LANES
from dkmeans.kernels.vectors import full, load, muladd, store, total, where

_PLACES = np.arange(LANES)


@kernel
def batch_step(
    rows: Rows, weights: Floats, labels: Ints, factors: Floats,
    centers: Floats, before: Floats, counts: Floats, figures: Floats, costs: Floats,
) -> float:  # fmt: skip
    """Draw each centre toward its rows, at the rate that keeps it the mean of all it has had.

    `costs` gets each row's cost at the centres `before`, and `figures` adds weights and costs by
    cluster. Returns the cost of a unit of weight, or -1 if the rows have none.
    """
    width, batch_cost, batch_weight = len(factors), 0.0, 0.0
    for row in range(rows.n_rows):
        weight, cluster = weights[row] if len(weights) else 1.0, np.uint32(labels[row])
        counts[cluster] += weight
        rate = weight / counts[cluster] if weight > 0 else 0.0
        squares = full(0, np.float64, LANES)
        for j in range(0, rows.n_columns, LANES):
            at = cluster * width + j
            values = where(
                load(_PLACES, 0, LANES) < rows.n_columns - j,
                widen(rows, row * rows.n_columns + j),
                0,
            )
            gap = (values - load(before, at, LANES)) * load(factors, j, LANES)
            squares = muladd(gap, gap, squares)
            center = load(centers, at, LANES)
            store(centers, at, values if rate == 1 else muladd(values - center, rate, center))
        costs[row] = weight * total(squares)
        figures[0, cluster] += weight
        figures[1, cluster] += costs[row]
        batch_cost, batch_weight = batch_cost + costs[row], batch_weight + weight
    return batch_cost / batch_weight if batch_weight > 0 else -1.0
