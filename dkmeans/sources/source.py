"""A source is a sequence of parts, each of which gives rows by slice."""

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dkmeans.errors import InputError, InputTypeError
from dkmeans.kernels.arrays import Array
from dkmeans.kernels.rows import DTYPES

MAX_COLUMNS = 2**20


class Piece(NamedTuple):
    """Some rows of a part. On a cluster, the part may be the future of an array."""

    part: Any
    start: int
    stop: int


def read_pieces(pieces: Sequence[Piece], dtype: np.dtype[Any]) -> Array:
    """Read pieces into one C-ordered matrix; a part that is already one is not copied."""
    # Copied if there are several, so that no more than one file is mapped at a time.
    arrays = [
        np.array(part[start:stop], copy=len(pieces) > 1 or None) for part, start, stop in pieces
    ]
    joined = np.ascontiguousarray(arrays[0] if len(arrays) == 1 else np.concatenate(arrays), dtype)
    return joined.reshape(len(joined), -1)


@dataclass(frozen=True)
class Source:
    """Rows of known number, that can be read in any order."""

    parts: tuple[Any, ...]
    edges: tuple[int, ...]  # The first row of each part, then the row count.
    n_columns: int
    dtype: np.dtype[Any]  # What reads give: one of the kernels' dtypes.
    in_memory: bool = False  # The caller gave it as an array, so results are arrays too.
    local: bool = False  # Only this process can read it.
    grain: int = 1  # Reading a multiple of this many rows decodes nothing twice.
    tile_bytes: int = 0  # What must be decoded to read even one value.
    paths: tuple[Path, ...] = ()
    feature_names: tuple[str, ...] | None = None
    lengths: tuple[int, ...] = ()  # Of the parts that it was made from, empty ones too.

    @property
    def n_rows(self) -> int:
        return self.edges[-1]

    @property
    def row_bytes(self) -> int:
        return self.n_columns * self.dtype.itemsize

    @cached_property
    def is_direct(self) -> bool:
        """Whether reads cost nothing: kernels can use the parts where they lie."""
        return all(
            isinstance(part, np.ndarray) and part.flags.c_contiguous and part.dtype == self.dtype
            for part in self.parts
        )

    def pieces(self, start: int, stop: int) -> list[Piece]:
        edges = self.edges
        return [
            Piece(self.parts[i], max(start - edges[i], 0), min(stop, edges[i + 1]) - edges[i])
            for i in range(bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop))
        ]

    def with_parts(self, parts: Sequence[Any], lengths: Sequence[int]) -> "Source":
        """The same rows, held in other parts that are cheap to read. Empty parts are dropped."""
        kept = tuple(part for part, length in zip(parts, lengths, strict=True) if length)
        edges = (0, *itertools.accumulate(length for length in lengths if length))
        return replace(self, parts=kept, edges=edges, lengths=tuple(lengths), grain=1, tile_bytes=0)


class Lazy(NamedTuple):
    """A two-dimensional Dask array, whose rows have no numbers until it is evaluated."""

    array: Any
    template: Source  # All that is known beforehand; it has no parts.

    def with_lengths(self, lengths: tuple[int, ...]) -> "Lazy":
        """The same array, with the lengths that its blocks turned out to have."""
        array = self.array
        chunks = (lengths, array.chunks[1])
        return Lazy(type(array)(array.dask, array.name, chunks, meta=array._meta), self.template)


def kernel_dtype(dtype: np.dtype[Any], name: str) -> np.dtype[Any]:
    """The dtype in which the kernels get such values."""
    if dtype in DTYPES:
        return dtype
    if dtype.kind == "c":
        raise InputTypeError(f"Complex data not supported: {name} has dtype {dtype}.")
    if dtype.kind not in "biuf":
        raise InputTypeError(f"Only numbers can be clustered, but {name} has dtype {dtype}.")
    return np.dtype("u1" if dtype.kind == "b" else f"{dtype.kind}{min(dtype.itemsize, 8)}")


def check_shape(shape: tuple[Any, ...], name: str) -> None:
    """Refuse anything but rows by columns. An unknown row count passes."""
    if len(shape) != 2:
        raise InputError(
            f"Expected a 2D array of rows and columns, but {name} has shape {shape}. Reshape your "
            "data: reshape(-1, 1) makes one column, and reshape(1, -1) one row."
        )
    if shape[0] == 0:
        raise InputError(f"There are no rows in {name} (shape={shape}).")
    if shape[1] == 0:
        raise InputError(
            f"Found 0 feature(s) (shape={shape}) while a minimum of 1 is required, in {name}."
        )
    if shape[1] > MAX_COLUMNS:
        raise InputError(f"There are {shape[1]:,} columns in {name}; the limit is {MAX_COLUMNS:,}.")


def refuse_masked(block: Any) -> None:
    if np.ma.is_masked(block):
        place = tuple(np.argwhere(np.ma.getmaskarray(block))[0].tolist())
        raise InputError(f"A value is masked, at (row, column) {place} of its array or Dask block.")


def one_part(
    part: Any, shape: tuple[int, ...], dtype: np.dtype[Any], name: str, **traits: Any
) -> Source:
    kind = kernel_dtype(dtype, name)
    check_shape(shape, name)
    return Source((part,), (0, shape[0]), shape[1], kind, **traits)


def of_array(part: Any, shape: tuple[int, ...]) -> Source:
    """A source over rows that are already checked, in a dtype of the kernels'."""
    return Source((part,), (0, shape[0]), shape[1], part.dtype, local=True)


def concatenate(sources: Sequence[Source]) -> Source:
    """Stack the sources that were opened from files."""
    first = sources[0]
    for other in sources:
        if other.n_columns != first.n_columns:
            raise InputError(
                f"{other.paths[0]} has {other.n_columns} columns, but {first.paths[0]} has"
                f" {first.n_columns}."
            )
    return replace(
        first.with_parts([s.parts[0] for s in sources], [s.n_rows for s in sources]),
        dtype=np.result_type(*{source.dtype for source in sources}),
        grain=max(source.grain for source in sources),
        tile_bytes=max(source.tile_bytes for source in sources),
        paths=tuple(path for source in sources for path in source.paths),
    )
