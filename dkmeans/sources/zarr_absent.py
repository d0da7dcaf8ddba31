"""Find the chunks that a zarr array lacks."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import RangeByteRequest, SuffixByteRequest
from zarr.core.sync import collect_aiterator, sync

from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array
from dkmeans.sources.zarr_arrays import name_of

_ABSENT = 2**64 - 1  # In a shard's index.


def check_chunks(array: Any, nodata: Sequence[float]) -> None:
    """Refuse an array that lacks a chunk, unless its fill value shows as missing."""
    fill = array.fill_value
    if fill is not None and (np.isnan(fill) or float(fill) in nodata):
        return
    for key, place, chunk_shape in _absent_chunks(array):
        first = place[0] * chunk_shape[0]
        rows = f" (rows {first} to {min(first + chunk_shape[0], array.shape[0]) - 1})"
        raise InputError(
            f"Chunk {key} of {name_of(array)} is absent{rows * (array.ndim <= 2)}."
            " It may be lost, or zarr may have"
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
        raise InputError(f"Shard {key} of {name_of(array)} is cut short.")
    return np.frombuffer(index[:size], "<u8").reshape(*counts, 2)[..., 0]
