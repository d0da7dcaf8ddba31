"""N-dimensional arrays, as a row for each place and a column for each band."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array
from dkmeans.sources.grid import Box, Coordinate, Grid, boxes, cuts, sides
from dkmeans.sources.reading import Reading

_FEW_BANDS = 32
_TILE_BYTES = 2**24
_CACHED_BYTES = 2**19
_LARGE_CHUNK_BYTES = 2**20  # zarr decodes ten chunks at once, so larger ones are read one by one.


class Cube(NamedTuple):
    """An array of any library's, with what its format says about it."""

    array: Any  # It has `shape` and `dtype`, and gives a NumPy array for a tuple of slices.
    name: str
    dims: tuple[str, ...] | None = None
    chunks: tuple[int, ...] | None = None  # If it must be decoded.
    nodata: tuple[float, ...] = ()
    coordinates: tuple[tuple[str, Coordinate], ...] = ()
    original: Any = None


def declared_nodata(attributes: Any) -> tuple[float, ...]:
    """The values that an array's attributes say are missing. NaN needs no saying."""
    names = ("nodata", "nodatavals", "_FillValue", "missing_value")
    values = (np.ravel(attributes[name]) for name in names if name in attributes)
    numbers = (float(value) for some in values if some.dtype.kind in "iuf" for value in some)
    return tuple(sorted({number for number in numbers if not math.isnan(number)}))


def feature_axis(cube: Cube, wanted: str | int | None) -> int:
    shape, dims = cube.array.shape, cube.dims or ()
    axes = f"{cube.name} has shape {shape}" + f" and axes {dims}" * bool(dims)
    if wanted is None and len(shape) > 2:
        raise InputError(
            f"Expected a 2D array of rows and columns, but {axes}. Name the axis of its bands with"
            " feature_dim (--feature-dim)."
        )
    if wanted is None or len(shape) < 2:
        return 1
    if wanted in dims:
        return dims.index(wanted)
    if isinstance(wanted, str) or not -len(shape) <= wanted < len(shape):
        raise InputError(f"feature_dim is {wanted!r}, but {axes}.")
    return wanted % len(shape)


def without(values: Sequence[Any], axis: int | None) -> tuple[Any, ...]:
    return tuple(value for place, value in enumerate(values) if place != axis)


def grid_of(cube: Cube, axis: int | None) -> Grid:
    shape = without(cube.array.shape, axis)
    plain = ("row",) if len(shape) == 1 else tuple(f"dim_{i}" for i in range(len(shape)))
    dims = without(cube.dims, axis) if cube.dims else plain
    coordinates = tuple(pair for pair in cube.coordinates if set(pair[1].dims) <= set(dims))
    return Grid(shape, dims, coordinates, cube.original)


def band_names(cube: Cube, axis: int) -> tuple[str, ...] | None:
    found = dict(cube.coordinates).get(cube.dims[axis]) if cube.dims else None
    names = tuple(map(str, found.values.tolist())) if found else ()
    is_plain = names == tuple(map(str, range(len(names)))) or len(set(names)) < len(names)
    return None if is_plain else names


def pick_bands(names: Sequence[str], reading: Reading, owner: str) -> list[int]:
    """The places of the named bands or variables that are to be used."""
    wanted = reading.features or reading.columns or [name for name in names if name.lower() != "id"]
    if lacking := [name for name in (*wanted, *(reading.exclude or ())) if name not in names]:
        raise InputError(f"{owner} lacks {lacking}; it has {list(names)}.")
    return [
        names.index(name)
        for name in wanted
        if name not in (*(reading.exclude or ()), reading.id_column)
    ]


