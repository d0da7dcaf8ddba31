"""Random choices that are a function of the seed and the global row number alone."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.nearest import Assigned
from dkmeans.blocks import Memo
from dkmeans.kernels.arrays import Array, Floats, Ints, Longs


def derive_seed(*parts: object) -> int:
    """A seed for one purpose, unrelated to that for any other."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little")


def generator(*parts: object) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(derive_seed(*parts)))


def uniforms(seed: int, first_row: int, count: int) -> Floats:
    """A number in (0, 1] for each of `count` rows."""
    return 1 - np.random.Generator(np.random.PCG64(seed).advance(first_row)).random(count)


def sample_numbers(n_rows: int, size: int, seed: int) -> Longs:
    """One row from each of `size` equal runs, so that sorted input is covered evenly."""
    whole, extra = divmod(n_rows, size)
    runs = np.arange(size + 1)
    edges = runs * whole + runs * extra // size
    return generator(seed, "sample").integers(edges[:-1], edges[1:])


class Drawn(NamedTuple):
    """Rows, from the highest priority down."""

    priorities: Floats
    numbers: Longs
    labels: Ints
    squared_distances: Floats
    weights: Floats
    rows: Array

    def pick(self, index: Array) -> Drawn:
        return Drawn._make(field.take(index, axis=0) for field in self)


@dataclass(frozen=True)
class Highest(ABC):
    """A stage that collects the `count` rows of highest priority, if that is above zero."""

    count: int

    @abstractmethod
    def priorities(self, piece: Assigned, squared_distances: Floats) -> Floats: ...

    def rows_at(self, rows: Array, places: Longs) -> Array:
        return rows.take(places, axis=0)

    def chunk(
        self, assigned: Assigned, so_far: list[Drawn] | None, memo: Memo | None
    ) -> list[Drawn]:
        is_full = so_far and len(so_far[0].numbers) == self.count
        lowest = so_far[0].priorities[-1] if so_far and is_full else 5e-324
        block, figures = assigned.block, np.zeros((4, 0))
        for piece in assigned.pieces():
            distances = piece.squared_distances()
            priorities = self.priorities(piece, distances)
            found = np.flatnonzero(priorities >= lowest)
            places = found + (piece.block.first_row - block.first_row)
            figures = np.hstack(
                [figures, [priorities[found], places, distances[found], piece.block.rows[found, 0]]]
            )
            if figures.shape[1] > 2 * self.count:
                figures = figures[:, self.best(*figures)]
                lowest = figures[0, -1] if figures.shape[1] == self.count else lowest
        priorities, places, distances, _ = figures[:, self.best(*figures)]
        found = places.astype(np.int64)
        drawn = Drawn(
            priorities,
            block.first_row + found,
            assigned.nearest.grouping.labels[assigned.slots[found]],
            distances,
            block.weights[found] if len(block.weights) else np.ones(len(found)),
            self.rows_at(block.rows, found),
        )
        return [drawn] if so_far is None else self.combine(so_far, [drawn] * bool(len(found)))

    def combine(self, first: list[Drawn], second: list[Drawn]) -> list[Drawn]:
        """Merge only now and then, since that copies every row."""
        both = first + second
        return (
            [self.finalise(both)]
            if sum(len(part.numbers) for part in both) > 2 * self.count
            else both
        )

    def finalise(self, parts: list[Drawn]) -> Drawn:
        joined = Drawn._make(map(np.concatenate, zip(*parts, strict=True)))
        return joined.pick(
            self.best(
                joined.priorities, joined.numbers, joined.squared_distances, joined.rows[:, 0]
            )
        )

    def best(
        self, priorities: Floats, numbers: Array, distances: Floats, first_column: Array
    ) -> Longs:
        """The places of the rows to keep."""
        return _highest(priorities, numbers, self.count)


@dataclass(frozen=True)
class WorstServed(Highest):
    """Collects the rows that add most to the inertia.

    With a seed, each cost is divided by a uniform number first. That is priority sampling
    (Duffield, Lund and Thorup 2007): a draw without replacement, in proportion to cost.
    """

    seed: int | None = None

    def priorities(self, piece: Assigned, squared_distances: Floats) -> Floats:
        block = piece.block
        costs = squared_distances * block.weights if len(block.weights) else squared_distances
        return (
            costs if self.seed is None else costs / uniforms(self.seed, block.first_row, len(costs))
        )


class WorstNumbered(WorstServed):
    """Keeps no values, which every task would otherwise hold for `count` rows."""

    def rows_at(self, rows: Array, places: Longs) -> Array:
        return np.zeros((len(places), 1))


class WorstDistinct(WorstServed):
    """Keeps one of each set of copies, which it knows by their distance and first value."""

    def best(
        self, priorities: Floats, numbers: Array, distances: Floats, first_column: Array
    ) -> Longs:
        order = _highest(priorities, numbers, len(priorities))
        firsts = np.unique((distances + 1j * first_column)[order], return_index=True)[1]
        return order[np.sort(firsts)[: self.count]]


def _highest(priorities: Floats, numbers: Array, count: int) -> Longs:
    """The places of the `count` highest priorities; the lower row number wins a tie."""
    lowest = np.partition(priorities, -count)[-count] if len(priorities) > count else 0
    places = np.flatnonzero(priorities >= lowest)
    return places[np.lexsort((numbers[places], -priorities[places]))[:count]]
