"""Recognise what the user passed, and open it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from dkmeans.errors import InputError
from dkmeans.sources.arrays import is_instance, numbers_in, of_cube, of_cubes
from dkmeans.sources.files import File, are_paths, list_files
from dkmeans.sources.npy import open_npy
from dkmeans.sources.rasters import Cube
from dkmeans.sources.reading import Reading
from dkmeans.sources.source import Lazy, Source, concatenate, known_of

_TABLE_KINDS = ("parquet", "text")
_PLAIN = Reading()


def open_source(data: Any, reading: Reading = _PLAIN) -> Source | Lazy:
    """Open rows and columns."""
    return _open(data, "the input", reading, is_vector=False)


def open_weights(
    weights: Any, reading: Reading, beside: Source | Lazy | None = None, name: str = "sample_weight"
) -> Source | Lazy:
    """Open a number for each row, as a source of one column. It may name a column of `beside`."""
    table = beside and known_of(beside).table
    if table and isinstance(weights, str) and weights in table.names:
        column: Source | Lazy = table.numbers(weights)
        return column
    is_map = beside is None or len((known_of(beside).grid or ((),))[0]) > 1
    plain = Reading(reading.absent_chunks, feature_dim=-1 if is_map else None, text=reading.text)
    try:
        opened = _open(weights, name, plain, is_vector=True)
    except InputError as error:
        if table and isinstance(weights, str) and str(error).endswith("does not exist."):
            raise InputError(
                f"{name} is {weights!r}, which is no path. {table.lacks(weights)}"
            ) from None
        raise
    if known_of(opened).n_columns != 1:
        raise InputError(f"Expected one number a row, but {name} has several columns.")
    ours, theirs = known_of(opened).grid, beside and known_of(beside).grid
    if ours and theirs and len(ours.shape) > 1:
        is_turned = ours.dims != theirs.dims and set(ours.dims) == set(theirs.dims)
        if is_turned or ours.shape != theirs.shape:
            raise InputError(
                f"The axes of {name} are {ours.dims}, of shape {ours.shape}, but those of the image"
                f" are {theirs.dims}, of shape {theirs.shape}."
            )
    return opened


def _open(data: Any, name: str, reading: Reading, is_vector: bool) -> Source | Lazy:
    if are_paths(data):
        return _files(list_files(data), reading, is_vector)
    if is_instance(data, "xarray", "Dataset"):
        from dkmeans.sources.labelled import dataset_cubes

        return of_cubes(dataset_cubes(data, name), name, reading, is_vector, stacks=True)
    if is_instance(data, "zarr", "Group") or is_instance(data, "zarr", "Array"):
        from dkmeans.sources.zarr_nodes import zarr_source

        return zarr_source(data, name, reading, is_vector)
    if _is_table(data):
        from dkmeans.sources.tables.frames import open_frame

        return open_frame(data, reading)
    if hasattr(data, "tocsr"):
        from dkmeans.sources.sparse import open_sparse

        return open_sparse(data, name, reading)
    return of_cube(_cube(data, name, reading), reading, is_vector)


def _is_table(data: Any) -> bool:
    if is_instance(data, "pandas", "DataFrame"):  # With no names, it is only a matrix.
        return list(data.columns) != list(range(data.shape[1])) or any(
            kind.kind not in "biuf" or hasattr(kind, "na_value") for kind in data.dtypes
        )
    is_frame = hasattr(data, "to_dask_array") or hasattr(data, "__arrow_c_stream__")
    has_columns = hasattr(data, "columns") and getattr(data, "ndim", 2) == 2
    return is_frame and (has_columns or hasattr(data, "read_next_batch"))


def _cube(data: Any, name: str, reading: Reading) -> Cube:
    if is_instance(data, "xarray", "DataArray"):
        from dkmeans.sources.labelled import xarray_cube

        return xarray_cube(data, name)
    if is_instance(data, "h5py", "Dataset"):
        from dkmeans.sources.labelled import hdf5_cube

        return hdf5_cube(data, name)
    if hasattr(data, "to_dask_array"):
        data = data.astype(float).to_dask_array()
    if is_instance(data, "dask.array", "Array"):
        return Cube(data, name)
    return Cube(
        numbers_in(data, name, reading.missing == "skip" or reading.nodata is not None), name
    )


def _files(files: Sequence[File], reading: Reading, is_vector: bool) -> Source | Lazy:
    first = files[0]
    for file in files:
        if file.kind != first.kind and {file.kind, first.kind} & {*_TABLE_KINDS}:
            raise InputError(f"{first.path} and {file.path} are of different formats.")
    if first.kind in _TABLE_KINDS:
        from dkmeans.sources.tables import parquet, text

        opener: Callable[..., Source] = (
            text.open_text if first.kind == "text" else parquet.open_parquet
        )
        return replace(opener(files, reading), paths=paths_of(files))
    if all(file.kind == "image" for file in files) and len(files) > 1:
        from dkmeans.sources.images import as_bands

        if bands := as_bands([file.path for file in files]):
            image = of_cubes(
                bands, str(first.root), reading._replace(feature_dim=None), is_vector, True
            )
            assert isinstance(image, Source)
            return replace(image, paths=paths_of(files))
    sources = [_array_file(file, reading, is_vector) for file in files]
    return concatenate(sources, [str(file.path) for file in files])


def paths_of(files: Sequence[File]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(file.named.absolute() for file in files))


def _array_file(file: File, reading: Reading, is_vector: bool) -> Source:
    name = str(file.path)
    if file.kind == "zarr":
        from dkmeans.sources.zarr_nodes import open_zarr, zarr_source

        return zarr_source(open_zarr(file.path), name, reading, is_vector)
    if file.kind == "npy":
        source = of_cube(Cube(open_npy(file.path), name), reading, is_vector)
    elif file.kind == "image":
        from dkmeans.sources.images import image_cube

        cube = image_cube(file.path, keeps_one_band=not is_vector)
        source = of_cube(cube, reading._replace(feature_dim=0), is_vector)
    else:
        from dkmeans.sources.labelled import hdf5_cubes, netcdf_cubes

        stacks = file.kind == "netcdf"
        cubes = netcdf_cubes(file) if stacks else hdf5_cubes(file)
        source = of_cubes(cubes, name, reading, is_vector, stacks)
    assert isinstance(source, Source)
    return replace(source, paths=paths_of([file]), in_memory=False)
