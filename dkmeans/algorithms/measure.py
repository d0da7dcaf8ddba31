"""Measure rows against fixed centres: labels, all distances, and the sum of squares."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from dkmeans.algorithms.exact import exact_sums, range_of
from dkmeans.algorithms.nearest import Assigned, Nearest
from dkmeans.algorithms.space import Space
from dkmeans.algorithms.sparse import SparseRuler
from dkmeans.algorithms.survey import checked_weight_range, find_fault
from dkmeans.blocks import Block, Memo, Stage
from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array, Floats, Ints, OwnsArrays, aligned, padded, round_up
from dkmeans.kernels.distances import PANEL, ROWS_AT_ONCE, all_distances
from dkmeans.kernels.rows import as_rows
from dkmeans.kernels.sparse_rows import sparse_view

_BUFFER_BYTES = 2**15


def fill_labels(nearest: Nearest, block: Block, out: Ints) -> None:
    for assigned in nearest.assign(block, None):
        start = assigned.block.first_row - block.first_row
        assigned.labels(out[start : start + len(assigned.block.rows)])


class Ruler(OwnsArrays):
    """Squared distances from rows to every centre, in the space's units."""

    def __init__(self, centers: Array, space: Space) -> None:
        self.space, self.n_centers, self._centers = space, len(centers), centers
        points = np.zeros((round_up(len(centers), PANEL), space.n_columns))
        points[: len(centers)] = space.points(centers)
        self.panels = np.ascontiguousarray(
            points.reshape(-1, PANEL, space.n_columns).transpose(0, 2, 1)
        )

    def squares(self, rows: Array) -> Floats:
        out = np.empty((len(rows), self.n_centers))
        self.fill(np.ascontiguousarray(rows[:, : self.space.n_columns]), out, 0.0)
        return out

    def fill_distances(self, block: Block, out: Floats) -> None:
        """Write plain distances, in the user's units."""
        if range_of(block.rows) is None and (fault := find_fault(block)):
            raise fault
        if (sparse := sparse_view(block.rows)) is not None:
            out[:] = np.sqrt(self._sparse.squares(sparse)) / self.space.unit
        else:
            self.fill(block.rows, out, 1 / self.space.unit)

    @cached_property
    def _sparse(self) -> SparseRuler:
        return SparseRuler(padded(self._centers), self.space)

    def fill(self, rows: Array, out: Floats, root_scale: float) -> None:
        """Write distances times `root_scale`, or if that is 0, their squares."""
        space, width = self.space, len(self.space.factors)
        buffer = aligned(
            (round_up(max(_BUFFER_BYTES // (8 * width), 16), ROWS_AT_ONCE), width), np.float64
        )
        all_distances(
            as_rows(rows), space.origin, space.factors, self.panels, buffer, root_scale, out
        )


class Cost:
    """The stage that sums weighted squared distances exactly, in the space's units."""

    def chunk(self, assigned: Assigned, so_far: Fraction | None, memo: Memo | None) -> Fraction:
        total = so_far or Fraction(0)
        for piece in assigned.pieces():
            costs = piece.squared_distances()
            if len(piece.block.weights):
                checked_weight_range(piece.block)
                costs *= piece.block.weights
            # Scaled, since a cost may pass the limit that is set on values.
            largest = float(costs.max())
            if not np.isfinite(largest):
                raise InputError(
                    "The rows lie so far from the centres that their squares overflow."
                )
            shift = max(int(np.frexp(largest)[1]) - 400, 0)
            column = np.ldexp(costs, -shift)[:, None]
            found = range_of(column)
            assert found is not None
            total += exact_sums(column, found)[0] * 2**shift
        return total

    def combine(self, first: Fraction, second: Fraction) -> Fraction:
        return first + second


@dataclass(frozen=True)
class Labelling:
    """The stage that hands labels to a sink."""

    sink: Stage[tuple[int, dict[str, Any]], Any]

    def chunk(self, assigned: Assigned, so_far: Any, memo: Memo | None) -> Any:
        return self.sink.chunk(
            (assigned.block.first_row, {"labels": assigned.numbered()}), so_far, None
        )

    def combine(self, first: Any, second: Any) -> Any:
        return self.sink.combine(first, second)


@dataclass(frozen=True)
class LabellingInto:
    """The stage that writes labels into an array of this process."""

    out: Ints

    def chunk(self, assigned: Assigned, so_far: None, memo: Memo | None) -> None:
        for piece in assigned.pieces():
            piece.numbered(self.out[piece.block.first_row :][: len(piece.block.rows)])

    def combine(self, first: None, second: None) -> None:
        return None
