"""Find k distinct rows, or learn that there are fewer."""

from dataclasses import dataclass

import numpy as np

from dkmeans.blocks import Block, Memo
from dkmeans.kernels.arrays import Array, Floats, Longs


def row_keys(rows: Array, factors: Floats) -> Array:
    """Each row as bytes that are equal where rows are at distance zero."""
    values = np.ascontiguousarray(
        np.asarray(rows)[:, factors[: rows.shape[1]] > 0] + np.float64(0)
    )  # No -0.0.
    return values.view(f"V{8 * values.shape[1]}")[:, 0]


def first_distinct(rows: Array, weights: Floats, factors: Floats, count: int) -> Longs:
    """The places of the first `count` distinct rows that have weight, or of as many as exist."""
    seen: dict[bytes, int] = {}
    start, size = 0, 2 * count
    while start < len(rows) and len(seen) < count:
        places = np.arange(start, min(start + size, len(rows)))
        if len(weights):
            places = places[weights[places] > 0]
        keys = row_keys(rows[places], factors)
        if len(keys) > 2 * count:  # Mostly repeats, so let NumPy drop them.
            firsts = np.sort(np.unique(keys, return_index=True)[1])
            keys, places = keys[firsts], places[firsts]
        for key, place in zip(keys.tolist(), places.tolist(), strict=True):
            seen.setdefault(key, place)
        start, size = start + size, max(size, min(4 * size, 2**18 // rows.shape[1]))
    return np.array(list(seen.values())[:count], np.int64)


@dataclass(frozen=True)
class Distinct:
    """The stage that collects the first `count` distinct rows, as (numbers, rows, weights)."""

    count: int
    factors: Floats

    def chunk(
        self, block: Block, so_far: tuple[Array, ...] | None, memo: Memo | None
    ) -> tuple[Array, ...]:
        places = first_distinct(block.rows, block.weights, self.factors, self.count)
        weights = block.weights[places] if len(block.weights) else np.ones(len(places))
        found = (block.first_row + places, block.rows[places], weights)
        return found if so_far is None else self.combine(so_far, found)

    def combine(self, first: tuple[Array, ...], second: tuple[Array, ...]) -> tuple[Array, ...]:
        numbers, rows, weights = map(np.concatenate, zip(first, second, strict=True))
        order = np.argsort(numbers)
        kept = order[first_distinct(rows[order], weights[order], self.factors, self.count)]
        return numbers[kept], rows[kept], weights[kept]
