"""Recognise what the user passed, and open it."""

import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dkmeans.errors import InputError, InputTypeError
from dkmeans.sources.files import expand
from dkmeans.sources.npy import open_npy
from dkmeans.sources.source import (
    Lazy,
    Source,
    check_shape,
    concatenate,
    kernel_dtype,
    one_part,
    refuse_masked,
)


def _is(value: Any, module: str, name: str) -> bool:
    """isinstance, without importing a library that the caller has not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def open_source(
    data: Any, absent_chunks: str = "error", columns: Sequence[str] | None = None
) -> Source | Lazy:
    """Open a matrix. A table with named columns gives `columns`, if stated, in that order."""
    names = getattr(data, "columns", None)
    names = (
        tuple(names) if names is not None and all(isinstance(name, str) for name in names) else None
    )
    if names and columns is not None and names != tuple(columns):
        missing = [name for name in columns if name not in names]
        if missing:
            raise InputError(
                f"The model was fitted with the columns {missing}, which the input lacks."
            )
        data, names = data[list(columns)], tuple(columns)
    return _Opener("the input", absent_chunks, is_vector=False).open(data, names)


def open_weights(
    weights: Any, absent_chunks: str = "error", name: str = "sample_weight"
) -> Source | Lazy:
    """Open a vector of weights, as a source of one column."""
    return _Opener(name, absent_chunks, is_vector=True).open(weights, None)


class _Opener:
    def __init__(self, name: str, absent_chunks: str, is_vector: bool) -> None:
        self.name, self.absent_chunks, self.is_vector = name, absent_chunks, is_vector

    def open(self, data: Any, names: tuple[str, ...] | None) -> Source | Lazy:
        if isinstance(data, str | os.PathLike):
            data = [data]
        if (
            isinstance(data, list | tuple)
            and data
            and all(isinstance(x, str | os.PathLike) for x in data)
        ):
            return concatenate([self._file(path) for pattern in data for path in expand(pattern)])
        if _is(data, "xarray", "DataArray"):
            data = data.data
        if hasattr(data, "to_dask_array"):
            data = data.astype(np.float64).to_dask_array()
        if _is(data, "dask.array", "Array"):
            return self._lazy(data, names)
        if _is(data, "zarr", "Array"):
            return self._zarr(data, self.name)
        if _is(data, "zarr", "Group"):
            raise InputError(
                f"Got a zarr group, not an array. Pass one of: {sorted(data.array_keys())}."
            )
        array = self._numbers(data)
        shape = self._shape(array.shape, self.name)
        return one_part(
            array, shape, array.dtype, self.name, in_memory=True, local=True, feature_names=names
        )

    def _shape(self, shape: tuple[int, ...], name: str) -> tuple[int, ...]:
        if self.is_vector and len(shape) != 1:
            raise InputError(f"Expected one number a row, but the shape of {name} is {shape}.")
        return (*shape, 1) if self.is_vector else shape

    def _numbers(self, data: Any) -> Any:
        if hasattr(data, "tocsr"):
            raise InputTypeError("Sparse input is not supported; pass a dense array.")
        refuse_masked(data)
        try:
            array = np.asarray(data)
            return array.astype(np.float64) if array.dtype == object else array
        except (TypeError, ValueError) as error:
            raise InputTypeError(f"Could not read {self.name} as numbers: {error}") from error

    def _lazy(self, array: Any, names: tuple[str, ...] | None) -> Lazy:
        shape = self._shape(array.shape, self.name)
        check_shape(shape, self.name)
        if math.isnan(shape[1]):
            raise InputError(
                f"The columns of {self.name} are of unknown number; call compute_chunk_sizes()."
            )
        self._numbers(array._meta)  # Refuses sparse blocks.
        template = Source(
            (), (0,), shape[1], kernel_dtype(array.dtype, self.name), feature_names=names
        )
        return Lazy(array[:, None] if self.is_vector else array, template)

    def _file(self, path: Path) -> Source:
        if path.is_dir():
            from dkmeans.sources.zarr_arrays import open_zarr

            return self._zarr(open_zarr(path), str(path))
        file = open_npy(path)
        return one_part(
            file, self._shape(file.shape, str(path)), file.dtype, str(path), paths=(file.path,)
        )

    def _zarr(self, array: Any, name: str) -> Source:
        from dkmeans.sources.zarr_arrays import ZarrPart, check_chunks, traits

        shape = self._shape(array.shape, name)
        check_shape(shape, name)
        source = one_part(ZarrPart(array), shape, array.dtype, name, **traits(array))
        if self.absent_chunks == "error":
            check_chunks(array)
        return source
