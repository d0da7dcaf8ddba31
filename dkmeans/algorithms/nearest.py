"""Assign rows to their nearest centres, and hand them to other stages."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dkmeans.algorithms.grouping import Grouping, choose_pruning, group_centers
from dkmeans.algorithms.space import Space
from dkmeans.algorithms.sparse import SparseRuler
from dkmeans.algorithms.survey import find_fault
from dkmeans.blocks import Block, Memo, Stage, recall
from dkmeans.kernels.arrays import Array, Floats, Ints, Longs, Singles, aligned, round_up
from dkmeans.kernels.assign import Bounds, Drift, assign, new_scratch
from dkmeans.kernels.codes import (
    HUGE_SQUARE,
    Codes,
    code_words,
    empty_codes,
    encode,
    encoding_buffer,
    filter_slack,
)
from dkmeans.kernels.distances import MAX_DEPTH, distances_to, measure_drift
from dkmeans.kernels.filter import Panel
from dkmeans.kernels.rows import as_rows
from dkmeans.kernels.sparse_rows import sparse_view
from dkmeans.kernels.target import TILE

_STRIP_BYTES = 2**19
_PIECE_BYTES = 2**22
_NONE = np.zeros(0, np.float32)
_NO_DRIFT = Drift(_NONE, _NONE, _NONE)


class _Workspace:
    """Codes, bounds and scratch for up to `n_rows` rows."""

    def __init__(self, n_rows: int, codes: Codes, n_bounds: int, n_groups: int) -> None:
        row_bytes = 4 * (codes.words.shape[1] + n_bounds + 8)
        # An odd number of tiles, so that a strip's rows of bounds fall in different cache sets.
        strip = min(max(_STRIP_BYTES // row_bytes, 1024), 4096, n_rows) // TILE * TILE | TILE
        strips = -(-n_rows // strip)
        self.codes = codes
        self.scratch = new_scratch(strip, codes.used, n_groups)
        self.bounds = Bounds(
            aligned((strips * strip,), np.int32),
            aligned((strips * strip if n_bounds else 0,), np.float32),
            aligned((strips, n_bounds, strip), np.float32),
        )
        self.centers: Floats | None = None  # Those that the bounds hold for, in slot order.


def _encode(block: Block, space: Space, codes: Codes) -> Codes:
    buffer = encoding_buffer(space.n_columns)
    in_range = encode(as_rows(block.rows), space.frame, codes, buffer)
    if not in_range and (fault := find_fault(block)):
        raise fault
    return codes


def _unweighted(rows: Array) -> Block:
    return Block(0, rows, np.zeros(0))


def position_order(centers: Array) -> Longs:
    """The centres' places, in ascending order of their first column, then the next, and so on."""
    order = np.argsort(centers[:, 0], kind="stable")
    first = centers[order, 0]
    if not np.count_nonzero(first[1:] == first[:-1]):
        return order
    # As bytes that sort as the numbers do, so that a comparison stops at the first difference.
    words = (centers + np.float64(0)).view(np.int64)
    keys = (words ^ (words >> 63 | np.int64(-(2**63)))).astype(">i8", order="C")
    return np.argsort(keys.view(f"S{8 * keys.shape[1]}")[:, 0], kind="stable")


