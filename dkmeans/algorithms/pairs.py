"""Distances between rows, by a named metric."""

from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.space import Space
from dkmeans.kernels.arrays import Array, Floats, Longs, aligned, round_up
from dkmeans.kernels.matrices import MAGNITUDES, PRODUCTS, SQUARES, panel_distances
from dkmeans.kernels.panels import SIDE, keep_nearest, pack
from dkmeans.kernels.rows import as_rows

IN_ORDER = np.zeros(0, np.int32)
_PRODUCT_COLUMNS = 32


class Pairs(NamedTuple):
    """Cosine distance is half the squared distance between rows of length 1."""

    space: Space
    metric: str

    def panels(self, rows: Array) -> Floats:
        space = self.space
        out = aligned((-(-len(rows) // SIDE), space.n_columns, SIDE), np.float64)
        pack(as_rows(np.ascontiguousarray(rows)), 0, IN_ORDER, space.origin, space.factors, out)
        return out

    def table(
        self, points: Floats, others: Floats, dtype: type[np.floating], start: int = 0
    ) -> Array:
        """Distances between two sets of panels, as (other panel, row, lane), in some unit.

        The rows before panel `start` are left unset.
        """
        out = np.empty((len(others), len(points) * SIDE, SIDE), dtype)
        is_rough = dtype is np.float32 and points.shape[1] >= _PRODUCT_COLUMNS
        terms = MAGNITUDES if self.metric == "manhattan" else PRODUCTS if is_rough else SQUARES
        work = aligned(((2 * SIDE + len(points) + len(others)) * SIDE,), np.float64)
        panel_distances(points, others, start, terms, self.metric == "euclidean", work, out)
        return out

    def nearest(
        self, points: Floats, rows: Array, count: int, sums: Floats | None = None
    ) -> tuple[Floats, Longs]:
        """For each lane of some panels, the least `count` sums to these rows, and their places."""
        sums = np.full((len(points) * SIDE, count), np.inf) if sums is None else sums
        which = np.zeros(sums.shape, np.int64)
        keep_nearest(points, self.panels(rows), len(rows), self.metric == "manhattan", sums, which)
        return sums, which

    def distances(self, sums: Floats) -> Floats:
        """Sums over columns, as distances in the user's units."""
        if self.metric == "cosine":
            return sums / self.space.unit / self.space.unit / 2
        return (np.sqrt(sums) if self.metric == "euclidean" else sums) / self.space.unit


def by_row(table: Array, n_rows: int, n_others: int) -> Array:
    """A table of panels as a plain matrix."""
    return table.transpose(1, 0, 2).reshape(table.shape[1], -1)[:n_rows, :n_others]


def by_panel(matrix: Array) -> Array:
    """A plain matrix as a float32 table of panels."""
    wide = np.zeros((len(matrix), round_up(matrix.shape[1], SIDE)), np.float32)
    wide[:, : matrix.shape[1]] = matrix
    return np.ascontiguousarray(wide.reshape(len(matrix), -1, SIDE).transpose(1, 0, 2))
