"""Make a source of one cube, or of several that are its bands."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dkmeans.errors import InputError, InputTypeError
from dkmeans.sources.rasters import (
    Cube,
    RasterPart,
    band_names,
    chunk_traits,
    feature_axis,
    grid_of,
    lazy_rows,
    pick_bands,
)
from dkmeans.sources.reading import Reading
from dkmeans.sources.screen import screen_for
from dkmeans.sources.source import Lazy, Source, check_shape, kernel_dtype


def is_instance(value: Any, module: str, name: str) -> bool:
    """isinstance, without importing a library that the caller has not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def _is_lazy(cube: Cube) -> bool:
    return is_instance(cube.array, "dask.array", "Array")


def refuse_masked(data: Any) -> None:
    if np.ma.is_masked(data):
        place = tuple(np.argwhere(np.ma.getmaskarray(data))[0].tolist())
        raise InputError(
            f"A value is masked, at (row, column) {place} of its array or Dask block. To leave"
            ' such rows out, pass missing="skip".'
        )


def numbers_in(data: Any, name: str, masked_as_nan: bool) -> Any:
    if is_instance(data, "netCDF4", "Variable"):
        data = data[...]  # With its mask.
    if masked_as_nan and np.ma.is_masked(data):
        return data.astype(np.result_type(data.dtype, np.float32)).filled(np.nan)
    refuse_masked(data)
    try:
        array = np.asarray(data)
        return array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise InputTypeError(f"Could not read {name} as numbers: {error}") from error


def of_cube(cube: Cube, reading: Reading, is_vector: bool) -> Source | Lazy:
    """A vector is one column, whatever its shape; otherwise one axis has the columns."""
    shape = cube.array.shape
    if is_vector:
        if len(shape) == 2 and shape[1] > 1 and reading.feature_dim is None:
            raise InputError(f"Expected one number a row, but the shape of {cube.name} is {shape}.")
        return _source([cube], None, None, None, Reading())
    if len(shape) < 2:
        check_shape(shape, cube.name)
    axis = feature_axis(cube, reading.feature_dim)
    names, bands = band_names(cube, axis), None
    if names:
        bands = pick_bands(names, reading, cube.name)
        names, bands = (
            tuple(names[i] for i in bands),
            None if bands == [*range(len(names))] else bands,
        )
    elif reading.columns or reading.exclude or reading.id_column:
        raise InputError(f"The columns of {cube.name} have no names to choose among.")
    return _source([cube], axis, bands, names, reading)


def of_cubes(
    cubes: dict[str, Cube], owner: str, reading: Reading, is_vector: bool, stacks: bool
) -> Source | Lazy:
    """A group's one array, or its variables as bands: those named, or all if it `stacks` them."""
    most = max((len(cube.array.shape) for cube in cubes.values()), default=0)
    main = [cube for cube in cubes.values() if len(cube.array.shape) == most]
    named = reading.features or reading.columns or ()
    is_named = bool(named) and all(name in cubes for name in named)
    if len(main) == 1 and not is_named and (most > 1 or is_vector):
        return of_cube(main[0], reading, is_vector)
    if not cubes or is_vector or not (stacks or is_named):
        listed = ", ".join(f"{cube.name} {cube.array.shape}" for cube in list(cubes.values())[:20])
        raise InputError(
            f"{owner} is a group, not an array. Name one of its arrays, or with columns (--columns)"
            f" several as bands: {listed or 'it has none'}."
        )
    names = tuple(list(cubes)[place] for place in pick_bands(list(cubes), reading, owner))
    layers = [cubes[name] for name in names]
    for layer in layers:
        if (layer.array.shape, layer.dims) != (layers[0].array.shape, layers[0].dims):
            raise InputError(f"{layer.name} and {layers[0].name} differ in shape, or in axes.")
    if len({layer.nodata for layer in layers} - {(), (np.nan,)}) > 1:
        raise InputError(
            f"The variables of {owner} differ in their nodata values. Mask them first."
        )
    if reading.feature_dim is not None and not reading.features:
        raise InputError(f"The variables of {owner} are its bands, so it takes no feature_dim.")
    return _source(layers, None, None, names, reading)


def _source(
    cubes: Sequence[Cube],
    axis: int | None,
    bands: list[int] | None,
    names: tuple[str, ...] | None,
    reading: Reading,
) -> Source | Lazy:
    first = cubes[0]
    grid = grid_of(first, axis)
    width = len(cubes) if axis is None else len(bands) if bands else first.array.shape[axis]
    check_shape((math.prod(grid.shape), width), first.name)
    dtype = np.result_type(*(kernel_dtype(cube.array.dtype, cube.name) for cube in cubes))
    is_plain = len(grid.shape) == 1 and len(cubes) == 1 and axis != 0 and not bands
    template = Source(
        (), (0,), width, dtype,
        feature_names=names,
        grid=grid if len(grid.shape) > 1 or grid.coordinates else None,
        screen=screen_for(reading, sum((cube.nodata for cube in cubes), ()), dtype),
    )  # fmt: skip
    if any(map(_is_lazy, cubes)):
        return _lazy(cubes, axis, bands, template)
    part = first.array
    if not (is_plain and (isinstance(part, np.ndarray) or hasattr(part, "takes_rows"))):
        bare = tuple(cube._replace(coordinates=(), original=None) for cube in cubes)
        part = RasterPart(bare, axis, tuple(bands) if bands else None, width, dtype)
    in_memory = all(isinstance(cube.array, np.ndarray) for cube in cubes)
    return replace(
        template.with_parts([part], [math.prod(grid.shape)]),
        in_memory=in_memory,
        local=in_memory or is_instance(first.array, "h5py", "Dataset"),
        **chunk_traits(first, axis),  # type: ignore[arg-type]
    )


def _lazy(
    cubes: Sequence[Cube], axis: int | None, bands: list[int] | None, template: Source
) -> Lazy:
    import dask.array

    if math.isnan(template.n_columns):
        raise InputError(
            f"The columns of {cubes[0].name} are of unknown number; call compute_chunk_sizes()."
        )
    arrays = [dask.array.asanyarray(cube.array) for cube in cubes]
    if axis is None:
        array = arrays[0][..., None] if len(arrays) == 1 else dask.array.stack(arrays, axis=-1)
    else:
        array = (
            arrays[0] if axis == arrays[0].ndim - 1 else dask.array.moveaxis(arrays[0], axis, -1)
        )
    array = lazy_rows(array[..., bands] if bands else array)
    if template.screen and template.screen.skips and np.ma.isMaskedArray(array._meta):
        kind = np.result_type(array.dtype, np.float32)
        array = dask.array.ma.filled(array.astype(kind), np.nan)
        template = replace(template, dtype=kind)
    return Lazy(array, template)
