"""One task of a pass: read a span of blocks, and fold a stage over them."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from dkmeans.blocks import Block, Memo, Stage
from dkmeans.engine.memory import return_freed_memory
from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Longs
from dkmeans.sources import Piece, read_pieces
from dkmeans.sources.screen import Screen

_NO_WEIGHTS = np.zeros(0)
_PICK_BYTES = 2**20
_FLOAT64 = np.dtype(np.float64)


class BlockSpec(NamedTuple):
    """Where a block's rows and weights are."""

    first_row: int
    piece: Piece
    weights: list[Piece]
    dtype: np.dtype[Any]
    screen: Screen | None = None
    n_left_out: int = 0
    keeps_sparse: bool = False

    @property
    def n_rows(self) -> int:
        return self.piece.stop - self.piece.start - self.n_left_out

    def read(self, to_keep: bool = False) -> Block:
        weights = _NO_WEIGHTS
        if self.weights:
            weights = np.require(
                read_pieces(self.weights, _FLOAT64)[:, 0], requirements=["C", "A", "W"]
            )
        rows = read_pieces([self.piece], self.dtype, self.keeps_sparse)
        if to_keep and getattr(self.piece.part, "is_mapped", False):
            rows = rows.copy()  # Each map holds a file open, and a process may have only so many.
        block = Block(self.first_row, rows, weights)
        if self.screen is not None:
            block, _ = self.screen.apply(block)
        if len(block.rows) != self.n_rows:
            raise InputError("The input changed while it was being read. Run the job again.")
        return block


class Keep:
    """What a span keeps between passes. Sent elsewhere or spilled, it arrives empty."""

    def __init__(self, pins_rows: bool, has_memo: bool, size: int) -> None:
        self.pins_rows, self.has_memo, self.size = pins_rows, has_memo, size
        self.blocks: list[Block] = []
        self.memos: dict[str, Memo] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Keep, (self.pins_rows, self.has_memo, self.size)

    def __sizeof__(self) -> int:
        return self.size  # So that Dask counts it, and brings tasks to it.


class Span(NamedTuple):
    blocks: list[BlockSpec]
    keep: Keep
    worker: int

    @property
    def n_rows(self) -> int:
        return sum(block.n_rows for block in self.blocks)

    def share(self, numbers: Longs) -> Longs:
        """Those of these ascending row numbers that may be in the span."""
        stop = self.blocks[-1].first_row + self.blocks[-1].n_rows
        return numbers[slice(*np.searchsorted(numbers, [self.blocks[0].first_row, stop]))]


class Wanted(NamedTuple):
    """Rows to pick out on the way. Each block that `receive` gets has the number of its first."""

    numbers: Longs
    receive: Callable[[Block], None]


class Pace(NamedTuple):
    """How much a process may have in flight."""

    threads: int
    reads_ahead: bool
    trim_above: float = math.inf  # The resident size at which to hand back freed memory.


def _read(specs: Sequence[BlockSpec], reads_ahead: bool, to_keep: bool) -> Iterator[Block]:
    if not reads_ahead or len(specs) == 1:
        yield from (spec.read(to_keep) for spec in specs)
        return
    with ThreadPoolExecutor(1) as reader:
        pending = [reader.submit(specs[0].read, to_keep)]
        for spec in specs[1:]:
            pending[0].result()
            pending.append(reader.submit(spec.read, to_keep))
            yield pending.pop(0).result()
        yield pending.pop().result()


def run_span(
    stage: Stage[Block, Any] | None,
    specs: Sequence[BlockSpec],
    keep: Keep,
    wanted: Wanted | None,
    pace: Pace,
) -> Any:
    """Fold the stage over a span."""
    # Taken out while in use, so that a task which fails, or runs twice at once, spoils nothing.
    memo = keep.memos.pop("idle", {}) if keep.has_memo else None
    partial, pinned = None, []
    for block in keep.blocks or _read(specs, pace.reads_ahead, keep.pins_rows):
        if stage is not None:
            partial = stage.chunk(block, partial, memo)
        if wanted is not None:
            _pick(block, wanted)
        if keep.pins_rows:
            pinned.append(block)
        del block  # Before the next is read.
    if not keep.blocks and pace.trim_above < math.inf:
        return_freed_memory(pace.trim_above)
    keep.blocks = pinned
    if memo is not None:
        keep.memos["idle"] = memo
    return partial


def _pick(block: Block, wanted: Wanted) -> None:
    numbers, step = wanted.numbers, _PICK_BYTES * len(block.rows) // block.rows.nbytes + 1
    first, stop = np.searchsorted(numbers, [block.first_row, block.first_row + len(block.rows)])
    for start in range(first, stop, step):
        places = numbers[start : min(start + step, stop)] - block.first_row
        weights = block.weights[places] if len(block.weights) else block.weights
        wanted.receive(Block(int(numbers[start]), block.rows.take(places, axis=0), weights))


def combine_all(stage: Stage[Block, Any] | None, *partials: Any) -> Any:
    return stage and functools.reduce(stage.combine, partials)
