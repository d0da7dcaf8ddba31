"""Rows by key: one pass puts them on a shelf in groups, and any task can then read a group."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkmeans.blocks import Block, Memo, RowBlocks, Screening, Shelf
from dkmeans.kernels.arrays import Array, Floats, Ints, Longs
from dkmeans.kernels.trees import order_by_group

RUN_BYTES = 2**23  # As float64.


class Regrouped(NamedTuple):
    """Each run of the input is shelved in the order of its rows' groups."""

    runs: Longs  # (runs, 2): the first row and the length, ascending.
    edges: Ints  # (runs, groups + 1): where each group starts in the run.
    dtype: str

    @property
    def sizes(self) -> Longs:
        return np.diff(self.edges.sum(axis=0)).astype(np.int64)

    def parts(self, group: int, start: int, stop: int) -> Longs:
        """Where some of a group's rows are: a run, with a start and a stop in it, for each part."""
        firsts, counts = self.edges[:, group], np.diff(self.edges[:, group : group + 2])[:, 0]
        before = counts.cumsum() - counts
        cuts = [firsts + np.clip(end - before, 0, counts) for end in (start, stop)]
        parts: Longs = np.column_stack([self.runs, *cuts])[cuts[0] < cuts[1]]
        return parts


def _name(kind: str, first: int, length: int) -> str:
    return f"{kind}-{first}-{length}"  # A pass that is planned anew may cut other runs.


def read_parts(
    shelf: Shelf, parts: Longs, dtype: str, n_columns: int, is_weighted: bool
) -> tuple[Longs, Floats, Floats]:
    """Ascending row numbers, those rows as float64, and their weights."""
    size = int((parts[:, 3] - parts[:, 2]).sum())
    numbers, rows = np.empty(size, np.int64), np.empty((size, n_columns))
    weights, at = np.empty(size * is_weighted), 0
    for first, length, start, stop in parts.tolist():
        places = slice(at, at := at + stop - start)
        numbers[places] = shelf.get(_name("places", first, length), np.int32, start, stop)
        numbers[places] += first
        values = shelf.get(_name("rows", first, length), dtype, start * n_columns, stop * n_columns)
        rows[places] = values.reshape(-1, n_columns)
        if is_weighted:
            weights[places] = shelf.get(_name("weights", first, length), np.float64, start, stop)
    return numbers, rows, weights


def drop_runs(shelf: Shelf, regrouped: Regrouped) -> None:
    for first, length in regrouped.runs.tolist():
        for kind in ("places", "rows", "weights"):
            shelf.drop(_name(kind, first, length))


_Shelved = list[tuple[int, int, Ints, str]]


@dataclass(frozen=True)
class _Shelving:
    groups_of: Callable[[Array], Ints]
    n_groups: int
    screen: Screening | None
    shelf: Shelf

    def chunk(self, block: Block, so_far: _Shelved | None, memo: Memo | None) -> _Shelved:
        shelved, step = so_far or [], RUN_BYTES // (8 * block.rows.shape[1]) + 1
        for start in range(0, len(block.rows), step):
            run = block.cut(start, start + step)
            (first, rows, weights), kept = self.screen(run) if self.screen else (run, None)
            if not len(rows):
                continue
            groups, order = self.groups_of(rows), np.empty(len(rows), np.int32)
            edges = np.append(0, np.bincount(groups, minlength=self.n_groups).cumsum())
            order_by_group(groups, edges.copy(), order)
            places = order if kept is None else np.flatnonzero(kept).astype(np.int32)[order]
            arrays = {"places": places, "rows": rows.take(order, axis=0)}
            for kind, array in (
                arrays | ({"weights": weights[order]} if len(weights) else {})
            ).items():
                self.shelf.put(_name(kind, first, len(run.rows)), array)
            shelved.append((first, len(run.rows), edges.astype(np.int32), rows.dtype.str))
        return shelved

    def combine(self, first: _Shelved, second: _Shelved) -> _Shelved:
        return first + second


def regroup(
    rows: RowBlocks,
    screen: Screening | None,
    groups_of: Callable[[Array], Ints],
    n_groups: int,
    shelf: Shelf,
) -> Regrouped:
    shelved = sorted(
        rows.fold(_Shelving(groups_of, n_groups, screen, shelf)), key=lambda run: run[0]
    )
    runs, edges = np.array([run[:2] for run in shelved]), np.array([run[2] for run in shelved])
    return Regrouped(runs, edges, shelved[0][3])
