"""Find the rows that are missing, and scale rows to unit length."""

import numpy as np

from dkmeans.kernels.arrays import Floats
from dkmeans.kernels.jit import kernel
from dkmeans.kernels.rows import Rows, widen
from dkmeans.kernels.target import LANES
from dkmeans.kernels.vectors import (
    bitmask,
    full,
    load,
    maximum,
    smallest,
    store_first,
    total,
    where,
)


@kernel
def row_sizes(rows: Rows, used: Floats, nodata: Floats, out: Floats) -> None:
    """Write each row's largest magnitude; NaN if it has a NaN, or one of the `nodata` values.

    `used` has a 1 for each column, and is padded with zeros.
    """
    zero = full(0, np.float64, LANES)
    for row in range(rows.n_rows):
        largest, missing = zero, np.uint64(0)
        for j in range(0, rows.n_columns, LANES):
            values, is_used = widen(rows, row * rows.n_columns + j), load(used, j, LANES) > zero
            is_missing = np.uint64(bitmask(is_used)) & ~np.uint64(bitmask(values == values))
            for value in nodata:
                is_missing |= np.uint64(bitmask(is_used)) & np.uint64(bitmask(values == value))
            missing |= is_missing
            largest = maximum(largest, where(is_used, maximum(values, 0 - values), zero))
        out[row] = np.nan if missing else -smallest(0 - largest)


@kernel
def unit_rows(rows: Rows, used: Floats, sizes: Floats, out: Floats) -> None:
    """Write the rows at length 1. Their sizes keep the squares in range."""
    zero = full(0, np.float64, LANES)
    for row in range(rows.n_rows):
        squares, at = zero, row * rows.n_columns
        scale = 2.0**-400 if sizes[row] > 1e100 else 2.0**600 if sizes[row] < 1e-100 else 1.0
        for j in range(0, rows.n_columns, LANES):
            values = where(load(used, j, LANES) > zero, widen(rows, at + j), zero) * scale
            squares += values * values
        shrink = 1 / np.sqrt(total(squares))
        for j in range(0, rows.n_columns, LANES):
            store_first(
                out, at + j, widen(rows, at + j) * scale * shrink, min(rows.n_columns - j, LANES)
            )
