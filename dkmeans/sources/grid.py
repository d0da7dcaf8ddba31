"""The axes along which rows lie: one for a table, and an image's own for its pixels."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dkmeans.kernels.arrays import Array

Box = tuple[slice, ...]


class Coordinate(NamedTuple):
    dims: tuple[str, ...]
    values: Array
    attributes: dict[str, Any]


class Grid(NamedTuple):
    """Rows are numbered in C order."""

    shape: tuple[int, ...]
    dims: tuple[str, ...] = ("row",)
    coordinates: tuple[tuple[str, Coordinate], ...] = ()
    original: Any = None  # The xarray coordinates that it came with, if it did.


def boxes(shape: Sequence[int], start: int, stop: int) -> Iterator[Box]:
    """A run of rows as a few rectangles, in order."""
    inner = math.prod(shape[1:])
    while start < stop:
        index, offset = divmod(start, inner)
        if whole := (offset == 0) * ((stop - start) // inner):
            yield slice(index, index + whole), *(slice(0, size) for size in shape[1:])
            start += whole * inner
        else:
            end = min(stop - index * inner, inner)
            yield from ((slice(index, index + 1), *rest) for rest in boxes(shape[1:], offset, end))
            start = index * inner + end


def sides(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def run_shape(shape: Sequence[int], n_rows: int) -> tuple[int, ...]:
    """The shape of chunks that each hold consecutive rows, and at most `n_rows`."""
    return tuple(
        min(max(n_rows // math.prod(shape[axis + 1 :]), 1), size) for axis, size in enumerate(shape)
    )


def run_at(shape: Sequence[int], chunks: Sequence[int], row: int) -> tuple[int, int]:
    """The rows of the chunk that holds this one, where chunks are as `run_shape` gives them."""
    axis = max((i for i, size in enumerate(shape) if chunks[i] < size), default=0)
    period, length = math.prod(shape[axis:]), math.prod(chunks)
    start = row - row % period % length
    return start, min(start + length, row - row % period + period)


def cuts(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]