class Nearest:
    """Centres, padded to whole vectors, made ready to be searched."""

    def __init__(
        self,
        centers: Floats,
        space: Space,
        grouping: Grouping | None = None,
        renumbers: bool = False,
    ) -> None:
        self.centers, self.space, self.renumbers = centers, space, renumbers
        self.grouping = grouping or group_centers(
            centers, space, choose_pruning("lloyd", 0, space.n_columns, len(centers), 0)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Nearest, (self.centers, self.space, self.grouping, self.renumbers)

    @cached_property
    def ranks(self) -> Ints:
        """The number that each slot's cluster has if the fit ends here. The lowest wins a tie."""
        if not self.renumbers:
            return self.grouping.labels
        return np.argsort(position_order(self.centers)).astype(np.int32)[self.grouping.labels]

    @cached_property
    def panel(self) -> Panel:
        space, grouping = self.space, self.grouping
        n_clusters, n_columns = len(self.centers), space.n_columns
        centers = self.centers.take(grouping.labels, axis=0)
        codes = empty_codes(n_clusters, n_columns)
        rows = as_rows(np.ascontiguousarray(centers[:, :n_columns]))
        in_range = encode(rows, space.frame, codes, encoding_buffer(n_columns))
        negated = codes.steps if codes.paired else codes.words.view(np.float32)
        np.negative(negated, out=negated)
        half_squares = codes.squares[: round_up(n_clusters, 2)] * np.float32(0.5)
        half_squares[n_clusters:] = np.inf
        longest = float(codes.squares[:n_clusters].max()) ** 0.5 + 2.0**-20
        return Panel(
            codes, half_squares, centers, self.ranks, space.factors, space.plan,
            grouping.pruning.group_shift, grouping.n_groups, filter_slack(n_columns),
            HUGE_SQUARE if in_range else -1.0, longest,
        )  # fmt: skip

    @cached_property
    def sparse(self) -> SparseRuler:
        """Sparse rows keep no bounds, so slots are in the clusters' order."""
        return SparseRuler(self.centers, self.space)

    @cached_property
    def gaps(self) -> Singles:
        """For each slot, at least the distance to the nearest other centre."""
        centers = np.ascontiguousarray(self.panel.centers[:, : self.space.n_columns])
        return self.two_nearest(centers)[2]

    def two_nearest(self, rows: Array) -> tuple[Ints, Singles, Singles]:
        """Each row's slot, and close bounds on its distance to that centre and to the next."""
        codes = _encode(_unweighted(rows), self.space, empty_codes(len(rows), self.space.n_columns))
        work = _Workspace(len(rows), codes, 1, self.grouping.n_groups)
        assign(as_rows(rows), codes, self.panel, work.bounds, _NO_DRIFT, work.scratch)
        slots, upper, lower = work.bounds
        return slots[: len(rows)], upper[: len(rows)], lower.reshape(-1)[: len(rows)]

    def _drift(self, earlier: Floats | None) -> Drift:
        n_bounds, shift, uses_gaps = self.grouping.pruning
        if earlier is None or not n_bounds:
            return _NO_DRIFT
        by_slot, by_bound = np.empty(len(earlier), np.float32), np.zeros(n_bounds, np.float32)
        shift = shift if n_bounds > 1 else 62
        measure_drift(self.panel.centers, earlier, self.space.factors, shift, by_slot, by_bound)
        return Drift(by_slot, by_bound, self.gaps if uses_gaps else _NONE)

    def assign(self, block: Block, memo: Memo | None) -> Iterator[Assigned]:
        """Assign a block. Each piece that it yields is valid until the next."""
        if (sparse := sparse_view(block.rows)) is not None:
            if memo is None and (fault := find_fault(block)):
                raise fault
            slots = self.sparse.labels(sparse, self.ranks)
            yield Assigned(block, self, slots, len(sparse) * len(self.centers))
            return
        if memo is not None:
            yield self._assign_again(block, memo)
            return
        n_columns = self.space.n_columns
        row_bytes = n_columns * block.rows.itemsize + 4 * code_words(n_columns) + 16
        size = min(len(block.rows), round_up(_PIECE_BYTES // row_bytes + 1, TILE))
        work = _Workspace(size, empty_codes(size, n_columns, tiled=True), 0, self.grouping.n_groups)
        for start in range(0, len(block.rows), size):
            piece = block.cut(start, start + size)
            _encode(piece, self.space, work.codes)
            scored = assign(
                as_rows(piece.rows), work.codes, self.panel, work.bounds, _NO_DRIFT, work.scratch
            )
            yield Assigned(piece, self, work.bounds.slots, scored)

    def _assign_again(self, block: Block, memo: Memo) -> Assigned:
        space, grouping, panel = self.space, self.grouping, self.panel

        def new_workspace() -> _Workspace:
            tiled = grouping.pruning.n_bounds == 0
            codes = recall(
                memo, ("codes", block.first_row), (space.key, tiled),
                lambda: _encode(block, space, empty_codes(len(block.rows), space.n_columns, tiled)),
            )  # fmt: skip
            return _Workspace(len(block.rows), codes, grouping.pruning.n_bounds, grouping.n_groups)

        work = recall(memo, ("bounds", block.first_row), (space.key, grouping.key), new_workspace)
        scored = 0
        if work.centers is None or np.count_nonzero(work.centers != panel.centers):
            drift = self._drift(work.centers)
            scored = assign(
                as_rows(block.rows), work.codes, panel, work.bounds, drift, work.scratch
            )
            work.centers = panel.centers
        return Assigned(block, self, work.bounds.slots, scored)


class BatchAssigner:
    """Labels batch after batch of one size, in the same working space."""

    def __init__(self, space: Space, centers: Floats, size: int) -> None:
        self.nearest = Nearest(centers, space)
        codes = empty_codes(size, space.n_columns, tiled=True)
        self._work = _Workspace(size, codes, 0, self.nearest.grouping.n_groups)

    def labels(self, centers: Floats, batch: Block) -> Ints:
        """Padded to whole tiles, and valid until the next call."""
        work, space = self._work, self.nearest.space
        self.nearest = Nearest(centers, space, self.nearest.grouping)
        _encode(batch, space, work.codes)
        assign(
            as_rows(batch.rows),
            work.codes,
            self.nearest.panel,
            work.bounds,
            _NO_DRIFT,
            work.scratch,
        )
        return work.bounds.slots


class Assigned:
    """Rows with their nearest centres."""

    def __init__(self, block: Block, nearest: Nearest, slots: Ints, n_scored: int) -> None:
        self.block, self.nearest = block, nearest
        self.slots = slots  # Padded to whole tiles.
        self.n_scored = n_scored  # Distances that the bounds did not skip.

    def labels(self, out: Ints | None = None) -> Ints:
        if self.nearest.grouping.pruning.n_bounds <= 1:  # Slots are then in the clusters' order.
            return np.positive(self.slots[: len(self.block.rows)], out=out)
        return self.nearest.grouping.labels.take(
            self.slots[: len(self.block.rows)], out=out, mode="clip"
        )

    def numbered(self, out: Ints | None = None) -> Ints:
        """The labels as they are published."""
        if not self.nearest.renumbers:
            return self.labels(out)
        return self.nearest.ranks.take(self.slots[: len(self.block.rows)], out=out, mode="clip")

    def squared_distances(self) -> Floats:
        """To each row's centre, in the space's units."""
        if (sparse := sparse_view(self.block.rows)) is not None:
            return self.nearest.sparse.squares_to(sparse, self.slots)
        panel, out = self.nearest.panel, np.empty(len(self.block.rows))
        rows, stack = as_rows(self.block.rows), np.empty(MAX_DEPTH)
        distances_to(rows, panel.centers, self.slots, panel.factors, panel.plan, stack, out)
        return out

    def pieces(self) -> Iterator[Assigned]:
        """The same rows in short runs, for stages that make arrays of a value a row."""
        rows = self.block.rows
        size = 2**14 if sparse_view(rows) else max(min(2**19 // rows.shape[1], 2**16), 64)
        for start in range(0, len(self.block.rows), size):
            yield Assigned(self.block.cut(start, start + size), self.nearest, self.slots[start:], 0)


@dataclass(frozen=True)
class Assigning[Partial]:
    """The stage that assigns each block, and folds `then` over the result."""

    nearest: Nearest
    then: Stage[Assigned, Partial]

    def chunk(self, block: Block, so_far: Partial | None, memo: Memo | None) -> Partial:
        for assigned in self.nearest.assign(block, memo):
            so_far = self.then.chunk(assigned, so_far, memo)
        assert so_far is not None
        return so_far

    def combine(self, first: Partial, second: Partial) -> Partial:
        return self.then.combine(first, second)
