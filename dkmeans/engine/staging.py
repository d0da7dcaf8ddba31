"""Hold rows on this machine: in memory while there is room, then in temporary files."""

import itertools
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dkmeans.blocks import Block
from dkmeans.kernels.arrays import Array, Longs
from dkmeans.kernels.sparse_rows import SparseRows
from dkmeans.sources import Lazy, Source
from dkmeans.sources.arrays import refuse_masked
from dkmeans.sources.sparse import SpilledSparse
from dkmeans.sources.spill import Spilled, SpillFile


@dataclass(frozen=True)
class SideBySide:
    """A part made of tiles that each have some of its columns."""

    tiles: Sequence[Any]

    def __getitem__(self, rows: slice) -> Array:
        return np.hstack([tile[rows].copy() for tile in self.tiles])  # One map open at a time.


@dataclass(frozen=True)
class Lines:
    """A part whose stashed rows are an image's lines, each of many pixels."""

    lines: Any
    length: int

    def __getitem__(self, rows: slice) -> Array:
        first, stop = rows.start // self.length, -(-rows.stop // self.length)
        pixels: Array = np.array(
            self.lines[first:stop], copy=hasattr(self.lines, "is_mapped") or None
        ).reshape((stop - first) * self.length, -1)
        return pixels[rows.start - first * self.length : rows.stop - first * self.length]


class Stashed(NamedTuple):
    part: Any
    n_rows: int
    nonzeros: int | None = None  # If it is sparse.


class Stash:
    """Gives out room for matrices. `used` counts those in memory."""

    def __init__(self, allowance: float, cleanup: ExitStack | None) -> None:
        self.allowance, self.cleanup, self.used = allowance, cleanup, 0
        self.lock = threading.Lock()
        self.spill: SpillFile | None = None

    def _spill(self, size: int) -> SpillFile | None:
        with self.lock:
            if self.used + size <= self.allowance:
                self.used += size
                return None
            if self.spill is None:
                self.spill = SpillFile()
                if self.cleanup is not None:  # Or else the file lasts while its parts do.
                    self.cleanup.callback(self.spill.close)
            return self.spill

    def spill_for(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Spilled | None:
        """A place on disk for a matrix; None if it may stay in memory."""
        spill = self._spill(shape[0] * shape[1] * dtype.itemsize)
        return None if spill is None else spill.reserve(shape, dtype)

    def put(self, matrix: Array, dtype: np.dtype[Any]) -> Stashed:
        if hasattr(matrix, "tocsr"):
            rows = SparseRows.of(matrix)
            spill = self._spill(rows.nbytes)
            return Stashed(
                SpilledSparse.put(rows, spill) if spill else rows, len(rows), len(rows.values)
            )
        refuse_masked(matrix)
        matrix = np.ascontiguousarray(matrix, dtype)
        if spill := self._spill(matrix.nbytes):
            return Stashed(spill.put(matrix), len(matrix))
        # A view would keep alive more than is counted.
        return Stashed(matrix if matrix.base is None else matrix.copy(), len(matrix))


def evaluate(lazy: Lazy, stash: Stash, threads: int) -> Source:
    """Compute each block of a Dask array once, and keep it."""
    from dask.base import compute
    from dask.delayed import delayed
    from threadpoolctl import threadpool_limits

    put = delayed(stash.put, name="stash", pure=False)
    blocks = (lazy.whole_rows() if lazy.is_sparse else lazy.array).to_delayed()
    tasks = [put(block, lazy.template.dtype) for block in blocks.ravel()]
    with threadpool_limits(1):  # The array's own tasks may call BLAS, on every one of our threads.
        kept = iter(compute(*tasks, scheduler="threads", num_workers=threads, traverse=False))
    bands = [list(itertools.islice(kept, blocks.shape[1])) for _ in blocks]
    return of_bands(lazy.template, bands)


def of_bands(template: Source, bands: list[list[Stashed]]) -> Source:
    """A source whose parts are runs of rows, each stashed as one tile or several."""
    parts = [
        band[0].part if len(band) == 1 else SideBySide([tile.part for tile in band])
        for band in bands
    ]
    counts = [band[0].nonzeros for band in bands]
    source = template.with_parts(parts, [band[0].n_rows for band in bands])
    return source if None in counts else replace(source, nonzeros=sum(filter(None, counts)))


class Gathered:
    """Receives the rows with given numbers, in any order of blocks."""

    def __init__(
        self, numbers: Longs, source: Source, is_weighted: bool, stash: Stash | None
    ) -> None:
        shape, dtype = (len(numbers), source.n_columns), source.block_dtype
        self.numbers, self.weights = numbers, np.empty(len(numbers) if is_weighted else 0)
        self._sparse: dict[int, Array] = {}  # By the place of each run's first row.
        self._dense: Any = None
        if not source.keeps_sparse:
            self._dense = (stash and stash.spill_for(shape, dtype)) or np.empty(shape, dtype)

    @property
    def rows(self) -> Any:
        if len(self._sparse) > 1:
            self._sparse = {0: np.concatenate([self._sparse[at] for at in sorted(self._sparse)])}
        return self._sparse[0] if self._dense is None else self._dense

    def receive(self, block: Block) -> None:
        start = int(np.searchsorted(self.numbers, block.first_row))
        if self._dense is None:
            self._sparse[start] = block.rows
        else:
            self._dense[start : start + len(block.rows)] = block.rows
        self.weights[start : start + len(block.rows)] = block.weights
