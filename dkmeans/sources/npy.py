"""NumPy's .npy files, by memory map."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array


@dataclass(frozen=True)
class MappedFile:
    """An array in a file. Each read has a map of its own, whose pages go when its rows do."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    by_column: bool = False
    is_mapped = True

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        if self.by_column:  # Mapped, a read would bring in pages around each column's rows.
            columns = np.empty((self.shape[1], stop - start), self.dtype)
            with self.path.open("rb") as file:
                for number, column in enumerate(columns):
                    file.seek(self.offset + (number * self.shape[0] + start) * self.dtype.itemsize)
                    file.readinto(column.data)
            return columns.T
        offset = self.offset + start * math.prod(self.shape[1:]) * self.dtype.itemsize
        return np.asarray(
            np.memmap(self.path, self.dtype, "r", offset, (stop - start, *self.shape[1:]))
        )


def open_npy(path: Path) -> MappedFile:
    try:
        mapped = np.lib.format.open_memmap(path, "r")
    except (ValueError, OSError, SyntaxError, OverflowError) as error:
        raise InputError(
            f"{path} is not a zarr array, nor a whole .npy file of numbers ({error})."
        ) from error
    return MappedFile(
        path.absolute(), mapped.offset, mapped.shape, mapped.dtype, not mapped.flags.c_contiguous
    )
