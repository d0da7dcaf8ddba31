"""`ties="keep"`: a row stays in its cluster when no other centre is strictly nearer.

No row's label is stored. It is the nearest centre of the pass before, unless the row is on a short
list of those that a tie has kept. Equal rows have equal pasts, so the list is by value.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dkmeans.algorithms.distinct import row_keys
from dkmeans.algorithms.measure import fill_labels
from dkmeans.algorithms.nearest import Assigned, Nearest
from dkmeans.algorithms.space import Space
from dkmeans.blocks import Block, Memo, Stage
from dkmeans.kernels.arrays import Array, Floats, Ints, padded


class Kept(NamedTuple):
    """Distinct rows whose label is not the lowest of their nearest centres."""

    rows: Floats
    labels: Ints


def _distinct(parts: list[Kept], factors: Floats) -> Kept:
    rows, labels = map(np.concatenate, zip(*parts, strict=True))
    rows[:, factors[: rows.shape[1]] == 0] = 0
    places = np.unique(row_keys(rows, factors), return_index=True)[1]
    return Kept(rows[places] + 0.0, labels[places])


@dataclass(frozen=True)
class Labeller:
    """One pass's labels, to be had again."""

    nearest: Nearest
    kept: Kept

    @cached_property
    def _keys(self) -> Array:
        return row_keys(self.kept.rows, self.nearest.space.factors)

    def fill(self, block: Block, out: Ints) -> None:
        fill_labels(self.nearest, block, out)
        if len(self.kept.labels):
            factors = self.nearest.space.factors
            column = int(np.argmax(factors > 0))
            maybe = np.flatnonzero(np.isin(block.rows[:, column], self.kept.rows[:, column]))
            keys = row_keys(block.rows[maybe], factors)
            places = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
            found = self._keys[places] == keys
            out[maybe[found]] = self.kept.labels[places[found]]


def labeller_of(extra: dict[str, Array], space: Space, renumbers: bool = False) -> Labeller | None:
    """What `remembered` stands for; None before the first pass, or if ties are not kept."""
    if "last_centers" not in extra:
        return None
    return Labeller(
        Nearest(padded(extra["last_centers"]), space, None, renumbers),
        Kept(extra["kept_rows"], extra["kept_labels"]),
    )


def remembered(centers: Floats, result: list[Any], space: Space) -> dict[str, Array]:
    """All that is needed to have a pass's labels again."""
    nothing = Kept(np.zeros((0, space.n_columns)), np.zeros(0, np.int32))
    rows, labels = result[-1] if isinstance(result[-1], Kept) else nothing
    return {"last_centers": centers[:, : space.n_columns], "kept_rows": rows, "kept_labels": labels}


@dataclass(frozen=True)
class Keeping:
    """The stage that undoes moves which gain nothing. It adds the kept rows to `then`'s results."""

    before: Labeller
    then: Stage[Assigned, list[Any]]

    def chunk(self, assigned: Assigned, so_far: list[Any] | None, memo: Memo | None) -> list[Any]:
        nearest, slots = assigned.nearest, assigned.slots.copy()
        slot_of = np.argsort(nearest.grouping.labels).astype(np.int32)
        kept = so_far[-1] if so_far else Kept._make(array[:0] for array in self.before.kept)
        for piece in assigned.pieces():
            block, labels = piece.block, np.empty(len(piece.block.rows), np.int32)
            self.before.fill(block, labels)
            moved = np.flatnonzero(labels != piece.labels())
            movers = Block(0, block.rows[moved], block.weights[:0])
            stay, go = (
                Assigned(movers, nearest, which[moved], 0).squared_distances()
                for which in (slot_of[labels], piece.slots)
            )
            tied = moved[stay == go]
            if len(tied):
                slots[block.first_row - assigned.block.first_row + tied] = slot_of[labels[tied]]
                kept = _distinct(
                    [kept, Kept(block.rows[tied], labels[tied])], nearest.space.factors
                )
        revised = Assigned(assigned.block, nearest, slots, assigned.n_scored)
        return [*self.then.chunk(revised, so_far and so_far[:-1], memo), kept]

    def combine(self, first: list[Any], second: list[Any]) -> list[Any]:
        kept = _distinct([first[-1], second[-1]], self.before.nearest.space.factors)
        return [*self.then.combine(first[:-1], second[:-1]), kept]
