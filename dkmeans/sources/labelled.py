"""xarray's arrays and datasets, and NetCDF and HDF5 files, as cubes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array
from dkmeans.sources.files import File, reader_for
from dkmeans.sources.grid import Box, Coordinate
from dkmeans.sources.rasters import Cube, declared_nodata


@dataclass(frozen=True)
class _Unloaded:
    """A variable that xarray reads from its file as it is asked."""

    variable: Any
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, box: Box) -> Array:
        try:
            return np.asarray(self.variable[box].values)
        except (OSError, RuntimeError) as error:
            raise InputError(f"{self.name} cannot be read; it may be corrupt ({error}).") from error


def xarray_cube(array: Any, name: str) -> Cube:
    from xarray.conventions import encode_cf_variable

    variable = array.variable
    coordinates = []
    for key, found in array.coords.items():
        is_plain = isinstance(found.dtype, np.dtype) and (
            found.dtype != object or all(isinstance(value, str) for value in found.values.flat)
        )
        if found.ndim <= 1 and is_plain:
            stored = encode_cf_variable(found.variable.to_base_variable())
            values = np.asarray(stored.values)
            values = values.astype(str) if values.dtype == object else values
            coordinates.append((str(key), Coordinate(found.dims, values, dict(stored.attrs))))
    # Where xarray has decoded the nodata value, it is NaN.
    nodata = declared_nodata(array.attrs) + (np.nan,) * bool(declared_nodata(array.encoding))
    data, chunks = None, None
    if variable.chunks is None and not variable._in_memory:
        data = _Unloaded(variable, name, variable.shape, variable.dtype)
        preferred = array.encoding.get("preferred_chunks", {})
        chunks = tuple(preferred.get(dim, 1) for dim in array.dims)
    dims = tuple(map(str, array.dims))
    return Cube(data or variable.data, name, dims, chunks, nodata, tuple(coordinates), array.coords)


def dataset_cubes(dataset: Any, name: str) -> dict[str, Cube]:
    """The numeric variables that have the most axes, each with them in the first one's order."""
    numeric = {str(key): v for key, v in dataset.data_vars.items() if v.dtype.kind in "biuf"}
    dims = max((variable.dims for variable in numeric.values()), key=len, default=())
    scalars = [key for key, variable in dataset.data_vars.items() if variable.ndim == 0]
    dataset = dataset.set_coords(scalars)  # Such as the map's projection.
    return {
        key: xarray_cube(dataset[key].transpose(*dims), f"{name}/{key}")
        for key, variable in numeric.items()
        if dims and set(variable.dims) == set(dims)
    }


def netcdf_cubes(file: File) -> dict[str, Cube]:
    fills = reader_for(file.path, "netCDF4", "netcdf").default_fillvals
    xarray = reader_for(file.path, "xarray", "netcdf")
    try:
        dataset = xarray.open_dataset(file.path.absolute(), engine="netcdf4", cache=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{file.path} is not a whole NetCDF file ({error}).") from error
    for variable in dataset.data_vars.values():
        if variable.dtype.kind == "f" and "_FillValue" not in variable.encoding:
            variable.attrs.setdefault("nodata", fills[variable.dtype.str[1:]])  # Never written.
    if file.inner and file.inner not in dataset.variables:
        raise InputError(f"{file.path} lacks {file.inner!r}; it has {list(dataset.data_vars)}.")
    if file.inner:
        cubes = {file.inner: xarray_cube(dataset[file.inner], f"{file.path}/{file.inner}")}
    else:
        cubes = dataset_cubes(dataset, str(file.path))
    return {key: cube._replace(original=None) for key, cube in cubes.items()}


@dataclass(frozen=True)
class _InHdf5:
    """Each read opens the file, so that it can be made in any process."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, box: Box) -> Array:
        import h5py

        try:
            with h5py.File(self.path, "r") as file:
                return np.asarray(file[self.name][box])
        except OSError as error:
            raise InputError(f"{self.path} cannot be read; it may be corrupt ({error}).") from error


def hdf5_cube(dataset: Any, name: str, reader: Any = None) -> Cube:
    labels = tuple(dim.label for dim in dataset.dims)
    chunks = dataset.chunks or (1,) * dataset.ndim
    dims = labels if all(labels) else None
    return Cube(reader or dataset, name, dims, chunks, declared_nodata(dataset.attrs))


def hdf5_cubes(file: File) -> dict[str, Cube]:
    h5py, cubes = reader_for(file.path, "h5py", "hdf5"), {}

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and file.inner in ("", name) and node.ndim:
            reader = _InHdf5(file.path.absolute(), name, node.shape, node.dtype)
            cubes[name] = hdf5_cube(node, f"{file.path}/{name}", reader)

    try:
        with h5py.File(file.path, "r") as opened:
            opened.visititems(visit)
    except OSError as error:
        raise InputError(f"{file.path} is not a whole HDF5 file ({error}).") from error
    if not cubes:
        raise InputError(f"{file.path} has no array {file.inner}".strip() + ".")
    return cubes
