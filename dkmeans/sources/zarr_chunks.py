"""Decode plain local chunks straight into a block.

zarr's general path copies each chunk twice more, which costs about as much as zstd itself. This
one takes only the usual layout, and leaves all else, errors too, to zarr.
"""

import mmap
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numcodecs
import numpy as np

from dkmeans.kernels.arrays import Array

_COMPRESSORS = ("zstd", "blosc")


class PlainChunks(NamedTuple):
    """An unsharded array whose chunks are whole rows, C-ordered, with one compressor or none."""

    folder: Path
    metadata: Any
    shape: tuple[int, ...]  # Of a chunk.
    dtype: np.dtype[Any]
    compressor: str | None

    def read(self, rows: slice) -> Array | None:
        """The rows; None if a chunk is absent or is not as expected."""
        size = self.shape[0]
        first, stop = rows.start // size, -(-rows.stop // size)
        chunks = np.empty((stop - first, *self.shape), self.dtype)
        for index, chunk in enumerate(chunks, first):
            key = self.metadata.encode_chunk_key((index, 0)[: len(self.shape)])
            try:
                if not self._decode(self.folder / key, chunk.reshape(-1).view(np.uint8)):
                    return None
            except OSError, ValueError, RuntimeError:
                return None
        block = chunks.reshape(-1, *self.shape[1:])
        wanted = block[rows.start - first * size : rows.stop - first * size]
        return block if len(wanted) == len(block) else wanted.copy()  # Which frees the rest.

    def _decode(self, path: Path, out: Array) -> bool:
        with path.open("rb", buffering=0) as file:
            if self.compressor is None:
                return file.readinto(out.data) == len(out) and not file.read(1)
            stored = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        # numcodecs does not say how much it wrote, so see that it reaches the end.
        canary = os.urandom(min(len(out), 16))
        out[-len(canary) :] = np.frombuffer(canary, np.uint8)
        numcodecs.get_codec({"id": self.compressor}).decode(stored, out)
        return out[-len(canary) :].tobytes() != canary


def plain_chunks(array: Any, folder: Path | None) -> PlainChunks | None:
    if folder is None or array.chunks[1:] != array.shape[1:] or array.shards or array.filters:
        return None
    if array.metadata.zarr_format == 2:
        names = [codec.codec_id for codec in array.compressors]
        is_plain = array.metadata.order == "C"
    else:
        names = [codec.to_dict()["name"] for codec in array.compressors]
        is_plain = array.dtype.isnative and array.serializer.to_dict() in (
            {"name": "bytes"},
            {"name": "bytes", "configuration": {"endian": sys.byteorder}},
        )
    if not is_plain or len(names) > 1 or not set(names) <= set(_COMPRESSORS):
        return None
    return PlainChunks(
        folder, array.metadata, array.chunks, array.dtype, names[0] if names else None
    )
