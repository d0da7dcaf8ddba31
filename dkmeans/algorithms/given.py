"""Passes over rows whose labels are given. A block carries them in the place of its weights."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dkmeans.algorithms.exact import digit_bits, digit_units
from dkmeans.algorithms.measure import Ruler
from dkmeans.algorithms.nearest import Assigned, Nearest
from dkmeans.algorithms.tally import Clusters, Ledger, Tally
from dkmeans.blocks import Block, Memo, RowBlocks, Stage
from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array, Floats, Ints, Longs, padded, round_up
from dkmeans.kernels.distances import add_by_cluster
from dkmeans.kernels.target import LANES, TILE

MAX_CLASSES = 2**20
_ROWS_AT_ONCE = 2**16
_DISTANCES_AT_ONCE = 2**18


class Census(NamedTuple):
    """The distinct values, in ascending order, and how often each occurs."""

    values: Array
    counts: Longs

    @classmethod
    def of(cls, values: Array, limit: int = MAX_CLASSES) -> Census:
        found = cls(*np.unique(values, return_counts=True))
        for value in found.values[[0, -1]].tolist():
            if not abs(value) < 2**53:
                raise InputError(f"A label is {value}; labels must be finite, and below 2^53.")
        return found._within(limit)

    def plus(self, other: Census, limit: int = MAX_CLASSES) -> Census:
        values = np.union1d(self.values, other.values)
        counts = np.zeros(len(values), np.int64)
        for part in (self, other):
            counts[np.searchsorted(values, part.values)] += part.counts
        return Census(values, counts)._within(limit)

    def _within(self, limit: int) -> Census:
        if len(self.values) > limit:
            raise InputError(f"There are too many distinct labels; the limit is {limit:,}.")
        return self

    def codes(self, labels: Array) -> Ints:
        """Each label's place among the values."""
        if self.values[0] == 0 and (np.diff(self.values) == 1).all():
            return labels.astype(np.int32)
        return np.searchsorted(self.values, labels).astype(np.int32)


def pieces(block: Block) -> Iterator[Block]:
    return block.pieces(_ROWS_AT_ONCE)


def unlabelled(block: Block) -> Block:
    return block._replace(weights=block.weights[:0])


@dataclass(frozen=True)
class Counting[Partial]:
    """The stage that takes a census of the labels, and folds `then` over the bare rows."""

    then: Stage[Block, Partial]

    def chunk(
        self, block: Block, so_far: tuple[Census, Partial] | None, memo: Memo | None
    ) -> tuple[Census, Partial]:
        census = so_far[0] if so_far else None
        for piece in pieces(block):
            found = Census.of(piece.weights)
            census = census.plus(found) if census else found
        assert census is not None
        return census, self.then.chunk(unlabelled(block), so_far[1] if so_far else None, None)

    def combine(
        self, first: tuple[Census, Partial], second: tuple[Census, Partial]
    ) -> tuple[Census, Partial]:
        return first[0].plus(second[0]), self.then.combine(first[1], second[1])


@dataclass(frozen=True)
class _AsAssigned[Partial]:
    census: Census
    nearest: Nearest
    then: Stage[Assigned, Partial]

    def chunk(self, block: Block, so_far: Partial | None, memo: Memo | None) -> Partial:
        for piece in pieces(block):
            slots = np.zeros(round_up(len(piece.rows), TILE), np.int32)
            slots[: len(piece.rows)] = self.census.codes(piece.weights)
            assigned = Assigned(unlabelled(piece), self.nearest, slots, 0)
            so_far = self.then.chunk(assigned, so_far, None)
        assert so_far is not None
        return so_far

    def combine(self, first: Partial, second: Partial) -> Partial:
        return self.then.combine(first, second)


def calinski_harabasz(between_over_within: Any, n_rows: int, n_clusters: Any) -> Any:
    return between_over_within * (n_rows - n_clusters) / (n_clusters - 1)


def distance_units(ledger: Ledger) -> Floats:
    """Two digits, which hold a distance between any two rows well beyond float64's precision."""
    extents = (ledger.box[1] - ledger.box[0]) * ledger.space.factors
    top, bits = math.frexp(math.hypot(*extents.tolist()))[1] + 1, digit_bits(ledger.n_rows)
    top *= 2 if ledger.space.is_spherical else 1  # For squares.
    return np.ldexp(1.0, digit_units(top, top - 2 * bits, bits))


@dataclass(frozen=True)
class _Radii:
    """The stage that sums each cluster's plain distances to its centre."""

    units: Floats

    def chunk(self, assigned: Assigned, so_far: Longs | None, memo: Memo | None) -> Longs:
        if so_far is None:
            so_far = np.zeros((len(assigned.nearest.centers), 2, LANES), np.int64)
        distances = padded(np.sqrt(assigned.squared_distances())[:, None])
        add_by_cluster(distances, assigned.slots, self.units, so_far)
        return so_far

    def combine(self, first: Longs, second: Longs) -> Longs:
        return first + second


@dataclass(frozen=True)
class Labelled:
    """Rows with given labels."""

    rows: RowBlocks
    ledger: Ledger
    census: Census

    def _fold[Partial](self, centers: Floats, then: Stage[Assigned, Partial]) -> Partial:
        return self.rows.fold(_AsAssigned(self.census, Nearest(centers, self.ledger.space), then))

    def clusters(self, anchors: Floats | None = None) -> Clusters:
        """Means and sums of squares, in one pass, or in two if the clusters are very tight."""
        if anchors is None:
            anchors = np.tile(self.ledger.space.origin, (len(self.census.values), 1))
        tally = Tally(self.ledger, anchors)
        clusters = tally.finalise(self._fold(anchors, tally), anchors)
        return self.clusters(clusters.means) if tally.is_too_far(clusters) else clusters

    def davies_bouldin(self, means: Floats) -> float:
        """The mean, over clusters, of the worst ratio of two spreads to the distance between."""
        units, ruler = distance_units(self.ledger), Ruler(means, self.ledger.space)
        sums = self._fold(means, _Radii(units))
        spreads = (sums[:, :, 0] * units).sum(axis=1) / self.census.counts
        worst, step = np.empty(len(means)), _DISTANCES_AT_ONCE // len(means) + 1
        for at in range(0, len(means), step):
            apart = np.sqrt(ruler.squares(means[at : at + step]))
            apart[apart == 0] = np.inf
            worst[at : at + step] = ((spreads[at : at + step, None] + spreads) / apart).max(axis=1)
        return float(worst.mean())
