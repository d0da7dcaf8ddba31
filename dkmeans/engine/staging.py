"""Hold rows on this machine: in memory while there is room, then in temporary files."""

import itertools
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dkmeans.blocks import Block
from dkmeans.kernels.arrays import Array, Longs
from dkmeans.sources import Lazy, Source, refuse_masked


class SpillFile:
    """A temporary file with no name, so that even a killed process leaves nothing behind."""

    def __init__(self, cleanup: ExitStack) -> None:
        import dask.config

        folder = dask.config.get("temporary-directory", None)
        if folder:
            Path(folder).mkdir(parents=True, exist_ok=True)
        self.file = cleanup.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
        self.lock, self.size = threading.Lock(), 0

    def reserve(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> "Spilled":
        with self.lock:
            offset = self.size
            self.size += -(-shape[0] * shape[1] * dtype.itemsize // 64) * 64
        return Spilled(self, offset, shape[1], dtype)


@dataclass(frozen=True)
class Spilled:
    """A matrix in a spill file."""

    spill: SpillFile
    offset: int
    n_columns: int
    dtype: np.dtype[Any]
    is_mapped = True

    def _offset(self, row: int) -> int:
        return self.offset + row * self.n_columns * self.dtype.itemsize

    def __getitem__(self, rows: slice) -> Array:
        shape = (rows.stop - rows.start, self.n_columns)
        with self.spill.lock:
            return np.asarray(
                np.memmap(self.spill.file, self.dtype, "r", self._offset(rows.start), shape)
            )

    def __setitem__(self, rows: slice, values: Array) -> None:
        with self.spill.lock:
            self.spill.file.seek(self._offset(rows.start))
            self.spill.file.write(values.data)
            self.spill.file.flush()


@dataclass(frozen=True)
class SideBySide:
    """A part made of tiles that each have some of its columns."""

    tiles: Sequence[Any]

    def __getitem__(self, rows: slice) -> Array:
        return np.hstack([tile[rows].copy() for tile in self.tiles])  # One map open at a time.


class Stash:
    """Gives out room for matrices. `used` counts those in memory."""

    def __init__(self, allowance: float, cleanup: ExitStack) -> None:
        self.allowance, self.cleanup, self.used = allowance, cleanup, 0
        self.lock = threading.Lock()
        self.spill: SpillFile | None = None

    def spill_for(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Spilled | None:
        """A place on disk for a matrix; None if it may stay in memory."""
        size = shape[0] * shape[1] * dtype.itemsize
        with self.lock:
            if self.used + size <= self.allowance:
                self.used += size
                return None
            self.spill = self.spill or SpillFile(self.cleanup)
        return self.spill.reserve(shape, dtype)

    def put(self, matrix: Array, dtype: np.dtype[Any]) -> tuple[Any, int]:
        """Keep a matrix; return the part and its length."""
        refuse_masked(matrix)
        matrix = np.ascontiguousarray(matrix, dtype)
        spilled = self.spill_for(matrix.shape, dtype)
        if spilled is None:  # A view would keep alive more than is counted.
            return matrix if matrix.base is None else matrix.copy(), len(matrix)
        spilled[0 : len(matrix)] = matrix
        return spilled, len(matrix)


def evaluate(lazy: Lazy, stash: Stash, threads: int) -> Source:
    """Compute each block of a Dask array once, and keep it."""
    from dask.base import compute
    from dask.delayed import delayed
    from threadpoolctl import threadpool_limits

    put = delayed(stash.put, name="stash", pure=False)
    blocks = lazy.array.to_delayed()
    tasks = [put(block, lazy.template.dtype) for block in blocks.ravel()]
    with threadpool_limits(1):  # The array's own tasks may call BLAS, on every one of our threads.
        kept = iter(compute(*tasks, scheduler="threads", num_workers=threads, traverse=False))
    bands = [list(itertools.islice(kept, blocks.shape[1])) for _ in blocks]
    return of_bands(lazy.template, bands)


def of_bands(template: Source, bands: list[list[tuple[Any, int]]]) -> Source:
    """A source whose parts are runs of rows, each stashed as one tile or several."""
    parts = [
        band[0][0] if len(band) == 1 else SideBySide([tile for tile, _ in band]) for band in bands
    ]
    return template.with_parts(parts, [band[0][1] for band in bands])


class Gathered:
    """Receives the rows with given numbers, in any order of blocks."""

    def __init__(
        self, numbers: Longs, source: Source, is_weighted: bool, stash: Stash | None
    ) -> None:
        shape = (len(numbers), source.n_columns)
        self.numbers = numbers
        self.rows: Any = (stash and stash.spill_for(shape, source.dtype)) or np.empty(
            shape, source.dtype
        )
        self.weights = np.empty(len(numbers) if is_weighted else 0)

    def receive(self, block: Block) -> None:
        start = int(np.searchsorted(self.numbers, block.first_row))
        self.rows[start : start + len(block.rows)] = block.rows
        self.weights[start : start + len(block.rows)] = block.weights
