"""The contract between algorithms and the engine: row blocks, and stages that fold over them."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from dkmeans.kernels.arrays import Array, Floats, Longs

# What one task may keep from pass to pass. Losing it changes the time, never the result.
Memo = dict[Hashable, Any]


class Block(NamedTuple):
    """Consecutive rows, C-ordered, in the input's dtype."""

    first_row: int
    rows: Array
    weights: Floats  # Empty if the rows have none.

    @classmethod
    def joined(cls, blocks: Iterable[Block]) -> Block:
        """One block of several that follow one another."""
        firsts, rows, weights = zip(*blocks, strict=True)
        return cls(firsts[0], np.concatenate(rows), np.concatenate(weights))

    def cut(self, start: int, stop: int) -> Block:
        return Block(self.first_row + start, self.rows[start:stop], self.weights[start:stop])

    def pieces(self, size: int) -> Iterator[Block]:
        """Runs of at most `size` rows, cut where a row's number is a multiple of it."""
        for start in range(-(self.first_row % size), len(self.rows), size):
            yield self.cut(max(start, 0), start + size)


class Stage[Input, Partial](Protocol):
    """One pass's work. Its result may not depend on how rows are split or partials are paired."""

    def chunk(self, block: Input, so_far: Partial | None, memo: Memo | None) -> Partial:
        """Add a block to this task's partial result, which it may change in place."""

    def combine(self, first: Partial, second: Partial) -> Partial:
        """Merge two tasks' results, and change neither."""


class RowBlocks(Protocol):
    """All that an algorithm sees of the data."""

    @property
    def n_rows(self) -> int: ...

    @property
    def n_columns(self) -> int: ...

    def fold[Partial](self, stage: Stage[Block, Partial]) -> Partial:
        """Run one pass."""

    def take(self, numbers: Longs) -> tuple[Array, Floats]:
        """The rows with these ascending numbers, and their weights."""


# Gives the rows of a block that are not missing, and for each of its rows whether it is one.
Screening = Callable[[Block], tuple[Block, Array]]


class Shelf(Protocol):
    """Named arrays that every task of a job can reach. Each appears whole, or not at all."""

    @property
    def name(self) -> str:
        """By which `Host.shelf` finds it again."""

    @property
    def is_in_memory(self) -> bool: ...

    def put(self, name: str, values: Array) -> None: ...

    def get(self, name: str, dtype: Any, start: int = 0, stop: int | None = None) -> Array:
        """Some of the values, flat."""

    def has(self, name: str) -> bool: ...

    def drop(self, name: str) -> None: ...


class Host(Protocol):
    """What an algorithm may ask of the place where it runs. None of it may bear on the result."""

    @property
    def spare(self) -> float:
        """The bytes that this process may still use."""

    @property
    def threads(self) -> int: ...

    def require(self, size: float, what_for: str) -> None:
        """Refuse the job unless this many bytes are spare."""

    def on_threads[Item, Value](
        self, work: Callable[[Item], Value], items: Sequence[Item]
    ) -> list[Value]: ...

    def spread[Item, Value](
        self, name: str, work: Callable[[Item], Value], items: Sequence[Item], size: float
    ) -> list[Value]:
        """Map over the workers, or else over threads. Each job may use `size` bytes."""

    def shelf(self, size: float, name: str = "") -> Shelf:
        """A place for `size` bytes: the one of this name, or a new one."""

    def every_row(self) -> tuple[RowBlocks, Screening | None]:
        """The rows as the input numbers them, missing ones too."""

    def input_numbers(self, numbers: Longs) -> Longs:
        """The input's numbers for these ascending rows, which differ if others are missing."""


class Needs(NamedTuple):
    """The memory, in bytes, that a job's stages need beside the rows."""

    partial: int  # For each task's result.
    shared: int = 0  # Once in each process.
    memo_per_row: int = 0
    scratch: int = 0  # For each block that has a memo.
    work_per_row: float = 1  # Nanoseconds, roughly; it decides how many tasks are worth having.
    between_passes: float = 0  # In this process, while no blocks are in flight.
    keeps_rows: bool = True  # False for a job of one pass.
    block_copies: float = 0  # Room to leave, for each block in flight.


@dataclass(frozen=True)
class Together[Value]:
    """Several stages that share one read. Only the first `n_memos` get the memo."""

    stages: tuple[Stage[Value, Any], ...]
    n_memos: int = 1

    def chunk(self, block: Value, so_far: list[Any] | None, memo: Memo | None) -> list[Any]:
        return [
            stage.chunk(block, so_far and so_far[i], memo if i < self.n_memos else None)
            for i, stage in enumerate(self.stages)
        ]

    def combine(self, first: list[Any], second: list[Any]) -> list[Any]:
        return [stage.combine(a, b) for stage, a, b in zip(self.stages, first, second, strict=True)]


def recall[Value](
    memo: Memo, name: Hashable, valid_for: object, make: Callable[[], Value]
) -> Value:
    """Return what the memo holds under `name`, made anew unless `valid_for` is as it was."""
    if name not in memo or memo[name][0] != valid_for:
        memo.pop(name, None)  # Free the old value first.
        memo[name] = (valid_for, make())
    value: Value = memo[name][1]
    return value
