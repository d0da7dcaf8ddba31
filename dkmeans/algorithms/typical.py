"""The rows of each cluster that are nearest its centre."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.measure import Labeller
from dkmeans.blocks import Block, Memo, Screening
from dkmeans.kernels.arrays import Floats, Ints, Longs

_ROWS_AT_ONCE = 2**16


class Found(NamedTuple):
    """By cluster, then by distance, then by row number."""

    numbers: Longs
    distances: Floats
    labels: Ints


@dataclass(frozen=True)
class Typical:
    """The stage that keeps `count` rows for each centre. `screen` leaves missing rows out."""

    labeller: Labeller
    count: int
    screen: Screening | None

    def chunk(self, block: Block, so_far: Found | None, memo: Memo | None) -> Found:
        so_far = so_far or Found(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int32))
        for piece in block.pieces(_ROWS_AT_ONCE):
            numbers = piece.first_row + np.arange(len(piece.rows))
            if self.screen is not None:
                piece, kept = self.screen(piece)
                numbers = numbers[kept]
            if len(numbers):
                labels = self.labeller.labels(piece)
                distances = self.labeller.distances(piece, labels)
                near = distances <= self._bars(so_far)[labels]
                so_far = self.combine(so_far, Found(numbers[near], distances[near], labels[near]))
        return so_far

    def _bars(self, found: Found) -> Floats:
        """The distance that a row of each cluster must match, to be kept."""
        bars = np.full(len(self.labeller.centers), np.inf)
        is_last = ranks_in_cluster(found.labels) == self.count - 1
        bars[found.labels[is_last]] = found.distances[is_last]
        return bars

    def combine(self, first: Found, second: Found) -> Found:
        both = Found._make(np.concatenate([first[i], second[i]]) for i in range(len(first)))
        order = np.lexsort(both)
        order = order[ranks_in_cluster(both.labels[order]) < self.count]
        return Found._make(field[order] for field in both)


def ranks_in_cluster(ascending: Ints) -> Longs:
    return np.arange(len(ascending)) - np.searchsorted(ascending, ascending)
