"""PAM by FasterPAM's eager swaps (Schubert and Rousseeuw 2021), on rows in memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from dkmeans.algorithms.pairs import Pairs, by_panel
from dkmeans.kernels.arrays import Array, Floats, Longs, Singles
from dkmeans.kernels.panels import SIDE
from dkmeans.kernels.swaps import Medoids, rank_medoids, swap_medoids, try_starts

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
_STRIP_BYTES = 2**22
_AHEAD = 4  # Strips that are made at once, when they cannot all be kept.
WORKING_BYTES = 2 * _AHEAD * _STRIP_BYTES
_FREE_PAIRS = 2**20  # As much work as any fit may spend on more starts.
_MOST_STARTS = 200
_LONG_ROW = 96  # Columns.


def in_turn(work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [work(item) for item in items]


class Matrix:
    """Distances from all rows to some, a strip at a time. Strips are kept while there is room."""

    def __init__(
        self, n_rows: int, to_rows: Callable[..., Singles], mapper: Mapper, room: float
    ) -> None:
        self.n_rows, self.to_rows, self._mapper = n_rows, to_rows, mapper
        self.step = SIDE * max(_STRIP_BYTES // (4 * SIDE * n_rows), 1)
        self.firsts = range(0, n_rows, self.step)
        self._n_kept = int(min(max(room, 0) / (4 * self.step * n_rows), len(self.firsts)))
        self._kept: list[Singles] = []

    def _places(self, first: int) -> Longs:
        return np.arange(first, min(first + self.step, self.n_rows))

    def _strip(self, first: int) -> Singles:
        return self.to_rows(self._places(first))

    def _first_strips(self, firsts: range) -> list[Singles]:
        return self._mapper(self._strip, firsts)

    def strips(self) -> Iterator[tuple[int, Singles]]:
        self._kept = self._kept or self._first_strips(self.firsts[: self._n_kept])
        yield from zip(self.firsts, self._kept, strict=False)
        for at in range(self._n_kept, len(self.firsts), _AHEAD):
            firsts = self.firsts[at : at + _AHEAD]
            yield from zip(firsts, self._mapper(self._strip, firsts), strict=True)


class _OfLongRows(Matrix):
    """Each pair that is kept is measured once, since a copy costs less."""

    def _first_strips(self, firsts: range) -> list[Singles]:
        def lower(first: int) -> Singles:
            return self.to_rows(self._places(first), first // SIDE)

        def mirror(number: int) -> None:
            ours, own = blocks[number], firsts[number] // SIDE
            for first, earlier in zip(firsts[:number], blocks, strict=False):
                theirs = earlier[:, own : own + len(ours)]
                ours[:, first // SIDE :][:, : len(earlier)] = theirs.transpose(1, 0, 3, 2)

        strips = self._mapper(lower, firsts)
        blocks = [strip.reshape(len(strip), -1, SIDE, SIDE) for strip in strips]
        self._mapper(mirror, range(len(firsts)))
        return strips


def matrix_of(pairs: Pairs, rows: Array, mapper: Mapper, room: float = math.inf) -> Matrix:
    points = pairs.panels(rows)

    def to_rows(places: Longs, start: int = 0) -> Singles:
        return pairs.table(points, pairs.panels(rows[places]), np.float32, start)

    kind = _OfLongRows if rows.shape[1] >= _LONG_ROW else Matrix
    return kind(len(rows), to_rows, mapper, room)


def given_matrix(distances: Singles) -> Matrix:
    """`distances[row, medoid]`."""
    return Matrix(len(distances), lambda places: by_panel(distances[:, places]), in_turn, 0)


class Swapper:
    """Some medoids, and how near each row is to them."""

    def __init__(self, matrix: Matrix, weights: Floats, chosen: Longs) -> None:
        n_rows, k = matrix.n_rows, len(chosen)
        self.matrix = matrix
        self.weights = weights / weights.max() if len(weights) else np.ones(n_rows)
        table = matrix.to_rows(chosen).transpose(1, 0, 2)
        distances = np.ascontiguousarray(table.reshape(len(table), -1)[:n_rows, :k])
        self.medoids = Medoids(
            chosen.astype(np.int64), distances, np.zeros((n_rows, 2), np.int32),
            np.empty((n_rows, 2)), np.empty((k + 1, SIDE)),
        )  # fmt: skip
        rank_medoids(self.medoids)
        self._n_idle = 0  # Strips since the last swap.

    @property
    def cost(self) -> float:
        """In some unit."""
        return float((self.medoids.near[:, 0] * self.weights).sum())

    def sweep(self) -> bool:
        """Try every row in the place of every medoid. Returns whether no swap is left to make."""
        for first, strip in self.matrix.strips():
            n_swaps = swap_medoids(strip, first, self.weights, self.medoids)
            self._n_idle = 0 if n_swaps else self._n_idle + 1
            if self._n_idle == len(self.matrix.firsts):
                return True
        return False


def n_starts(n_rows: int) -> int:
    """Swaps stop at a local optimum, so few rows get several starts. They fit in one strip."""
    return min(max(_FREE_PAIRS // n_rows**2, 1), _MOST_STARTS)


def first_medoids(
    matrix: Matrix, weights: Floats, k: int, max_iter: int, rng: np.random.Generator
) -> Longs:
    """Random rows; or of few rows, the best medoids that any of several starts reaches."""
    waits = rng.exponential(size=(n_starts(matrix.n_rows), matrix.n_rows))
    starts = np.argsort(-weights / waits if len(weights) else waits, kind="stable")[:, :k].copy()
    best: Longs = starts[0].copy()
    if len(starts) > 1:
        swapper, ((_, whole),) = Swapper(matrix, weights, best), matrix.strips()
        try_starts(whole, swapper.weights, swapper.medoids, starts, max_iter, best)
    return best


def best_medoids(
    matrix: Matrix, weights: Floats, k: int, max_iter: int, rng: np.random.Generator
) -> Longs:
    swapper = Swapper(matrix, weights, first_medoids(matrix, weights, k, max_iter, rng))
    any(swapper.sweep() for _ in range(max_iter))
    return swapper.medoids.rows