@dataclass(frozen=True)
class RasterPart:
    """One array with an axis of bands, or if `axis` is None, an array for each band."""

    cubes: tuple[Cube, ...]
    axis: int | None
    bands: tuple[int, ...] | None  # Those to take from the axis; None for all.
    n_columns: int
    dtype: np.dtype[Any]

    def __getitem__(self, rows: slice) -> Array:
        out, at = np.empty((rows.stop - rows.start, self.n_columns), self.dtype), 0
        for box in boxes(without(self.cubes[0].array.shape, self.axis), rows.start, rows.stop):
            size = math.prod(sides(box))
            self._read(box, out[at : at + size].reshape(*sides(box), -1))
            at += size
        return out

    def _read(self, box: Box, pixels: Array) -> None:
        for band, cube in enumerate(self.cubes):
            for tile, place in self._tiles(cube, box):
                if self.axis is None:
                    pixels[place][..., band] = cube.array[tile]
                else:
                    self._read_bands(cube, self.axis, tile, pixels[place])

    def tile_size(self) -> tuple[int, int]:
        """The bytes of one of the `tiles`, and the pixels in a line."""
        cube = self.cubes[0]
        shape, chunks = without(cube.array.shape, self.axis), without(cube.chunks or (), self.axis)
        pixels = math.prod((*chunks[:2], *shape[2:]))
        return max(pixels * self.n_columns * self.dtype.itemsize, _chunk_bytes(cube)), math.prod(
            shape[1:]
        )

    def tiles(self) -> list[list[Callable[[], Array]]]:
        """A reader for each chunk of the first two axes, by line. Each gives a row for a line."""
        cube = self.cubes[0]
        shape, chunks = without(cube.array.shape, self.axis), without(cube.chunks or (), self.axis)

        def read(*box: slice) -> Array:
            whole = (*box, *(slice(0, size) for size in shape[len(box) :]))
            self._read(whole, pixels := np.empty((*sides(whole), self.n_columns), self.dtype))
            return pixels.reshape(len(pixels), -1)

        first, *second = map(cuts, shape[:2], chunks, strict=False)
        return [
            [functools.partial(read, lines, *rest) for rest in itertools.product(*second)]
            for lines in first
        ]

    def _tiles(self, cube: Cube, box: Box) -> Iterator[tuple[Box, Box]]:
        """Parts of a box, each with its place in the box."""
        if cube.chunks is None:
            yield box, (slice(None),) * len(box)
            return
        steps = list(without(cube.chunks, self.axis))
        if not _has_large_chunks(cube):  # Many at once, but no second copy of a whole block.
            column = math.prod(sides(box[:-1])) * steps[-1] * self.n_columns * self.dtype.itemsize
            steps = [*(side.stop for side in box[:-1]), steps[-1] * max(_TILE_BYTES // column, 1)]
        edges = [
            [side.start, *range(side.start // step * step + step, side.stop, step), side.stop]
            for side, step in zip(box, steps, strict=True)
        ]
        for ends in itertools.product(*map(itertools.pairwise, edges)):
            shifted = zip(ends, (side.start for side in box), strict=True)
            yield (
                tuple(slice(*pair) for pair in ends),
                tuple(slice(start - first, stop - first) for (start, stop), first in shifted),
            )

    def _read_bands(self, cube: Cube, axis: int, tile: Box, out: Array) -> None:
        count = cube.array.shape[axis]
        step = cube.chunks[axis] if cube.chunks and _has_large_chunks(cube) else count
        for first in range(0, count, step):
            stop = min(first + step, count)
            wanted = [(i, b) for i, b in enumerate(self.bands or range(count)) if first <= b < stop]
            if not wanted:
                continue
            read = cube.array[(*tile[:axis], slice(first, stop), *tile[axis:])]
            values = np.moveaxis(np.asarray(read), axis, -1)
            if self.bands is None and (len(wanted) > _FEW_BANDS or axis == len(tile)):
                out[..., first:stop] = values
                continue
            # NumPy's inner loop would be over the few bands. A few lines stay in the cache.
            for lines in cuts(len(out), _CACHED_BYTES // out[0].nbytes + 1):
                for column, band in wanted:
                    out[lines, ..., column] = values[lines, ..., band - first]


def _chunk_bytes(cube: Cube) -> int:
    return math.prod(cube.chunks) * int(cube.array.dtype.itemsize) if cube.chunks else 0


def _has_large_chunks(cube: Cube) -> bool:
    return _chunk_bytes(cube) > _LARGE_CHUNK_BYTES


def chunk_traits(cube: Cube, axis: int | None) -> dict[str, int]:
    """A source's `grain` and `tile_bytes`."""
    if cube.chunks is None:
        return {}
    shape, chunks = without(cube.array.shape, axis), without(cube.chunks, axis)
    first = next((i for i, size in enumerate(chunks) if min(size, shape[i]) > 1), len(shape) - 1)
    grain = min(chunks[first], shape[first]) * math.prod(shape[first + 1 :])
    return {"grain": grain, "tile_bytes": _chunk_bytes(cube)}


def lazy_rows(bands_last: Any) -> Any:
    """A Dask array's pixels as rows, in blocks of whole lines."""
    if bands_last.ndim == 2:
        return bands_last
    whole = dict.fromkeys(range(1, bands_last.ndim), -1)
    lines = bands_last.rechunk({0: "auto"} | whole, block_size_limit=2**25)
    return lines.reshape(-1, lines.shape[-1])
