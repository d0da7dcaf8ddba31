"""zarr arrays, in format 2 or 3."""

import asyncio
import functools
import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import RangeByteRequest, SuffixByteRequest
from zarr.core.sync import collect_aiterator, sync
from zarr.storage import LocalStore

from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array
from dkmeans.sources.zarr_chunks import PlainChunks, plain_chunks

_DECODE_BYTES = 2**24
_ABSENT = 2**64 - 1  # In a shard's index.


class _OnThisThread(ThreadPoolExecutor):
    """Runs each job where it is submitted. asyncio accepts no other class of executor."""

    def submit(self, job: Any, /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(job(*arguments, **keywords))
        return future


def _get(array: Any, selection: Any) -> Array:
    """Read and decode local files on the calling thread.

    zarr's own threads would pass the job's thread count, and the allocator would keep a few
    chunks' worth of freed memory for each of them, outside the budget.
    """
    if not isinstance(array.store, LocalStore) or asyncio._get_running_loop():
        return np.asarray(array[selection])
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.get_loop().set_default_executor(_OnThisThread())
        return np.asarray(runner.run(array.async_array.getitem(selection)))


@dataclass(frozen=True)
class ZarrPart:
    array: Any

    def __getitem__(self, rows: slice) -> Array:
        fast = self._plain and self._plain.read(rows)
        return self._checked(rows, None) if fast is None else fast

    @functools.cached_property
    def _plain(self) -> PlainChunks | None:
        return plain_chunks(self.array, folder_of(self.array))

    def tiles(self) -> list[list[Callable[[], Array]]]:
        """A reader for each chunk, by row and then by column."""
        rows, columns = (
            [slice(start, min(start + step, size)) for start in range(0, size, step)]
            for size, step in zip(self.array.shape, self.array.chunks, strict=True)
        )
        return [[functools.partial(self._checked, r, c) for c in columns] for r in rows]

    def _checked(self, rows: slice, columns: slice | None) -> Array:
        try:
            return self._read(rows) if columns is None else _get(self.array, (rows, columns))
        except Exception as error:  # Each codec has errors of its own.
            if isinstance(error, MemoryError):
                raise
            raise InputError(
                f"Rows {rows.start} to {rows.stop} of {self.array.store_path} cannot be read; "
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


def open_zarr(path: Path) -> Any:
    """The array at a path, or the only matrix in the group there."""
    try:
        node = zarr.open(LocalStore(path.absolute(), read_only=True), mode="r")
        with warnings.catch_warnings(action="ignore"):  # About files that are not zarr's.
            members = {} if isinstance(node, zarr.Array) else dict(node.members(max_depth=None))
    except (ValueError, OSError, TypeError, KeyError) as error:
        raise InputError(f"{path} is not a zarr array ({error}).") from error
    if isinstance(node, zarr.Array):
        return node
    if "dkmeans" in node.attrs:
        raise InputError(f"{path} is a dkmeans run, not data. Name an array in it to use that.")
    runs = tuple(f"{name}/" for name, member in members.items() if "dkmeans" in member.attrs)
    arrays = {
        name: array
        for name, array in sorted(members.items())
        if isinstance(array, zarr.Array) and not name.startswith(runs)
    }
    matrices = [array for array in arrays.values() if array.ndim == 2]
    if len(matrices) == 1:
        return matrices[0]
    listed = ", ".join(f"{path / name} {array.shape}" for name, array in list(arrays.items())[:20])
    raise InputError(
        f"{path} is a zarr group, not an array. Name one of its arrays: {listed or 'it has none'}."
    )


def folder_of(array: Any) -> Path | None:
    """Where the array lies, if that is on a file system."""
    return array.store.root.absolute() / array.path if isinstance(array.store, LocalStore) else None


def traits(array: Any) -> dict[str, Any]:
    """What a Source should know of the array."""
    folder = folder_of(array)
    return {
        "grain": min(array.chunks[0], array.shape[0]),
        "tile_bytes": math.prod(array.chunks) * array.dtype.itemsize,
        "paths": (folder,) if folder else (),
        "local": type(array.store).__name__ == "MemoryStore",
    }


def check_chunks(array: Any) -> None:
    """Refuse an array that lacks a chunk, unless its fill value is NaN and so shows as missing."""
    if array.dtype.kind == "f" and array.fill_value is not None and np.isnan(array.fill_value):
        return
    for key, place, chunk_shape in _absent_chunks(array):
        first = place[0] * chunk_shape[0]
        raise InputError(
            f"Chunk {key} of {array.store_path} is absent (rows {first} to"
            f" {min(first + chunk_shape[0], array.shape[0]) - 1}). It may be lost, or zarr may have"
            f" left it out because it held only the fill value, {array.fill_value}. To read absent"
            ' chunks as the fill value, pass absent_chunks="fill" (--absent-chunks fill).'
        )


def _absent_chunks(array: Any) -> Iterator[tuple[str, Any, tuple[int, ...]]]:
    prefix = f"{array.path}/" if array.path else ""
    stored = set(collect_aiterator(array.store.list_prefix(prefix)))
    outer = array.shards or array.chunks
    for place in itertools.product(
        *(range(-(-size // step)) for size, step in zip(array.shape, outer, strict=True))
    ):
        key = array.metadata.encode_chunk_key(place)
        if prefix + key not in stored:
            yield key, place, outer
        elif array.shards:
            counts = np.floor_divide(array.shards, array.chunks)
            for inner in np.argwhere(_shard_offsets(array, prefix + key, counts) == _ABSENT):
                if ((place * counts + inner) * array.chunks < array.shape).all():
                    yield f"{key} {inner.tolist()}", place * counts + inner, array.chunks


def _shard_offsets(array: Any, key: str, counts: Array) -> Array:
    """Where each inner chunk starts, from the shard's index of (offset, length) pairs."""
    codec = array.metadata.codecs[0]
    size = 16 * int(counts.prod())
    stored_size = size + 4 * (len(codec.index_codecs) - 1)  # Each further codec is a checksum.
    at_end = getattr(codec.index_location, "value", codec.index_location) == "end"
    wanted = SuffixByteRequest(stored_size) if at_end else RangeByteRequest(0, stored_size)
    index = sync(
        array.store.get(key, zarr.core.buffer.default_buffer_prototype(), wanted)
    ).to_bytes()
    if len(index) < stored_size:
        raise InputError(f"Shard {key} of {array.store_path} is cut short.")
    return np.frombuffer(index[:size], "<u8").reshape(*counts, 2)[..., 0]
