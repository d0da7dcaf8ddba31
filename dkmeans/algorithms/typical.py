"""The rows of each cluster that are nearest its centre."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.measure import fill_labels
from dkmeans.algorithms.nearest import Assigned, Nearest
from dkmeans.blocks import Block, Memo
from dkmeans.kernels.arrays import Array, Floats, Ints, Longs

_ROWS_AT_ONCE = 2**16


def distances_of(block: Block, nearest: Nearest, labels: Ints) -> Floats:
    """From each row to the centre of its label, in the user's units."""
    return np.sqrt(Assigned(block, nearest, labels, 0).squared_distances()) / nearest.space.unit


class Found(NamedTuple):
    """By cluster, then by distance, then by row number."""

    numbers: Longs
    distances: Floats
    labels: Ints


@dataclass(frozen=True)
class Typical:
    """The stage that keeps `count` rows for each centre. `screen` leaves missing rows out."""

    nearest: Nearest
    count: int
    screen: Callable[[Block], tuple[Block, Array]] | None

    def chunk(self, block: Block, so_far: Found | None, memo: Memo | None) -> Found:
        so_far = so_far or Found(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int32))
        for start in range(0, len(block.rows), _ROWS_AT_ONCE):
            piece = block.cut(start, start + _ROWS_AT_ONCE)
            numbers = piece.first_row + np.arange(len(piece.rows))
            if self.screen is not None:
                piece, kept = self.screen(piece)
                numbers = numbers[kept]
            if len(numbers):
                fill_labels(self.nearest, piece, labels := np.empty(len(numbers), np.int32))
                distances = distances_of(piece, self.nearest, labels)
                near = distances <= self._bars(so_far)[labels]
                so_far = self.combine(so_far, Found(numbers[near], distances[near], labels[near]))
        return so_far

    def _bars(self, found: Found) -> Floats:
        """The distance that a row of each cluster must match, to be kept."""
        bars = np.full(len(self.nearest.centers), np.inf)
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
