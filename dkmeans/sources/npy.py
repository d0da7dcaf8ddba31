"""NumPy's .npy files: by memory map, or from an object store by ranges."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array
from dkmeans.sources.grid import Box
from dkmeans.sources.places import is_remote, open_bytes, remote


@dataclass(frozen=True)
class MappedFile:
    """An array in a file. Each read has a map of its own, whose pages go when its rows do."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    by_column: bool = False
    is_mapped = takes_rows = True

    def __getitem__(self, rows: slice | Box) -> Array:
        if isinstance(rows, tuple):
            return np.asarray(npy_format.open_memmap(self.path, "r")[rows])
        start, stop, _ = rows.indices(self.shape[0])
        if self.by_column:  # Mapped, a read would bring in pages around each column's rows.
            columns = np.empty((self.shape[1], stop - start), self.dtype)
            with self.path.open("rb") as file:
                for number, column in enumerate(columns):
                    file.seek(self.offset + (number * self.shape[0] + start) * self.dtype.itemsize)
                    file.readinto(column.data)
            return columns.T
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        shape = (stop - start, *self.shape[1:])
        first = self.offset + start * row_bytes
        if is_remote(self.path):
            files, path = remote(self.path)
            content = files.cat_file(path, start=first, end=self.offset + stop * row_bytes)
            return np.frombuffer(content, self.dtype).reshape(shape)
        return np.asarray(np.memmap(self.path, self.dtype, "r", first, shape))


def open_npy(path: Path) -> MappedFile:
    try:
        if is_remote(path):
            return _open_remote(path)
        mapped = npy_format.open_memmap(path, "r")
    except (ValueError, SyntaxError, OverflowError) as error:
        raise InputError(f"{path} is not a whole .npy file of numbers ({error}).") from error
    return MappedFile(
        path.absolute(), mapped.offset, mapped.shape, mapped.dtype, not mapped.flags.c_contiguous
    )


def _open_remote(path: Path) -> MappedFile:
    with open_bytes(path) as file:
        is_first = npy_format.read_magic(file) == (1, 0)
        header = npy_format.read_array_header_1_0 if is_first else npy_format.read_array_header_2_0
        (shape, by_column, dtype), offset = header(file), file.tell()
        if file.seek(0, 2) < offset + math.prod(shape) * dtype.itemsize:
            raise ValueError("it is cut short")
    if by_column or len(shape) > 2:
        raise ValueError("from a URL, it must be a matrix in C order")
    return MappedFile(path, offset, shape, dtype)
