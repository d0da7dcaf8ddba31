"""Float sums that still have no order: each covers a fixed run of rows, wherever blocks are cut."""

from dataclasses import dataclass
from typing import NamedTuple

from dkmeans.blocks import Block, Memo, Stage


class Waiting[Partial](NamedTuple):
    partial: Partial | None
    pieces: list[Block]  # Of runs whose other rows are elsewhere.


@dataclass(frozen=True)
class InRuns[Partial]:
    """The stage that gives `then` only whole runs, each from a multiple of `size` on."""

    then: Stage[Block, Partial]
    size: int
    n_rows: int

    def chunk(
        self, block: Block, so_far: Waiting[Partial] | None, memo: Memo | None
    ) -> Waiting[Partial]:
        partial, pieces = so_far or (None, [])
        length = len(block.rows)
        start = min(-block.first_row % self.size, length)
        stop = length - (length - start) % self.size
        if start < stop:
            partial = self.then.chunk(block.cut(start, stop), partial, None)
        ends = (block.cut(0, start), block.cut(stop, length))
        copied = [Block(first, rows.copy(), w.copy()) for first, rows, w in ends if len(rows)]
        return self._joined(partial, pieces + copied)

    def combine(self, first: Waiting[Partial], second: Waiting[Partial]) -> Waiting[Partial]:
        joined, pieces = self._joined(None, first.pieces + second.pieces)
        for partial in (first.partial, second.partial):
            if partial is not None:
                joined = partial if joined is None else self.then.combine(joined, partial)
        return Waiting(joined, pieces)

    def _joined(self, partial: Partial | None, pieces: list[Block]) -> Waiting[Partial]:
        runs: dict[int, list[Block]] = {}
        for piece in sorted(pieces, key=lambda piece: piece.first_row):
            runs.setdefault(piece.first_row - piece.first_row % self.size, []).append(piece)
        for first, parts in list(runs.items()):
            if sum(len(part.rows) for part in parts) == min(self.size, self.n_rows - first):
                partial = self.then.chunk(Block.joined(runs.pop(first)), partial, None)
        return Waiting(partial, [piece for parts in runs.values() for piece in parts])
