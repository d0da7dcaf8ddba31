"""Random choices that are a function of the seed and the global row number alone."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.nearest import Assigned
from dkmeans.blocks import Memo
from dkmeans.kernels.arrays import Array, Floats, Longs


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
    squared_distances: Floats
    weights: Floats
    rows: Array

    def pick(self, index: Array) -> "Drawn":
        return Drawn._make(field[index] for field in self)


@dataclass(frozen=True)
class WorstServed:
    """The stage that collects the `count` rows which add most to the inertia.

    With a seed, each cost is divided by a uniform number first. That is priority sampling
    (Duffield, Lund and Thorup 2007): a draw without replacement, in proportion to cost.
    """

    count: int
    seed: int | None = None

    def chunk(self, assigned: Assigned, so_far: Drawn | None, memo: Memo | None) -> Drawn:
        for piece in assigned.pieces():
            block, distances = piece.block, piece.squared_distances()
            priorities = distances * block.weights if len(block.weights) else distances
            if self.seed is not None:
                priorities = priorities / uniforms(self.seed, block.first_row, len(distances))
            is_full = so_far is not None and len(so_far.numbers) == self.count
            lowest = so_far.priorities[-1] if so_far is not None and is_full else 5e-324
            found = np.flatnonzero(priorities >= lowest)
            if len(found) > self.count:
                found = found[_highest(priorities[found], found, self.count)]
            if so_far is None or len(found):
                weights = block.weights[found] if len(block.weights) else np.ones(len(found))
                drawn = Drawn(
                    priorities[found],
                    block.first_row + found,
                    distances[found],
                    weights,
                    block.rows[found],
                )
                so_far = self._best(drawn) if so_far is None else self.combine(so_far, drawn)
        assert so_far is not None
        return so_far

    def combine(self, first: Drawn, second: Drawn) -> Drawn:
        return self._best(Drawn(*map(np.concatenate, zip(first, second, strict=True))))

    def _best(self, drawn: Drawn) -> Drawn:
        return drawn.pick(_highest(drawn.priorities, drawn.numbers, self.count))


def _highest(priorities: Floats, numbers: Longs, count: int) -> Longs:
    """The places of the `count` highest priorities; the lower row number wins a tie."""
    lowest = np.partition(priorities, -count)[-count] if len(priorities) > count else 0
    places = np.flatnonzero(priorities >= lowest)
    return places[np.lexsort((numbers[places], -priorities[places]))[:count]]
