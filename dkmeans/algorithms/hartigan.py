"""Hartigan and Wong's transfers, until no single row's move lowers the sum of squares.

Transfers are sequential, so they run in one place, on a pool: every row of a small input, or else
the rows that are closest to moving. Assigning all rows to the means that result can only lower the
inertia again, so no labels need be kept from pass to pass.
"""

from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.draws import Highest
from dkmeans.algorithms.lloyd import Lloyd, State
from dkmeans.algorithms.nearest import Assigned
from dkmeans.algorithms.space import Space
from dkmeans.algorithms.tally import Clusters
from dkmeans.blocks import RowBlocks
from dkmeans.kernels.arrays import Array, Floats, Longs, padded
from dkmeans.kernels.transfers import Partition, improve, transfer_odds

_POOL_VALUES = 2**19
_LLOYD_GAIN = 1e-3  # On large input, Lloyd's passes are the cheaper way while they gain this much.
NO_SWAPS = np.zeros((2, 0), np.int64)


def pool_size(n_columns: int) -> int:
    return max(min(_POOL_VALUES // n_columns, 2**17), 256)


def partition_of(labels: Array, means: Floats, weights: Floats, space: Space) -> Partition:
    columns = padded(space.points(means).T)
    columns[:, len(means) :] = np.inf
    masses = padded(weights)
    masses[len(means) :] = 1
    labels = labels.astype(np.int64)
    return Partition(labels, labels.copy(), columns, masses, np.zeros(len(masses), np.int64))


def transferred(
    rows: Array,
    weights: Floats,
    labels: Array,
    clusters: Clusters,
    space: Space,
    swaps: Longs = NO_SWAPS,
) -> Floats:
    """The clusters' means after these rows' transfers; the same array if no row moves."""
    part, trial = (partition_of(labels, clusters.means, clusters.weights, space) for _ in range(2))
    points = np.ascontiguousarray(space.points(rows))
    k = len(clusters.means)
    patience = k * min(20, 4 * k)  # Swaps are of k * k kinds, by where they take and give a centre.
    if improve(points, weights, part, trial, swaps, patience) == 0:
        return clusters.means
    # From the rows that moved, since a column of no weight has no extent in the space.
    moved = np.flatnonzero(part.labels != labels)
    means, masses = clusters.means.copy(), part.weights
    for owners, sign in ((labels[moved], -1), (part.labels[moved], 1)):
        pulls = (rows[moved] - clusters.means[owners, : space.n_columns]) * (
            sign * weights[moved] / masses[owners]
        )[:, None]
        np.add.at(means[:, : space.n_columns], owners, pulls)
    return means


@dataclass(frozen=True)
class _ClosestToMoving(Highest):
    clusters: Clusters
    weight_scale: float

    def priorities(self, piece: Assigned, distances: Floats) -> Floats:
        block, space = piece.block, piece.nearest.space
        weights = (
            block.weights * self.weight_scale if len(block.weights) else np.ones(len(distances))
        )
        odds = np.empty(len(distances))
        part = partition_of(piece.labels(), self.clusters.means, self.clusters.weights, space)
        transfer_odds(np.ascontiguousarray(space.points(block.rows)), weights, part, odds)
        return np.where(weights > 0, np.maximum(odds, 1e-300), 0)


class Hartigan(Lloyd):
    def proposal(self, state: State, clusters: Clusters, gain: float, rows: RowBlocks) -> Floats:
        moved = super().proposal(state, clusters, gain, rows)
        size, space = pool_size(rows.n_columns), self.ledger.space
        if (
            moved is not clusters.means
            or (rows.n_rows > size and gain > _LLOYD_GAIN)
            or len(moved) == 1
        ):
            return moved
        if self._is_cycling(state, clusters):
            return moved
        stage = _ClosestToMoving(size, clusters, self.ledger.weight_scale)
        pool = stage.finalise(rows.fold(self.assigning(state, stage))[0])
        pool = pool.pick(np.argsort(pool.numbers))
        weights = pool.weights * self.ledger.weight_scale
        return transferred(pool.rows, weights, pool.labels, clusters, space)

    def _is_cycling(self, state: State, clusters: Clusters) -> bool:
        """Whether the last transfers gained nothing: a mean's rounding can fake a gain."""
        inertia = self.ledger.unscaled(float(clusters.about_means.sum()))
        return len(state.history) > 1 and 0 < state.history[-2].inertia <= inertia
