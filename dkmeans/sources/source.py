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
from dkmeans.kernels.sparse_rows import SparseRows
from dkmeans.sources.grid import Grid
from dkmeans.sources.screen import Screen

MAX_COLUMNS = 2**20


class Piece(NamedTuple):
    """Some rows of a part. On a cluster, the part may be the future of an array."""

    part: Any
    start: int
    stop: int


def read_pieces(pieces: Sequence[Piece], dtype: np.dtype[Any], keeps_sparse: bool = False) -> Any:
    """Read pieces into one C-ordered matrix; a part that is already one is not copied."""
    arrays = []
    for part, start, stop in pieces:
        rows = part.tocsr()[start:stop] if hasattr(part, "tocsr") else part[start:stop]
        rows = SparseRows.of(rows) if hasattr(rows, "tocsr") else rows
        if keeps_sparse:
            return rows  # A block's rows are always one piece.
        # Copied if there are several, so that no more than one file is mapped at a time.
        arrays.append(np.array(rows, copy=len(pieces) > 1 or None))
    joined = np.ascontiguousarray(arrays[0] if len(arrays) == 1 else np.concatenate(arrays), dtype)
    return joined.reshape(len(joined), -1)


def is_wide(n_rows: int, n_columns: int, nonzeros: int | None) -> bool:
    """Whether sparse rows are too many and too empty to be widened, even a block at a time."""
    size = n_rows * n_columns
    return nonzeros is not None and n_columns > 64 and size > max(2**24, 8 * nonzeros)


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
    origins: tuple[tuple[int, str], ...] = ()  # Each file's first row, and its name.
    is_sequential: bool = False  # A part's rows are cheap to read only in order.
    grid: Grid | None = None  # Of an image, or of rows that have coordinates.
    table: Any = None  # Where the rows are a table's: its ids, and other columns.
    screen: Screen | None = None
    nonzeros: int | None = None  # If the parts are sparse.
    keeps_sparse: bool = False  # If not, each block is widened as it is read.
    # Once rows are left out: runs of the input's rows, each as (start, stop, rows that are kept).
    windows: tuple[tuple[int, int, int], ...] = ()
    left_out: int = 0  # A hash of the numbers of those rows.

    @cached_property
    def n_rows(self) -> int:
        return sum(kept for *_, kept in self.windows) or self.edges[-1]

    @property
    def block_dtype(self) -> np.dtype[Any]:
        """Of rows that have passed the screen."""
        return np.dtype(np.float64) if self.screen and self.screen.is_unit else self.dtype

    @property
    def row_bytes(self) -> int:
        if self.keeps_sparse:
            return 12 * (self.nonzeros or 0) // self.edges[-1] + 9
        return self.n_columns * self.block_dtype.itemsize

    @property
    def width(self) -> int:
        """The columns of dense rows that would cost as much: it sets the size of samples."""
        return self.row_bytes if self.keeps_sparse else self.n_columns

    @property
    def is_wide(self) -> bool:
        return is_wide(self.edges[-1], self.n_columns, self.nonzeros)

    def kept_sparse(self) -> Source:
        """For stages that have sparse kernels."""
        return replace(self, keeps_sparse=True) if self.is_wide else self

    @cached_property
    def is_direct(self) -> bool:
        """Whether reads cost nothing: kernels can use the parts where they lie."""
        return self.screen is None and all(
            isinstance(part, SparseRows)
            if self.keeps_sparse
            else isinstance(part, np.ndarray)
            and part.flags.c_contiguous
            and part.dtype == self.dtype
            for part in self.parts
        )

    def pieces(self, start: int, stop: int) -> list[Piece]:
        edges = self.edges
        return [
            Piece(self.parts[i], max(start - edges[i], 0), min(stop, edges[i + 1]) - edges[i])
            for i in range(bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop))
        ]

    def with_parts(self, parts: Sequence[Any], lengths: Sequence[int]) -> Source:
        """The same rows, held in other parts that are cheap to read. Empty parts are dropped."""
        kept = tuple(part for part, length in zip(parts, lengths, strict=True) if length)
        edges = (0, *itertools.accumulate(length for length in lengths if length))
        return replace(
            self, parts=kept, edges=edges, lengths=tuple(lengths),
            grain=1, tile_bytes=0, is_sequential=False,
        )  # fmt: skip

    def with_blocks(self, blocks: Sequence[Array]) -> Source:
        """The same rows, as the blocks that a pass over them gave."""
        held = self.with_parts(blocks, [len(block) for block in blocks])
        return replace(held, dtype=self.block_dtype, screen=None, windows=())

    def locate(self, row: int, column: int | None) -> str:
        """Where a value is, in the user's terms; empty if its numbers say it all."""
        words = []
        if self.origins:
            first, name = self.origins[bisect.bisect(self.origins, row, key=lambda o: o[0]) - 1]
            words.append(f"row {row - first} of {name}")
        if self.grid and len(self.grid.shape) > 1:
            places = zip(self.grid.dims, np.unravel_index(row, self.grid.shape), strict=True)
            words += [f"{dim}={place}" for dim, place in places]
        if self.feature_names and column is not None:
            words.append(f"column {self.feature_names[column]!r}")
        return ", ".join(words)


class Lazy(NamedTuple):
    """A two-dimensional Dask array, whose rows have no numbers until it is evaluated."""

    array: Any
    template: Source  # All that is known beforehand; it has no parts.

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.array._meta, "tocsr")

    def whole_rows(self) -> Any:
        """The array, in blocks that have every column."""
        return self.array.rechunk({1: -1}) if self.array.numblocks[1] > 1 else self.array

    def with_lengths(self, lengths: tuple[int, ...]) -> Lazy:
        """The same array, with the lengths that its blocks turned out to have."""
        array = self.array
        chunks = (lengths, array.chunks[1])
        return Lazy(type(array)(array.dask, array.name, chunks, meta=array._meta), self.template)


def known_of(given: Source | Lazy) -> Source:
    return given.template if isinstance(given, Lazy) else given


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


def of_array(part: Any, shape: tuple[int, ...]) -> Source:
    """A source over rows that are already checked, in a dtype of the kernels'."""
    source = Source((part,), (0, shape[0]), shape[1], part.dtype, local=True)
    if isinstance(part, SparseRows):
        return replace(source, nonzeros=len(part.values), keeps_sparse=True)
    return source


def concatenate(sources: Sequence[Source], names: Sequence[str]) -> Source:
    """Stack the sources that were opened from files."""
    first = sources[0]
    if len(sources) == 1:
        return replace(first, origins=((0, names[0]),))
    for name, other in zip(names, sources, strict=True):
        if other.n_columns != first.n_columns:
            raise InputError(
                f"{name} has {other.n_columns} columns, but {names[0]} has {first.n_columns}."
            )
        if other.feature_names != first.feature_names or repr(other.screen) != repr(first.screen):
            raise InputError(f"{name} differs from {names[0]} in its bands, or its nodata value.")
    stacked = first.with_parts([s.parts[0] for s in sources], [s.n_rows for s in sources])
    return replace(
        stacked,
        dtype=np.result_type(*{source.dtype for source in sources}),
        grain=max(source.grain for source in sources),
        tile_bytes=max(source.tile_bytes for source in sources),
        paths=tuple(dict.fromkeys(path for source in sources for path in source.paths)),
        origins=tuple(zip(stacked.edges, names, strict=False)),
        grid=None,  # The pixels of several images are only rows.
    )
