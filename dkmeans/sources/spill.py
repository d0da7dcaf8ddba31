"""Temporary files with no name, so that even a killed process leaves nothing behind."""

import tempfile
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dkmeans.kernels.arrays import Array


class SpillFile:
    """It goes when it is closed, or when nothing refers to it."""

    def __init__(self) -> None:
        import dask.config

        folder = dask.config.get("temporary-directory", None)
        if folder:
            Path(folder).mkdir(parents=True, exist_ok=True)
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.close = weakref.finalize(self, self.file.close)
        self.lock, self.size = threading.Lock(), 0

    def reserve(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Spilled:
        with self.lock:
            offset = self.size
            self.size += -(-shape[0] * shape[1] * dtype.itemsize // 64) * 64
        return Spilled(self, offset, shape, dtype)

    def put(self, matrix: Array) -> Spilled:
        spilled = self.reserve(matrix.shape, matrix.dtype)
        spilled[0 : len(matrix)] = matrix
        return spilled


@dataclass(frozen=True)
class Spilled:
    """A matrix in a spill file. Sent to another process, it arrives as an array."""

    spill: SpillFile
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_mapped = True

    def _offset(self, row: int) -> int:
        return self.offset + row * self.shape[1] * self.dtype.itemsize

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        if start == stop:
            return np.empty((0, self.shape[1]), self.dtype)
        with self.spill.lock:
            shape = stop - start, self.shape[1]
            return np.asarray(
                np.memmap(self.spill.file, self.dtype, "r", self._offset(start), shape)
            )

    def __setitem__(self, rows: slice, values: Array) -> None:
        with self.spill.lock:
            self.spill.file.seek(self._offset(rows.start))
            self.spill.file.write(values.data)
            self.spill.file.flush()

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self[:],)
