"""Centres made ready to be measured against sparse rows."""

from functools import cached_property

import numpy as np

from dkmeans.algorithms.space import Space
from dkmeans.kernels.arrays import Floats, Ints, aligned, round_up
from dkmeans.kernels.sparse import score_rows, squares_to, transpose_centers
from dkmeans.kernels.sparse_rows import SparseRows
from dkmeans.kernels.target import LANES, TILE


class SparseRuler:
    """Squares are in the space's units."""

    def __init__(self, centers: Floats, space: Space) -> None:
        self.centers, self.scales = centers, space.factors**2
        self.norms = np.zeros(round_up(len(centers), LANES))
        self.norms[: len(centers)] = np.einsum("ij,ij,j->i", centers, centers, self.scales)

    @cached_property
    def _table(self) -> Floats:
        table = aligned((len(self.scales), len(self.norms)), np.float64)
        transpose_centers(self.centers, self.scales, table)
        return table

    def _score(self, rows: SparseRows, ranks: Ints, squares: Floats) -> Ints:
        labels, scores = np.zeros(round_up(len(rows), TILE), np.int32), np.empty(len(self.norms))
        score_rows(
            rows.arrays, self._table, self.norms, self.scales, ranks, scores, labels, squares
        )
        return labels

    def labels(self, rows: SparseRows, ranks: Ints) -> Ints:
        """Padded to whole tiles. The lowest rank wins a tie."""
        return self._score(rows, ranks, np.zeros((0, 0)))

    def squares(self, rows: SparseRows) -> Floats:
        out = np.empty((len(rows), len(self.centers)))
        self._score(rows, np.zeros(len(self.centers), np.int32), out)
        return out

    def squares_to(self, rows: SparseRows, which: Ints) -> Floats:
        out = np.empty(len(rows))
        squares_to(rows.arrays, self.centers, self.norms, self.scales, which, out)
        return out
