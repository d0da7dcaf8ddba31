"""Shelves: where a job's tasks leave arrays for one another."""

import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dkmeans.errors import StoreError
from dkmeans.kernels.arrays import Array
from dkmeans.sources.places import is_remote, remote, remove
from dkmeans.store import disk


@dataclass(frozen=True)
class MemoryShelf:
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    arrays: dict[str, Array] = field(default_factory=dict)
    is_in_memory = True

    def put(self, name: str, values: Array) -> None:
        self.arrays[name] = values.reshape(-1)

    def get(self, name: str, dtype: Any, start: int = 0, stop: int | None = None) -> Array:
        return self.arrays[name][start:stop]

    def has(self, name: str) -> bool:
        return name in self.arrays

    def drop(self, name: str) -> None:
        self.arrays.pop(name, None)


@dataclass(frozen=True)
class FolderShelf:
    """A file of bare values for each array. If it `outlives` its job, files are flushed."""

    folder: Path
    outlives: bool
    is_in_memory = False

    @property
    def name(self) -> str:
        return self.folder.name

    def put(self, name: str, values: Array) -> None:
        content = values.reshape(-1).view(np.uint8).data
        disk.write_over(self.folder / name, content, self.outlives)

    def get(self, name: str, dtype: Any, start: int = 0, stop: int | None = None) -> Array:
        path, size = self.folder / name, np.dtype(dtype).itemsize
        if stop == start:  # An object store refuses an empty range.
            return np.empty(0, dtype)
        try:
            if is_remote(path):
                files, key = remote(path)
                content = files.cat_file(key, start=start * size or None, end=stop and stop * size)
                return np.frombuffer(content, dtype).copy()
            if stop is None and path.stat().st_size:  # Mapped, since little of it may be needed.
                return np.asarray(np.memmap(path, dtype, "c", start * size))
            with path.open("rb", buffering=0) as file:
                file.seek(start * size)
                values = np.empty((stop or 0) - start, dtype)
                if file.readinto(values.data) == values.nbytes:
                    return values
        except FileNotFoundError:
            pass
        raise StoreError(f"{path} is lost or cut short. Delete its folder, and run the fit again.")

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def drop(self, name: str) -> None:
        remove(self.folder / name)
