"""Read zarr arrays, in format 2 or 3."""

import asyncio
import functools
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from zarr.storage import FsspecStore, LocalStore

from dkmeans.errors import InputError, is_store_error
from dkmeans.kernels.arrays import Array
from dkmeans.sources.grid import Box, cuts
from dkmeans.sources.places import locate
from dkmeans.sources.zarr_chunks import PlainChunks, plain_chunks

_DECODE_BYTES = 2**24


class _OnThisThread(ThreadPoolExecutor):
    """Runs each job where it is submitted. asyncio accepts no other class of executor."""

    def submit(self, job: Any, /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(job(*arguments, **keywords))
        return future


def _is_local(array: Any) -> bool:
    return isinstance(array.store, LocalStore)


def _get(array: Any, selection: Any) -> Array:
    """Read and decode local files on the calling thread.

    zarr's own threads would pass the job's thread count, and the allocator would keep a few
    chunks' worth of freed memory for each of them, outside the budget.
    """
    if not _is_local(array) or asyncio._get_running_loop():
        return np.asarray(array[selection])
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.get_loop().set_default_executor(_OnThisThread())
        return np.asarray(runner.run(array.async_array.getitem(selection)))


@dataclass(frozen=True)
class ZarrPart:
    array: Any
    takes_rows = True

    @property
    def shape(self) -> Any:
        return self.array.shape

    @property
    def dtype(self) -> Any:
        return self.array.dtype

    def __getitem__(self, rows: slice | Box) -> Array:
        if isinstance(rows, tuple):
            return self._checked(rows)
        fast = self._plain and self._plain.read(rows)
        return self._checked(rows) if fast is None else fast

    @functools.cached_property
    def _plain(self) -> PlainChunks | None:
        return plain_chunks(self.array, folder_of(self.array)) if _is_local(self.array) else None

    def tiles(self) -> list[list[Callable[[], Array]]]:
        """A reader for each chunk, by row and then by column."""
        rows, columns = map(cuts, self.array.shape, self.array.chunks, strict=True)
        return [[functools.partial(self._checked, (r, c)) for c in columns] for r in rows]

    def _checked(self, wanted: slice | Box) -> Array:
        try:
            return _get(self.array, wanted) if isinstance(wanted, tuple) else self._read(wanted)
        except Exception as error:  # Each codec has errors of its own.
            if isinstance(error, MemoryError) or is_store_error(error):
                raise
            rows = wanted if isinstance(wanted, slice) else wanted[0]
            raise InputError(
                f"Rows {rows.start} to {rows.stop} of {name_of(self.array)} cannot be read; "
                f"a chunk may be corrupt ({type(error).__name__}: {error})."
            ) from error

    def _read(self, rows: slice) -> Array:
        array = self.array
        column_bytes = array.chunks[0] * array.dtype.itemsize
        if (
            array.ndim == 1
            or array.chunks[1] >= array.shape[1]
            or column_bytes * array.shape[1] <= _DECODE_BYTES
        ):
            return _get(array, rows)
        # zarr decodes many chunks at once, which tall ones would not fit in memory for.
        width = array.chunks[1] * max(_DECODE_BYTES // (column_bytes * array.chunks[1]), 1)
        result = np.empty((rows.stop - rows.start, array.shape[1]), array.dtype)
        for column in range(0, array.shape[1], width):
            result[:, column : column + width] = _get(array, (rows, slice(column, column + width)))
        return result


def folder_of(node: Any) -> Path | None:
    """Where an array or a group lies, if it has a path or a URL."""
    store = node.store
    if isinstance(store, FsspecStore):
        return locate(store.fs.unstrip_protocol(store.path)) / str(node.path)
    return store.root.absolute() / node.path if _is_local(node) else None


def name_of(node: Any) -> str:
    return str(folder_of(node) or node.store_path)
