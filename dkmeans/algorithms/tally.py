"""Exact totals for each cluster, and the means and sums of squares that follow from them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dkmeans.algorithms.exact import Range, digit_bits, digit_units
from dkmeans.algorithms.nearest import Assigned, Nearest
from dkmeans.algorithms.space import Space
from dkmeans.algorithms.sparse import SparseRuler
from dkmeans.blocks import Block, Memo, recall
from dkmeans.kernels.arrays import Array, Floats, Ints, Longs, OwnsArrays, aligned, padded, round_up
from dkmeans.kernels.rows import as_rows
from dkmeans.kernels.sparse import retally_sparse
from dkmeans.kernels.sparse_rows import sparse_view
from dkmeans.kernels.sums import MOVES_AT_ONCE, Digits, line_length, retally, summarise
from dkmeans.kernels.target import LANES, TILE

_MAX_SCALAR_BITS = 400  # Squares this far below the largest possible one are rounded.
# Sums of squares are taken about anchors, and lose a bit for each doubling of their size.
_CANCELLATION_LIMIT = 2.0**12


def column_units(n_rows: int, values: Range, weights: Range | None) -> list[int]:
    """The exponents of the digits that hold the weighted column sums exactly."""
    weight_places = weights.top - weights.bottom if weights else 0
    return digit_units(values.top, values.bottom - weight_places, digit_bits(n_rows))


def _scalar_units(top: int, bottom: int, bits: int) -> list[int]:
    count = round_up(len(digit_units(top, max(bottom, top - _MAX_SCALAR_BITS), bits)), LANES)
    return [top - bits * place for place in range(1, count + 1)]


class Totals(NamedTuple):
    lines: Longs  # One for each cluster: see kernels/sums.py.
    n_scored: int


class Clusters(NamedTuple):
    """One assignment's clusters. Sums of squares are in the space's units, a cluster each."""

    means: Floats
    sizes: Longs
    figures: Floats  # Weights, and sums of squares about the anchors, the means and the centres.

    @property
    def weights(self) -> Any:
        return self.figures[0]

    @property
    def about_means(self) -> Any:
        return self.figures[2]

    @property
    def about_centers(self) -> Any:
        return self.figures[3]

    def _flat(self, space: Space) -> tuple[Floats, Floats]:
        """The plain means, and the sums of squares about them."""
        if not space.is_spherical:
            return self.means, self.about_means
        # A row's squared distance to a direction is 2 - 2 cos, which gives each mean's length.
        squares = self.about_means / space.unit**2
        shortfall = squares / 2 / np.where(self.weights > 0, self.weights, 1)
        return self.means * (1 - shortfall)[:, None], self.about_means * (1 - shortfall / 2)

    def total(self, space: Space) -> float:
        """The sum of squares about the mean of all rows."""
        return float(self._flat(space)[1].sum()) + self.between(space)

    def between(self, space: Space) -> float:
        """The sum of squares of the means about the mean of all rows."""
        points, weights = space.points(self._flat(space)[0]), self.weights
        points -= np.einsum("i,ij", weights, points) / weights.sum()
        return float(np.einsum("i,ij,ij", weights, points, points))


@dataclass(frozen=True)
class Ledger:
    """The data's range, which decides the digits that its totals need."""

    space: Space
    n_rows: int
    values: Range
    weights: Range | None

    @cached_property
    def box(self) -> Floats:
        return padded(np.array([self.values.lows, self.values.highs]))

    @property
    def weight_scale(self) -> float:
        """A power of two that takes the largest weight to just under 1."""
        return 2.0 ** min(-self.weights.top, 1000) if self.weights else 1.0

    def unscaled(self, squares: Any) -> Any:
        """Weighted squared distances, in the units that the user sees."""
        return squares / self.space.unit / self.weight_scale / self.space.unit

    def digits(self, anchors: Floats) -> Digits:
        bits, factors = digit_bits(self.n_rows), self.space.factors
        weight_bottom = self.weights.bottom - self.weights.top if self.weights else 0
        columns = column_units(self.n_rows, self.values, self.weights)
        extents = np.maximum(anchors.max(axis=0), self.box[1]) - np.minimum(
            anchors.min(axis=0), self.box[0]
        )
        top = 2 * math.frexp((extents * factors).max())[1] + len(factors).bit_length()
        finest = self.values.bottom + math.frexp(factors[factors > 0].min())[1]
        squares = _scalar_units(top, 2 * finest + weight_bottom - 53, bits)
        scalars = squares + (_scalar_units(0, weight_bottom, bits) if self.weights else [])
        scales = [2.0**-unit for unit in scalars]
        before = [0.0 if i in (0, len(squares)) else scales[i - 1] for i in range(len(scales))]
        units = np.array([2.0**unit for unit in columns])
        return Digits(units, np.array([scales, before]), len(squares), 2.0**bits, self.weight_scale)


