"""Label rows by Manhattan distance."""

from functools import cached_property

import numpy as np

from dkmeans.algorithms.measure import Labeller
from dkmeans.algorithms.pairs import Pairs, by_row
from dkmeans.algorithms.survey import refuse_faults
from dkmeans.blocks import Block
from dkmeans.kernels.arrays import Array, Floats, Ints, aligned, padded, round_up
from dkmeans.kernels.distances import MAX_DEPTH
from dkmeans.kernels.manhattan import AT_ONCE, Centers, manhattan_to, nearest_centers
from dkmeans.kernels.rows import as_rows
from dkmeans.kernels.target import TILE

_VALUES_AT_ONCE = 2**17


class Manhattan(Labeller):
    takes_sparse = sums_squares = False

    @cached_property
    def prepared(self) -> Centers:
        space, k = self.space, len(self.centers)
        points = np.zeros((round_up(k, AT_ONCE), space.n_columns), np.float32)
        starts = np.full(len(points), -np.inf, np.float32)
        with np.errstate(over="ignore", invalid="ignore"):  # Such scores are never trusted.
            points[:k] = space.points(self.centers)
            starts[:k] = points[:k].sum(axis=1, dtype=np.float64) / -2
        return Centers(
            padded(self.centers), space.origin, space.factors, space.plan, points, starts
        )

    def assign(self, rows: Array, out: Ints) -> None:
        """Label rows that are known to be finite."""
        tile = aligned((1, self.space.n_columns, TILE), np.float32)
        scores = aligned((len(self.prepared.points), TILE), np.float32)
        nearest_centers(as_rows(rows), self.prepared, tile, scores, np.empty(MAX_DEPTH), out)

    def fill(self, block: Block, out: Ints) -> None:
        refuse_faults(block)
        self.assign(block.rows, out)

    def distances(self, block: Block, labels: Ints) -> Floats:
        out = np.empty(len(labels))
        manhattan_to(as_rows(block.rows), self.prepared, labels, np.empty(MAX_DEPTH), out)
        out /= self.space.unit
        return out

    def fill_distances(self, block: Block, out: Floats) -> None:
        refuse_faults(block)
        pairs = Pairs(self.space, "manhattan")
        centers, step = pairs.panels(self.centers), _VALUES_AT_ONCE // max(self.centers.shape) + 16
        for start in range(0, len(out), step):
            some = out[start : start + step]
            table = pairs.table(pairs.panels(block.rows[start : start + step]), centers, np.float64)
            np.divide(by_row(table, *some.shape), self.space.unit, out=some)
