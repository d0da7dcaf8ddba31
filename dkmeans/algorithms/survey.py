"""The first read: ranges, bad values, and on request a hash and the columns' moments."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.exact import LARGEST_VALUE, Range, exact_sums, range_of
from dkmeans.blocks import Block, Memo
from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array
from dkmeans.kernels.rows import as_rows
from dkmeans.kernels.scan import scan_hash
from dkmeans.kernels.target import LANES


class Fault(NamedTuple):
    """A bad value. Faults sort by row, so that every split of the data names the same one."""

    row: int
    message: str


def find_fault(block: Block) -> Fault | None:
    """The first value in a block that is NaN, infinite or too large."""
    if block.rows.dtype.kind != "f":
        return None
    bad = ~(np.abs(block.rows) <= min(LARGEST_VALUE, float(np.finfo(block.rows.dtype).max)))
    if not bad.any():
        return None
    row, column = divmod(int(bad.argmax()), bad.shape[1])
    value = float(block.rows[row, column])
    what = "NaN" if math.isnan(value) else "infinity" if math.isinf(value) else f"{value:g}"
    return Fault(
        block.first_row + row,
        f"The input has {what} at row {block.first_row + row}, column {column} (counted from 0). "
        f"Values must be finite, and at most {LARGEST_VALUE:g} in size.",
    )


def checked_weight_range(block: Block) -> Range:
    """The range of a block's weights, which must be finite and not negative."""
    found = range_of(block.weights[:, None])
    if found is None or found.lows[0] < 0:
        row = int(np.argmin((block.weights >= 0) & (block.weights <= LARGEST_VALUE)))
        raise InputError(
            f"sample_weight is {block.weights[row]} at row {block.first_row + row}. "
            f"Weights must be finite, not negative, and at most {LARGEST_VALUE:g}."
        )
    return found


class Findings(NamedTuple):
    """What a survey has found so far."""

    values: Range
    weights: Range | None
    digest: tuple[int, ...]
    moments: Array | None


@dataclass(frozen=True)
class Survey:
    """The stage that surveys. Its result is the first fault, if there is one."""

    wants_digest: bool
    wants_moments: bool

    def chunk(
        self, block: Block, so_far: Findings | Fault | None, memo: Memo | None
    ) -> Findings | Fault:
        values = range_of(block.rows)
        if values is None:
            fault = find_fault(block)
            assert fault is not None
            return fault if so_far is None else self.combine(so_far, fault)
        matrices = [block.rows, block.weights[:, None]] if len(block.weights) else [block.rows]
        found = Findings(
            values,
            checked_weight_range(block) if len(block.weights) else None,
            tuple(
                word for m in matrices if self.wants_digest for word in _digest(m, block.first_row)
            ),
            np.stack([exact_sums(block.rows, values, p) for p in (1, 2)])
            if self.wants_moments
            else None,
        )
        return found if so_far is None else self.combine(so_far, found)

    def combine(self, first: Findings | Fault, second: Findings | Fault) -> Findings | Fault:
        if isinstance(first, Fault) or isinstance(second, Fault):
            return min(found for found in (first, second) if isinstance(found, Fault))
        return Findings(
            first.values.union(second.values),
            first.weights and second.weights and first.weights.union(second.weights),
            tuple((a + b) % 2**64 for a, b in zip(first.digest, second.digest, strict=True)),
            None if first.moments is None else first.moments + second.moments,
        )

    def finalise(self, found: Findings | Fault) -> Findings:
        if isinstance(found, Fault):
            raise InputError(found.message)
        if found.weights is not None and found.weights.highs[0] == 0:
            raise InputError("Every sample_weight is zero: at least one weight must be above zero.")
        return found


def _digest(matrix: Array, first_row: int) -> list[int]:
    sums = np.empty((2, LANES), np.int64)
    scan_hash(as_rows(matrix), first_row, sums)
    return [sum(lanes) % 2**64 for lanes in sums.tolist()]
