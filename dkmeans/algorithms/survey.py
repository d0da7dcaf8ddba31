"""The first read: ranges, bad values, and on request a hash and the columns' moments."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.exact import Range, exact_sums, range_of
from dkmeans.blocks import Block, Memo
from dkmeans.errors import LARGEST_VALUE, BadValueError, InputError
from dkmeans.kernels.arrays import Array
from dkmeans.kernels.rows import as_rows
from dkmeans.kernels.scan import scan_hash
from dkmeans.kernels.sparse_rows import sparse_view
from dkmeans.kernels.target import LANES

WEIGHT_IS = "sample_weight is"


def find_fault(block: Block) -> BadValueError | None:
    """The first value in a block that is NaN, infinite or too large."""
    if block.rows.dtype.kind != "f":
        return None
    if (sparse := sparse_view(block.rows)) is not None:
        faulty = np.flatnonzero(~(np.abs(sparse.values) <= LARGEST_VALUE))[:1]
        rows = (np.searchsorted(sparse.starts, faulty, "right") - 1).tolist()
        return next(
            (BadValueError.among(sparse[r].tolist(), block.first_row + r) for r in rows), None
        )
    bad = ~(np.abs(block.rows) <= min(LARGEST_VALUE, float(np.finfo(block.rows.dtype).max)))
    if not bad.any():
        return None
    row = int(bad.argmax()) // bad.shape[1]
    return BadValueError.among(block.rows[row].tolist(), block.first_row + row)


def refuse_faults(block: Block) -> None:
    if range_of(block.rows) is None and (fault := find_fault(block)):
        raise fault


def checked_weight_range(block: Block) -> Range:
    """The range of a block's weights, which must be finite and not negative."""
    found = range_of(block.weights[:, None])
    if found is None or found.lows[0] < 0:
        row = int(np.argmin((block.weights >= 0) & (block.weights <= LARGEST_VALUE)))
        advice = f"Weights must be finite, not negative, and at most {LARGEST_VALUE:g}."
        what = f"{WEIGHT_IS} {block.weights[row]}"
        raise BadValueError(what, advice, block.first_row + row, None)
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
        self, block: Block, so_far: Findings | BadValueError | None, memo: Memo | None
    ) -> Findings | BadValueError:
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

    def combine(
        self, first: Findings | BadValueError, second: Findings | BadValueError
    ) -> Findings | BadValueError:
        if isinstance(first, BadValueError) or isinstance(second, BadValueError):
            # The lowest row, so that every split of the data names the same one.
            faults = (found for found in (first, second) if isinstance(found, BadValueError))
            return min(faults, key=lambda fault: fault.row)
        return Findings(
            first.values.union(second.values),
            first.weights and second.weights and first.weights.union(second.weights),
            tuple((a + b) % 2**64 for a, b in zip(first.digest, second.digest, strict=True)),
            None if first.moments is None else first.moments + second.moments,
        )

    def finalise(self, found: Findings | BadValueError) -> Findings:
        if isinstance(found, BadValueError):
            raise found
        if found.weights is not None and found.weights.highs[0] == 0:
            raise InputError("Every sample_weight is zero: at least one weight must be above zero.")
        return found


def _digest(matrix: Array, first_row: int) -> list[int]:
    if (sparse := sparse_view(matrix)) is not None:
        places = (
            sparse.per_value(first_row + np.arange(len(sparse))) * sparse.n_columns + sparse.columns
        )
        mixed = _mixed(_mixed(places) ^ sparse.values.view(np.uint64))
        return [int(mixed.sum()), set_hash(mixed)]
    sums = np.empty((2, LANES), np.int64)
    scan_hash(as_rows(matrix), first_row, sums)
    return [sum(lanes) % 2**64 for lanes in sums.tolist()]


def _mixed(numbers: Array) -> Array:
    mixed: Array = numbers.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 1):  # SplitMix64's.
        mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(factor)
    return mixed


def set_hash(numbers: Array) -> int:
    """A hash of 64-bit numbers that takes no account of their order, and adds up over parts."""
    return int(_mixed(numbers).sum())
