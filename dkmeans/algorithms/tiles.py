"""DBSCAN's work on one tile: some nearby rows, kept on a shelf as a k-d tree.

A tile meets each neighbour's tree in turn, and so sees a halo of eps without ever holding it.
Each step leaves its result on the shelf, and is not done again.
"""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.regroup import read_parts
from dkmeans.blocks import Shelf
from dkmeans.kernels import sieve
from dkmeans.kernels.arrays import Array, Floats, Ints, Longs, aligned, padded, round_up
from dkmeans.kernels.neighbours import (
    ADOPT,
    COUNT,
    LINK,
    STACK,
    Meeting,
    Tree,
    mark_nodes,
    meet,
    number_sets,
)
from dkmeans.kernels.panels import SIDE, pack
from dkmeans.kernels.rows import as_rows
from dkmeans.kernels.target import LANES
from dkmeans.kernels.trees import grow

ENOUGH = 2.0**44  # What min_samples counts as, when rows have weights.
_NONE, _NO_ROWS = np.zeros(0, np.int32), np.zeros((0, 2), np.int64)


class Tile(NamedTuple):
    number: int
    n_rows: int
    first_set: int = 0  # Its sets of core rows are numbered from here, once they are known.
    n_sets: int = 0

    @property
    def n_leaves(self) -> int:
        return -(-self.n_rows // SIDE)


def row_bytes(n_columns: int) -> int:
    """Of a tree."""
    return 8 * n_columns + 2 * round_up(n_columns, LANES) + 4 * sieve.n_words(n_columns) + 32


@dataclass(frozen=True)
class Tiles:
    shelf: Shelf
    dtype: str
    origin: tuple[float, ...]
    factors: tuple[float, ...]
    reach: float
    is_manhattan: bool
    min_samples: int
    is_weighted: bool
    window: int  # Results are read back for this many of the input's rows at a time.

    def _views(self, tile: Tile, stored: Floats | None = None) -> tuple[Floats, Tree, Ints]:
        """The array that holds a tree, the tree, and the place of each of its rows in the tile."""
        n, n_columns = tile.n_leaves, len(self.factors)
        words = 0 if self.is_manhattan else sieve.n_words(n_columns)
        layout = [
            ((n, n_columns, SIDE), "f8"), ((2 * n, 2, round_up(n_columns, LANES)), "f8"),
            ((n * SIDE,), "f8"), ((n * SIDE,), "i8"), ((n, words, SIDE), "i4"), ((n * SIDE,), "i4"),
        ]  # fmt: skip
        starts = [
            0,
            *itertools.accumulate(math.prod(shape) * int(kind[1]) for shape, kind in layout),
        ]
        stored = aligned((starts[-1] // 8,), np.float64) if stored is None else stored
        points, boxes, weights, numbers, codes, order = (
            np.ndarray(*form, stored, start) for form, start in zip(layout, starts, strict=False)
        )
        return stored, Tree(points, boxes, weights, numbers, codes, *[_NONE] * 4), order

    def _tree(self, tile: Tile) -> tuple[Tree, Ints]:
        return self._views(tile, self.shelf.get(f"tree-{tile.number}", np.float64))[1:]

    @staticmethod
    def _with_sets(tree: Tree, stored: Ints) -> tuple[Tree, Ints]:
        """The tree with its core rows, and the masks of the other rows that have a neighbour."""
        n = 2 * len(tree.points)
        cores, alike, borders = stored[: 3 * n].reshape(3, n)
        ids, mates = stored[3 * n :].reshape(2, -1)
        return Tree(*tree[:5], cores, ids, mates, alike), borders

    def _sets(self, tile: Tile) -> tuple[Tree, Ints]:
        return self._with_sets(self._tree(tile)[0], self.shelf.get(f"sets-{tile.number}", np.int32))

    def _meeting(self, job: int, wants: Ints, figures: Floats, parents: Ints = _NONE) -> Meeting:
        enough = ENOUGH if self.is_weighted else float(self.min_samples)
        return Meeting(
            job, False, self.reach, self.is_manhattan, enough, 0, wants, figures, _NO_ROWS, parents,
            np.empty((SIDE, SIDE)), np.zeros(SIDE, np.int64), np.empty(STACK, np.int64),
        )  # fmt: skip

    def plant(self, item: tuple[Tile, Longs]) -> Floats:
        """Make a tile's tree from its parts of the regrouped rows. Returns its box."""
        (tile, parts), n_columns = item, len(self.factors)
        if not self.shelf.has(f"tree-{tile.number}"):
            numbers, points, weights = read_parts(
                self.shelf, parts, self.dtype, n_columns, self.is_weighted
            )
            factors = np.array(self.factors)
            if (factors != 1).any():
                points *= factors
            stored, tree, order = self._views(tile)
            keys, spans = np.empty(len(order), np.int64), np.empty((len(tree.boxes), 2), np.int64)
            grow(as_rows(points), points, keys, spans, order, tree.boxes)
            ones = padded(np.ones(n_columns))
            pack(as_rows(points), 0, order, 0 * ones, ones, tree.points)
            if tree.codes.size:
                sieve.encode(tree.points, factors * self.origin, self.reach**0.5, tree.codes)
            numbers.take(order, out=tree.numbers, mode="clip")
            tree.weights[:] = order < tile.n_rows
            if self.is_weighted:  # Rounded up, so that every row counts for something.
                shares = np.minimum(weights / self.min_samples, 1)
                tree.weights[:] *= np.maximum(np.ceil(shares * ENOUGH), 1).take(order, mode="clip")
            self.shelf.put(f"tree-{tile.number}", stored)
        return self._tree(tile)[0].boxes[1, :, :n_columns].copy()

    def find_cores(self, item: tuple[Tile, list[Tile]]) -> Longs:
        """Find a tile's core rows, and their sets within it. Returns each set's first row."""
        tile, neighbours = item
        if self.shelf.has(f"firsts-{tile.number}"):
            return self.shelf.get(f"firsts-{tile.number}", np.int64).copy()
        tree, _ = self._tree(tile)
        size, wants = len(tree.weights), np.zeros(len(tree.boxes), np.int32)
        mark_nodes(tree.weights, wants)
        counting = self._meeting(COUNT, wants, counts := np.zeros(size))
        meet(tree, tree, counting._replace(is_within=True))
        for other in neighbours:
            if wants[1]:
                meet(tree, self._tree(other)[0], counting)
        stored = np.zeros(3 * len(wants) + 2 * size, np.int32)
        tree, borders = self._with_sets(tree, stored)
        mark_nodes((counts >= counting.enough) * tree.weights, tree.cores)
        parents = np.arange(size, dtype=np.int32)
        tree.ids[:], tree.alike[:] = parents, -1
        meet(tree, tree, self._meeting(LINK, tree.cores, counts, parents)._replace(is_within=True))
        firsts = np.empty(size, np.int64)
        firsts = firsts[: number_sets(tree, parents, firsts)].copy()
        mark_nodes((counts < counting.enough) * (counts - tree.weights) * tree.weights, borders)
        self.shelf.put(f"sets-{tile.number}", stored)
        self.shelf.put(f"firsts-{tile.number}", firsts)
        return firsts

    def join(self, item: tuple[Tile, list[Tile], int]) -> tuple[Longs, Ints]:
        """Link a tile's sets to its neighbours', and give each of its border rows to a set.

        Returns the linked pairs of sets, and where each window starts in the tile's results.
        """
        tile, neighbours, n_windows = item
        if not self.shelf.has(f"windows-{tile.number}"):
            self._join(tile, neighbours, n_windows)
        links = self.shelf.get(f"links-{tile.number}", np.int64).reshape(-1, 2).copy()
        return links, self.shelf.get(f"windows-{tile.number}", np.int32).copy()

    def _join(self, tile: Tile, neighbours: list[Tile], n_windows: int) -> None:
        (tree, borders), order, links = self._sets(tile), self._tree(tile)[1], [_NO_ROWS]
        found = np.full((len(order), 2), -1)
        adopting = self._meeting(ADOPT, borders, np.full(len(order), np.inf))._replace(found=found)
        for other in (tile, *neighbours):
            is_linked = tile.n_sets and other.number > tile.number
            if not (other.n_sets and (is_linked or borders[1])):
                continue
            theirs = self._sets(other)[0]
            meet(tree, theirs, adopting._replace(offset=other.first_set))
            if is_linked:
                sets = np.arange(tile.n_sets + other.n_sets, dtype=np.int32)
                linking = self._meeting(LINK, tree.cores, adopting.figures, sets.copy())
                meet(tree, theirs, linking._replace(offset=tile.n_sets))
                pairs = np.column_stack([sets, linking.parents])[sets != linking.parents]
                shifts = np.array([tile.first_set, other.first_set - tile.n_sets])
                links.append(pairs + shifts[(pairs >= tile.n_sets).astype(int)])
        # For each row, in the input's order: its place in its window, and twice its set, plus 1
        # if it is a core row.
        numbers, results = np.empty(len(order), np.int64), np.empty((len(order), 2), np.int32)
        numbers[order] = tree.numbers
        results[:, 0] = numbers & (self.window - 1)
        results[order, 1] = np.where(
            tree.ids >= 0, 2 * (tree.ids + tile.first_set) + 1, 2 * found[:, 1]
        )
        starts = np.searchsorted(numbers[: tile.n_rows], np.arange(n_windows + 1) * self.window)
        self.shelf.put(f"results-{tile.number}", results)
        self.shelf.put(f"links-{tile.number}", np.concatenate(links))
        self.shelf.put(f"windows-{tile.number}", starts.astype(np.int32))


def read_window(shelf: Shelf, starts: Array, stops: Array, size: int) -> Ints:
    """The results of a window's rows, from where they start and stop in each tile's."""
    codes = np.full(size, -2, np.int32)
    for tile in np.flatnonzero(stops > starts).tolist():
        results = shelf.get(
            f"results-{tile}", np.int32, 2 * int(starts[tile]), 2 * int(stops[tile])
        )
        codes[results[::2]] = results[1::2]
    return codes
