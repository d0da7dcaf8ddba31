"""The zarr arrays of a result, and those with a value a row, written by many tasks at once."""

import functools
import itertools
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from dkmeans.errors import StoreError
from dkmeans.kernels.arrays import Array
from dkmeans.sources.grid import Grid, boxes, cuts, run_at, run_shape, sides
from dkmeans.sources.places import zarr_store
from dkmeans.store.disk import is_node

UNWRITTEN = -2  # The fill value, which no label has.
DETAILS = ("core", "leaf")  # Arrays that some methods keep beside the labels, in the same form.
_CHUNK_ROWS = 2**18
_READ_ROWS = 16 * _CHUNK_ROWS

# By array and by the first row of a chunk: runs, with their first rows, that await the rest.
Fragments = dict[tuple[str, int], list[tuple[int, Array]]]


def create(
    folder: Path, shape: tuple[int, ...], dtype: Any, dimensions: tuple[str, ...], **options: Any
) -> Any:
    return zarr.create_array(
        zarr_store(folder),
        shape=shape,
        dtype=str if np.dtype(dtype).kind in "OUT" else dtype,
        chunks=[max(side, 1) for side in run_shape(shape, _CHUNK_ROWS)],
        dimension_names=dimensions,
        compressors=[BloscCodec(cname="lz4", clevel=3, shuffle="shuffle"), Crc32cCodec()],
        config={"write_empty_chunks": True},
        zarr_format=3,
        **options,
    )


def write_whole(
    folder: Path,
    values: Array,
    dimensions: tuple[str, ...],
    attributes: Mapping[str, Any] | None = None,
) -> None:
    plain = {name: np.asarray(value).tolist() for name, value in (attributes or {}).items()}
    kept = {
        name: value
        for name, value in plain.items()
        if name != "_FillValue" and not isinstance(value, bytes)
    }
    create(folder, values.shape, values.dtype, dimensions, attributes=kept)[...] = values


def open_array(folder: Path) -> Any:
    return zarr.open_array(zarr_store(folder, read_only=True), mode="r", zarr_format=3)


def is_whole(folder: Path) -> bool:
    """Whether an array is there, with every chunk."""
    return is_node(folder) and (array := open_array(folder)).nchunks_initialized == array.nchunks


def consolidate(root: Path) -> None:
    """List the root's arrays in its own metadata, where xarray looks first."""
    with warnings.catch_warnings():
        # zarr remarks on our records, and on this list being an extension of its format.
        warnings.simplefilter("ignore", UserWarning)
        zarr.consolidate_metadata(zarr_store(root), zarr_format=3)


@dataclass(frozen=True)
class RowWriter:
    """The stage that stores values by row. A chunk is written by whoever first holds all of it."""

    folder: Path
    grid: Grid  # Its coordinates stay with the client.
    arrays: dict[str, Any]

    @classmethod
    def at(cls, folder: Path, grid: Grid, more: Mapping[str, Any]) -> RowWriter:
        """An array for the labels, and one for each of `more`, which gives their dtypes."""
        attributes: dict[str, Any] = {"id": folder.name}
        if others := [name for name, _ in grid.coordinates if name not in grid.dims]:
            attributes["coordinates"] = " ".join(others)
        for name, coordinate in grid.coordinates:
            if {"crs_wkt", "grid_mapping_name"} & coordinate.attributes.keys():
                attributes["grid_mapping"] = name
        arrays = {
            name: create(
                folder / name, grid.shape, dtype, grid.dims, attributes=attributes, fill_value=fill
            )
            for name, dtype, fill in [
                ("labels", np.int32, UNWRITTEN),
                *(
                    (name, kind, UNWRITTEN if name in DETAILS else None)
                    for name, kind in more.items()
                ),
            ]
        }
        return cls(folder, grid, arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return RowWriter, (self.folder, Grid(self.grid.shape), self.arrays)

    def _run_at(self, row: int) -> tuple[int, int]:
        return run_at(self.grid.shape, self.arrays["labels"].chunks, row)

    def chunk(
        self, block: tuple[int, dict[str, Any]], so_far: Fragments | None, memo: object
    ) -> Fragments:
        first_row, columns = block
        pieces: Fragments = {}
        for name, column in columns.items():
            values, row = np.asarray(column), first_row
            while row < first_row + len(values):
                start, stop = self._run_at(row)
                pieces[name, start] = [(row, values[row - first_row : stop - first_row].copy())]
                row = stop
        return self.combine(so_far or {}, pieces)

    def combine(self, first: Fragments, second: Fragments) -> Fragments:
        waiting = dict(first)
        for (name, start), pieces in second.items():
            waiting[name, start] = pieces = waiting.get((name, start), []) + pieces
            stop = self._run_at(start)[1]
            if sum(len(values) for _, values in pieces) == stop - start:
                if not is_node(self.folder / name):
                    raise StoreError(
                        f"A worker cannot see {self.folder}. The output must be on a shared file"
                        " system, or in an object store."
                    )
                in_order = sorted(waiting.pop((name, start)), key=lambda piece: piece[0])
                (box,) = boxes(self.grid.shape, start, stop)
                whole = np.concatenate([values for _, values in in_order]).reshape(sides(box))
                self.arrays[name].with_config({"write_empty_chunks": True})[box] = whole
        return waiting


def _read_labels(folder: Path, result_id: str, box: tuple[slice, ...]) -> Array:
    labels = np.asarray(open_array(folder)[box])
    # Checked after the read, so that a result which came in during it is noticed too.
    if open_array(folder).attrs["id"] != result_id:
        raise StoreError(f"The labels in {folder} have been replaced by those of another fit.")
    if labels.min() == UNWRITTEN:
        place = np.unravel_index(labels.argmin(), labels.shape)
        row = ", ".join(str(side.start + at) for side, at in zip(box, place, strict=True))
        raise StoreError(f"{folder} is damaged: the label of row {row} is lost.")
    return labels


def read_run(folder: Path, result_id: str, shape: tuple[int, ...], start: int, stop: int) -> Array:
    parts = [_read_labels(folder, result_id, box).ravel() for box in boxes(shape, start, stop)]
    return np.concatenate(parts)


def read_labels(folder: Path, result_id: str, shape: tuple[int, ...], lazily: bool) -> Any:
    read = functools.partial(_read_labels, folder, result_id)
    if not lazily:
        return read(tuple(slice(0, size) for size in shape))
    import dask.array

    name = f"labels-{result_id}"
    by_axis = list(map(cuts, shape, run_shape(shape, _READ_ROWS), strict=True))
    places = np.ndindex(*map(len, by_axis))
    graph = {
        (name, *place): (functools.partial(read, box),)
        for place, box in zip(places, itertools.product(*by_axis), strict=True)
    }
    return dask.array.Array(graph, name, tuple(sides(tuple(cut)) for cut in by_axis), np.int32)
