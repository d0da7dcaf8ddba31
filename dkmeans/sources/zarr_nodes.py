"""Open a zarr array or group, with its axes, coordinates and nodata value as xarray writes them."""

import base64
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from dkmeans.errors import InputError, is_store_error
from dkmeans.sources.arrays import of_cube, of_cubes
from dkmeans.sources.grid import Coordinate
from dkmeans.sources.places import zarr_store
from dkmeans.sources.rasters import Cube, RasterPart, declared_nodata
from dkmeans.sources.reading import Reading
from dkmeans.sources.source import Source
from dkmeans.sources.zarr_absent import check_chunks
from dkmeans.sources.zarr_arrays import ZarrPart, folder_of, name_of

_NOT_ZARR = (ValueError, OSError, TypeError, KeyError)


def open_zarr(path: Path) -> Any:
    try:
        return zarr.open(zarr_store(path, read_only=True), mode="r")
    except _NOT_ZARR as error:
        if is_store_error(error):
            raise
        raise InputError(f"{path} is not a zarr array ({error}).") from error


def _dims(array: Any) -> tuple[str, ...] | None:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return tuple(names) if names and all(names) else None


def _nodata(array: Any) -> tuple[float, ...]:
    attributes = dict(array.attrs)
    if array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in attributes:
        attributes.setdefault("_FillValue", array.fill_value)
    elif re.fullmatch(r"[\w+/]{11}=", str(attributes.get("_FillValue"))):  # A float, by xarray.
        attributes["_FillValue"] = np.frombuffer(base64.b64decode(attributes["_FillValue"]), "<f8")
    return declared_nodata(attributes)


def _coordinates(array: Any) -> tuple[tuple[str, Coordinate], ...]:
    """The arrays beside this one that are named after its axes, or by its attributes."""
    folder, dims, found = folder_of(array), _dims(array) or (), []
    listed = " ".join(str(array.attrs.get(key, "")) for key in ("coordinates", "grid_mapping"))
    for name in dict.fromkeys((*dims, *listed.split())) if folder and dims else ():
        if folder and re.fullmatch(r"\w[\w .-]*", name) and (folder.parent / name).exists():
            other = open_zarr(folder.parent / name)
            own = (_dims(other) or ()) if isinstance(other, zarr.Array) else ("", "")
            shape = tuple(array.shape[dims.index(dim)] for dim in own if dim in dims)
            if len(own) <= 1 and other.shape == shape:
                attributes = {k: v for k, v in other.attrs.items() if not k.startswith("_")}
                found.append((name, Coordinate(own, np.asarray(other[...]), attributes)))
    return tuple(found)


def _cube(array: Any, name: str) -> Cube:
    dims = _dims(array)
    return Cube(ZarrPart(array), name, dims, array.chunks, _nodata(array), _coordinates(array))


def _members(group: Any, name: str) -> dict[str, Cube]:
    if "dkmeans" in group.attrs:
        raise InputError(f"{name} is a dkmeans run, not data. Name an array in it to use that.")
    with warnings.catch_warnings(action="ignore"):  # About files that are not zarr's.
        members = dict(group.members(max_depth=None))
    runs = tuple(f"{key}/" for key, member in members.items() if "dkmeans" in member.attrs)
    return {
        key: _cube(array, name_of(array))
        for key, array in sorted(members.items())
        if isinstance(array, zarr.Array) and array.ndim and not key.startswith(runs)
    }


def zarr_source(node: Any, name: str, reading: Reading, is_vector: bool) -> Source:
    if isinstance(node, zarr.Array):
        source = of_cube(_cube(node, name), reading, is_vector)
    else:
        source = of_cubes(_members(node, name), name, reading, is_vector, stacks=False)
    assert isinstance(source, Source)
    (part,) = source.parts
    parts = [cube.array for cube in part.cubes] if isinstance(part, RasterPart) else [part]
    for used in parts if reading.absent_chunks == "error" else ():
        check_chunks(used.array, source.screen.nodata if source.screen else ())
    paths = tuple(filter(None, (folder_of(used.array) for used in parts)))
    return replace(source, paths=paths, local=type(node.store).__name__ == "MemoryStore")
