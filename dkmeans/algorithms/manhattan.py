"""Label rows by Manhattan distance."""

from functools import cached_property

import numpy as np

from dkmeans.algorithms.measure import Labeller
from dkmeans.algorithms.pairs import IN_ORDER, Pairs, by_row
from dkmeans.algorithms.survey import refuse_faults
from dkmeans.blocks import Block
from dkmeans.kernels.arrays import Array, Floats, Ints, Singles, aligned, padded, round_up
from dkmeans.kernels.distances import MAX_DEPTH
from dkmeans.kernels.manhattan import (
    AT_ONCE,
    Centers,
    Scratch,
    manhattan_to,
    nearest_centers,
    pick_doubtful,
)
from dkmeans.kernels.rows import as_rows
from dkmeans.kernels.target import TILE

_VALUES_AT_ONCE = 2**17
_WORTH_PICKING = 0.8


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

    def scratch(self) -> Scratch:
        tile = aligned((1, self.space.n_columns, TILE), np.float32)
        return Scratch(
            tile, aligned((len(self.prepared.points), TILE), np.float32), np.empty(MAX_DEPTH)
        )

    def drifts(self, earlier: Floats) -> Singles:
        """For each cluster, the most that its rows' margins have shrunk since these centres."""
        factors = self.space.factors[: self.space.n_columns]
        moves = (np.abs(self.centers - earlier) * factors).sum(axis=1)
        furthest = np.sort(np.append(moves, 0))[-2:]
        others = np.where(moves == furthest[1], furthest[0], furthest[1])
        drifts: Singles = ((moves + others) * (1 + 2.0**-20) + 2.0**-100).astype(np.float32)
        return drifts

    def reassign(
        self, rows: Array, drifts: Singles | None, scratch: Scratch, labels: Ints, margins: Singles
    ) -> None:
        """Label finite rows. With `drifts`, keep the labels that cannot have changed."""
        picks = IN_ORDER
        if drifts is not None:
            picks = np.empty(len(rows), np.int32)
            if not (n_picks := pick_doubtful(labels, margins, drifts, picks)):
                return
            picks = picks[: n_picks if n_picks < _WORTH_PICKING * len(rows) else 0]
        nearest_centers(as_rows(rows), picks, self.prepared, scratch, labels, margins)

    def fill(self, block: Block, out: Ints) -> None:
        refuse_faults(block)
        self.reassign(block.rows, None, self.scratch(), out, np.zeros(0, np.float32))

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
