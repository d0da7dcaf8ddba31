"""Measure rows against fixed centres: labels, all distances, and the sum of squares."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dkmeans.algorithms.exact import Sums
from dkmeans.algorithms.nearest import Assigned, Nearest
from dkmeans.algorithms.space import Space
from dkmeans.algorithms.sparse import SparseRuler
from dkmeans.algorithms.survey import checked_weight_range, refuse_faults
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
        refuse_faults(block)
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


class Labeller:
    """How a fitted model meets rows. This one gives each its nearest centre."""

    takes_sparse = True
    sums_squares = True  # If not, a cluster's inertia is the sum of its rows' costs.
    detail: str | None = None  # The name of one more number that a fit keeps for each row.
    rows_at_once = 2**17

    def __init__(self, centers: Floats, space: Space) -> None:
        self.centers, self.space = centers, space

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, which could come back read-only, or be for another CPU."""
        return {name: v for name, v in vars(self).items() if not hasattr(type(self), name)}

    @cached_property
    def nearest(self) -> Nearest:
        return Nearest(padded(self.centers), self.space)

    @cached_property
    def _ruler(self) -> Ruler:
        return Ruler(self.centers, self.space)

    def fill(self, block: Block, out: Ints) -> None:
        fill_labels(self.nearest, block, out)

    def fill_detail(self, block: Block, out: Ints) -> None:
        assert self.detail is not None
        out[:] = self.measure(block)[self.detail]

    def labels(self, block: Block) -> Ints:
        self.fill(block, labels := np.empty(len(block.rows), np.int32))
        return labels

    def distances(self, block: Block, labels: Ints) -> Floats:
        """From each row to the centre of its label, in the user's units."""
        squares = Assigned(block, self.nearest, labels, 0).squared_distances()
        return np.sqrt(squares) / self.space.unit

    def fill_distances(self, block: Block, out: Floats) -> None:
        """From each row to every centre."""
        self._ruler.fill_distances(block, out)

    def measure(self, block: Block, kept: Array | None = None) -> dict[str, Array]:
        """The `labels`, and any `cost` and detail, of the rows that were `kept` of a run."""
        labels = self.labels(block)
        return {"labels": labels} | (
            {} if self.sums_squares else {"cost": self.distances(block, labels)}
        )


def checked_costs(costs: Floats, block: Block) -> Floats:
    """The costs times the block's weights."""
    if len(block.weights):
        checked_weight_range(block)
        costs = costs * block.weights
    if not np.isfinite(costs).all():
        raise InputError("The rows lie so far from the centres that their squares overflow.")
    return costs


class Cost:
    """The stage that sums weighted squared distances exactly, in the space's units."""

    def chunk(self, assigned: Assigned, so_far: Sums | None, memo: Memo | None) -> Sums:
        sums = so_far or Sums.zeros(1)
        for piece in assigned.pieces():
            sums.add(checked_costs(piece.squared_distances(), piece.block))
        return sums

    def combine(self, first: Sums, second: Sums) -> Sums:
        return first.plus(second)


@dataclass(frozen=True)
class Costs:
    """The stage that sums the rows' weighted costs exactly, for each of some labellers."""

    labellers: Sequence[Labeller]

    def chunk(self, block: Block, so_far: Sums | None, memo: Memo | None) -> Sums:
        sums = so_far or Sums.zeros(len(self.labellers))
        for piece in block.pieces(max(2**18 // block.rows.shape[1], 256)):
            for number, labeller in enumerate(self.labellers):
                costs = checked_costs(labeller.measure(piece)["cost"], piece)
                sums.add(costs, np.full(len(costs), number, np.int32))
        return sums

    def combine(self, first: Sums, second: Sums) -> Sums:
        return first.plus(second)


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
