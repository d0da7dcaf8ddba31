"""One result a row: an array for input that is in memory, and a lazy Dask array otherwise."""

import functools
import itertools
import math
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dkmeans.blocks import Block, Needs
from dkmeans.engine.plan import BLOCK_BYTES, by_part, cut_blocks, useful_threads
from dkmeans.engine.tasks import BlockSpec
from dkmeans.engine.threads import default_threads, map_on_threads
from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array
from dkmeans.sources import Lazy, Piece, Source, known_of
from dkmeans.sources.arrays import refuse_masked
from dkmeans.sources.screen import Screen
from dkmeans.sources.source import is_wide


class RowFunction(NamedTuple):
    """`fill(block, out)` writes a result of this shape and dtype for each row."""

    fill: Callable[[Block, Array], None]
    shape: tuple[int, ...]
    dtype: type[np.generic]
    work_per_row: float
    screen: Screen | None = None
    takes_sparse: bool = True

    def write(self, block: Block, out: Array) -> None:
        """A row that the screen leaves out gets -1, or NaN."""
        passed, kept = self.screen.apply(block) if self.screen else (block, out)
        if len(passed.rows) == len(block.rows):
            self.fill(passed, out)
            return
        out[:] = -1 if out.dtype.kind == "i" else np.nan
        if len(passed.rows):
            some = np.empty((len(passed.rows), *self.shape), self.dtype)
            self.fill(passed, some)
            out[kept] = some


def map_rows(data: Source | Lazy, function: RowFunction, threads: int | None) -> Any:
    """A result for each row of the input, even those that are left out."""
    function = function._replace(screen=known_of(data).screen)
    if isinstance(data, Lazy):
        return _map_lazy(data, function)
    data = data.kept_sparse() if function.takes_sparse else data
    if data.in_memory:
        return _map_now(data, function, threads)
    import dask.array

    row_bytes = max(data.row_bytes, 8 * math.prod(function.shape))
    block_rows = 2 * BLOCK_BYTES // row_bytes + 1
    if data.grain <= 4 * block_rows:
        block_rows = max(block_rows // data.grain, 1) * data.grain
    else:  # Decode a chunk several times, rather than hold results or columns for all its rows.
        block_rows *= 4
    runs = by_part(cut_blocks(replace(data, screen=None), None, block_rows), data.is_sequential)
    name = f"dkmeans-{uuid.uuid4().hex}"  # Not a token of the path, whose data may change.
    zeros = (0,) * len(function.shape)
    graph = {
        (name, i, *zeros): (functools.partial(_apply, function, *run),)
        for i, run in enumerate(runs)
    }
    lengths = tuple(sum(spec.n_rows for spec in run) for run in runs)
    return dask.array.Array(
        graph, name, (lengths, *((size,) for size in function.shape)), function.dtype
    )


def _apply(function: RowFunction, *specs: BlockSpec) -> Array:
    out = np.empty((sum(spec.n_rows for spec in specs), *function.shape), function.dtype)
    for spec in specs if len(out) else ():
        function.write(spec.read(), out[spec.first_row - specs[0].first_row :][: spec.n_rows])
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
            function.write(spec.read(), out[spec.first_row : spec.first_row + spec.n_rows])
        except InputError as error:  # Kept, so that the first bad row is the one named.
            return error
        return None

    specs = cut_blocks(replace(source, screen=None) if source.screen else source, None, block_rows)
    for error in filter(None, map_on_threads(fill, specs, threads)):
        raise error
    return out


def _apply_to_block(
    rows: Array,
    function: RowFunction,
    kind: np.dtype[Any],
    starts: list[float],
    block_id: tuple[int, ...],
) -> Array:
    start, (n_rows, n_columns) = starts[block_id[0]], rows.shape
    refuse_masked(rows)
    nonzeros = getattr(rows, "nnz", None) if hasattr(rows, "tocsr") else None
    n_blocks, first_row = len(starts) - 1, 0 if math.isnan(start) else int(start)
    keeps = function.takes_sparse and is_wide(
        n_rows * n_blocks, n_columns, nonzeros and nonzeros * n_blocks
    )
    step = max(n_rows, 1) if keeps or nonzeros is None else BLOCK_BYTES // 8 // n_columns + 1
    specs = [
        BlockSpec(
            first_row + at, Piece(rows, at, min(at + step, n_rows)), [], kind, keeps_sparse=keeps
        )
        for at in range(0, n_rows, step)
    ]
    try:
        return _apply(function, *specs)
    except InputError as error:
        if math.isnan(start):
            raise InputError(
                f"In block {block_id[0]}, counting from its first row: {error}"
            ) from None
        raise


def _map_lazy(lazy: Lazy, function: RowFunction) -> Any:
    array = lazy.whole_rows()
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
