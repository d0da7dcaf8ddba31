"""Count the pairs of two labellings: the one as a column of rows, the other as their weights."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.given import Census, pieces
from dkmeans.blocks import Block, Memo
from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array, Longs

_MAX_PAIRS = 2**23
_MAX_CELLS = 2**27


class CrossTab(NamedTuple):
    """A table of counts, as the cells that are not zero."""

    row_values: Array
    column_values: Array
    rows: Longs
    columns: Longs
    counts: Longs

    def dense(self) -> Longs:
        shape = len(self.row_values), len(self.column_values)
        if shape[0] * shape[1] > _MAX_CELLS:
            raise InputError(
                f"A table of {shape[0]:,} x {shape[1]:,} passes the limit of {_MAX_CELLS:,} cells."
            )
        table = np.zeros(shape, np.int64)
        table[self.rows, self.columns] = self.counts
        return table

    def adjusted_rand(self) -> float:
        """Hubert and Arabie's index (1985), in exact arithmetic."""

        def pairs(counts: Array) -> int:
            return sum(count * (count - 1) // 2 for count in counts.astype(np.int64).tolist())

        first, second = (pairs(np.bincount(at, self.counts)) for at in (self.rows, self.columns))
        expected = Fraction(first * second, pairs(self.counts.sum(keepdims=True)) or 1)
        room = Fraction(first + second, 2) - expected
        return float((pairs(self.counts) - expected) / room) if room else 1.0


def _pairs_in(block: Block) -> Census:
    """Each pair as one complex number, which sorts by its real part first."""
    first, second = Census.of(block.rows[:, 0].astype(np.float64)), Census.of(block.weights)
    width = len(second.values)
    cells = Census.of(
        first.codes(block.rows[:, 0]).astype(np.int64) * width + second.codes(block.weights)
    )
    rows, columns = np.divmod(cells.values, width)
    return Census(first.values[rows] + 1j * second.values[columns], cells.counts)


class Crossing:
    """The stage that counts pairs."""

    def chunk(self, block: Block, so_far: Census | None, memo: Memo | None) -> Census:
        for found in map(_pairs_in, pieces(block)):
            so_far = self.combine(so_far, found) if so_far else found
        assert so_far is not None
        return so_far

    def combine(self, first: Census, second: Census) -> Census:
        return first.plus(second, _MAX_PAIRS)

    def finalise(self, pairs: Census) -> CrossTab:
        row_values, rows = np.unique(pairs.values.real, return_inverse=True)
        column_values, columns = np.unique(pairs.values.imag, return_inverse=True)
        return CrossTab(row_values, column_values, rows, columns, pairs.counts)