class Tally(OwnsArrays):
    """The stage that totals assigned rows. With a memo, only rows that changed cluster count.

    Squares are summed about fixed `anchors`, so that a row which stays adds nothing new.
    """

    def __init__(self, ledger: Ledger, anchors: Floats) -> None:
        self.ledger, self.anchors = ledger, anchors
        self.digits = ledger.digits(anchors)
        self.key = (anchors.tobytes(), ledger.space.key)

    def add_labelled(
        self, block: Block, labels: Ints, nearest: Nearest, so_far: Totals | None
    ) -> Totals:
        """Total rows by labels that are given. `nearest` has as many centres."""
        slots = np.zeros(round_up(len(labels), TILE), np.int32)
        slots[: len(labels)] = labels
        return self.chunk(Assigned(block, nearest, slots, 0), so_far, None)

    def _no_lines(self) -> Longs:
        return aligned(
            (len(self.anchors), line_length(self.anchors.shape[1], self.digits)), np.int64
        )

    def chunk(self, assigned: Assigned, so_far: Totals | None, memo: Memo | None) -> Totals:
        block, grouping = assigned.block, assigned.nearest.grouping
        n_scored = assigned.n_scored + (0 if so_far is None else so_far.n_scored)

        def uncounted() -> Array:
            return np.full(len(assigned.slots), -1, np.int32)

        if memo is None:
            lines, counted = self._no_lines() if so_far is None else so_far.lines, uncounted()
        else:
            valid_for = (self.key, grouping.key)
            lines = recall(memo, "totals", valid_for, self._no_lines)
            counted = recall(memo, ("counted", block.first_row), valid_for, uncounted)
        if (sparse := sparse_view(block.rows)) is not None:
            retally_sparse(
                sparse.arrays, block.weights, assigned.slots, counted, self.anchors,
                self._to_anchors.norms, self._to_anchors.scales, self.digits, lines,
            )  # fmt: skip
            return Totals(lines, n_scored)
        retally(
            as_rows(block.rows), block.weights, assigned.slots, counted, grouping.labels,
            self.anchors, self.ledger.space.factors, self.digits, lines,
            np.empty(MOVES_AT_ONCE + 2 * TILE, np.uint32),
        )  # fmt: skip
        return Totals(lines, n_scored)

    @cached_property
    def _to_anchors(self) -> SparseRuler:
        return SparseRuler(self.anchors, self.ledger.space)

    def combine(self, first: Totals, second: Totals) -> Totals:
        return Totals(first.lines + second.lines, first.n_scored + second.n_scored)

    def finalise(self, totals: Totals, centers: Floats) -> Clusters:
        means, figures = np.empty_like(centers), np.empty((4, len(centers)))
        ledger = self.ledger
        summarise(
            totals.lines,
            self.digits,
            self.anchors,
            centers,
            ledger.space.factors,
            ledger.box,
            means,
            figures,
        )
        if ledger.space.is_spherical:  # The best centre is then the mean's direction.
            found = np.where(means.any(axis=1, keepdims=True), means, centers)
            means, flat = ledger.space.allowed(found), means
            figures[2] += figures[0] * np.square((means - flat) * ledger.space.factors).sum(axis=1)
        return Clusters(means, totals.lines[:, -LANES].copy(), figures)

    def is_too_far(self, clusters: Clusters) -> bool:
        """Whether the pass must be made again, with the means as anchors, to be accurate."""
        about_anchors, within = clusters.figures[1:3].sum(axis=1).tolist()
        return about_anchors > _CANCELLATION_LIMIT * within and bool(
            (clusters.means != self.anchors)[clusters.weights > 0].any()
        )
