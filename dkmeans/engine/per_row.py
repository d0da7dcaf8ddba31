"""One result a row: an array for input that is in memory, and a lazy Dask array otherwise."""

import functools
import itertools
import math
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dkmeans.blocks import Block, Needs
from dkmeans.engine.plan import BLOCK_BYTES, cut_blocks, useful_threads
from dkmeans.engine.tasks import BlockSpec
from dkmeans.engine.threads import default_threads, map_on_threads
from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array
from dkmeans.sources import Lazy, Piece, Source, refuse_masked


class RowFunction(NamedTuple):
    """`fill(block, out)` writes a result of this shape and dtype for each row."""

    fill: Callable[[Block, Array], None]
    shape: tuple[int, ...]
    dtype: type[np.generic]
    work_per_row: float


def map_rows(data: Source | Lazy, function: RowFunction, threads: int | None) -> Any:
    if isinstance(data, Lazy):
        return _map_lazy(data, function)
    if data.in_memory:
        return _map_now(data, function, threads)
    import dask.array

    row_bytes = max(data.row_bytes, 8 * math.prod(function.shape))
    block_rows = 2 * BLOCK_BYTES // row_bytes + 1
    if data.grain <= 4 * block_rows:
        block_rows = max(block_rows // data.grain, 1) * data.grain
    else:  # Decode a chunk several times, rather than hold results or columns for all its rows.
        block_rows *= 4
    specs = cut_blocks(data, None, block_rows)
    name = f"dkmeans-{uuid.uuid4().hex}"  # Not a token of the path, whose data may change.
    zeros = (0,) * len(function.shape)
    graph = {
        (name, i, *zeros): (functools.partial(_apply, function, s),) for i, s in enumerate(specs)
    }
    chunks = (tuple(spec.n_rows for spec in specs), *((size,) for size in function.shape))
    return dask.array.Array(graph, name, chunks, function.dtype)


def _apply(function: RowFunction, spec: BlockSpec) -> Array:
    out = np.empty((spec.n_rows, *function.shape), function.dtype)
    if spec.n_rows:
        function.fill(spec.read(), out)
    return out


def _map_now(source: Source, function: RowFunction, threads: int | None) -> Array:
    out = np.empty((source.n_rows, *function.shape), function.dtype)
    tasks = useful_threads(source.n_rows, Needs(0, work_per_row=function.work_per_row))
    threads = 1 if tasks == 1 else min(tasks, threads or default_threads())
    block_rows = -(-source.n_rows // (threads * min(max(tasks // (10 * threads), 1), 4)))
    if not source.is_direct:
        block_rows = min(block_rows, BLOCK_BYTES // source.row_bytes + 1)

    def fill(spec: BlockSpec) -> InputError | None:
        try:
            function.fill(spec.read(), out[spec.first_row : spec.first_row + spec.n_rows])
        except InputError as error:  # Kept, so that the first bad row is the one named.
            return error
        return None

    for error in filter(None, map_on_threads(fill, cut_blocks(source, None, block_rows), threads)):
        raise error
    return out


def _apply_to_block(
    rows: Array,
    function: RowFunction,
    kind: np.dtype[Any],
    starts: list[float],
    block_id: tuple[int, ...],
) -> Array:
    start = starts[block_id[0]]
    refuse_masked(rows)
    try:
        return _apply(
            function,
            BlockSpec(0 if math.isnan(start) else int(start), Piece(rows, 0, len(rows)), [], kind),
        )
    except InputError as error:
        if math.isnan(start):
            raise InputError(
                f"In block {block_id[0]}, counting from its first row: {error}"
            ) from None
        raise


def _map_lazy(lazy: Lazy, function: RowFunction) -> Any:
    array = lazy.array.rechunk({1: -1}) if lazy.array.numblocks[1] > 1 else lazy.array
    return array.map_blocks(
        _apply_to_block,
        function=function,
        kind=lazy.template.dtype,
        starts=[0, *itertools.accumulate(array.chunks[0])],
        name=f"dkmeans-{uuid.uuid4().hex}",
        chunks=(array.chunks[0], *((size,) for size in function.shape)),
        drop_axis=None if function.shape else 1,
        meta=np.empty((0,) * (1 + len(function.shape)), function.dtype),
    )
