"""The zarr arrays of a result, and labels written by many tasks at once."""

import functools
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import LocalStore

from dkmeans.errors import StoreError
from dkmeans.kernels.arrays import Array, Ints

UNWRITTEN = -2  # The fill value, which no label has.
_CHUNK_ROWS = 2**18
_READ_ROWS = 16 * _CHUNK_ROWS

Fragments = dict[int, list[tuple[int, Ints]]]  # By chunk: (first row, labels) that await the rest.


def create(
    folder: Path, shape: tuple[int, ...], dtype: Any, dimensions: tuple[str, ...], **options: Any
) -> Any:
    return zarr.create_array(
        LocalStore(folder),
        shape=shape,
        dtype=dtype,
        chunks=(min(shape[0], _CHUNK_ROWS), *shape[1:]),
        dimension_names=dimensions,
        compressors=[BloscCodec(cname="lz4", clevel=3, shuffle="shuffle"), Crc32cCodec()],
        config={"write_empty_chunks": True},
        zarr_format=3,
        **options,
    )


def write_whole(folder: Path, values: Array, dimensions: tuple[str, ...]) -> None:
    create(folder, values.shape, values.dtype, dimensions)[...] = values


def is_whole(folder: Path) -> bool:
    """Whether an array is there, with every chunk."""
    if not (folder / "zarr.json").is_file():
        return False
    array = zarr.open_array(LocalStore(folder, read_only=True), mode="r")
    return array.nchunks_initialized == array.nchunks


def consolidate(root: Path) -> None:
    """List the root's arrays in its own metadata, where xarray looks first."""
    with warnings.catch_warnings():
        # zarr remarks on our records, and on this list being an extension of its format.
        warnings.simplefilter("ignore", UserWarning)
        zarr.consolidate_metadata(LocalStore(root))


@dataclass(frozen=True)
class LabelWriter:
    """The stage that stores labels. A chunk is written by whoever first holds the whole of it."""

    folder: Path
    array: Any

    @classmethod
    def at(cls, folder: Path, n_rows: int) -> "LabelWriter":
        attributes = {"id": folder.parent.name}
        return cls(
            folder,
            create(
                folder, (n_rows,), np.int32, ("row",), fill_value=UNWRITTEN, attributes=attributes
            ),
        )

    def chunk(self, block: tuple[int, Ints], so_far: Fragments | None, memo: object) -> Fragments:
        first_row, labels = block
        pieces: Fragments = {}
        for index in range(first_row // _CHUNK_ROWS, -(-(first_row + len(labels)) // _CHUNK_ROWS)):
            start = max(index * _CHUNK_ROWS, first_row)
            pieces[index] = [
                (start, labels[start - first_row : (index + 1) * _CHUNK_ROWS - first_row].copy())
            ]
        return self.combine(so_far or {}, pieces)

    def combine(self, first: Fragments, second: Fragments) -> Fragments:
        waiting = dict(first)
        for index, pieces in second.items():
            waiting[index] = pieces = waiting.get(index, []) + pieces
            start, stop = index * _CHUNK_ROWS, min((index + 1) * _CHUNK_ROWS, self.array.shape[0])
            if sum(len(labels) for _, labels in pieces) == stop - start:
                if not (self.folder / "zarr.json").exists():
                    raise StoreError(
                        f"A worker cannot see {self.folder}. The output must be on a shared file"
                        " system."
                    )
                in_order = [
                    labels for _, labels in sorted(waiting.pop(index), key=lambda piece: piece[0])
                ]
                self.array.with_config({"write_empty_chunks": True})[start:stop] = np.concatenate(
                    in_order
                )
        return waiting


def _read_labels(folder: Path, result_id: str, start: int, stop: int) -> Array:
    labels = np.asarray(zarr.open_array(LocalStore(folder, read_only=True), mode="r")[start:stop])
    # Checked after the read, so that a result which came in during it is noticed too.
    if zarr.open_array(LocalStore(folder, read_only=True), mode="r").attrs["id"] != result_id:
        raise StoreError(f"The labels in {folder} have been replaced by those of another fit.")
    if labels.min() == UNWRITTEN:
        raise StoreError(
            f"{folder} is damaged: the label of row {start + labels.argmin()} is lost."
        )
    return labels


def read_labels(folder: Path, result_id: str, n_rows: int, lazily: bool) -> Any:
    read = functools.partial(_read_labels, folder, result_id)
    if not lazily:
        return read(0, n_rows)
    import dask.array

    name, starts = f"labels-{result_id}", range(0, n_rows, _READ_ROWS)
    stops = [min(start + _READ_ROWS, n_rows) for start in starts]
    graph = {(name, i): (read, *bounds) for i, bounds in enumerate(zip(starts, stops, strict=True))}
    return dask.array.Array(graph, name, (tuple(np.subtract(stops, starts).tolist()),), np.int32)
