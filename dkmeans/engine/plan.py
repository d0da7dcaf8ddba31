"""Cut a source into blocks and tasks, and decide what stays in memory."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from dkmeans.blocks import Needs
from dkmeans.engine.memory import Room
from dkmeans.engine.tasks import BlockSpec, Keep, Pace, Span
from dkmeans.sources import Source

BLOCK_BYTES = 2**24
_SMALLEST_BLOCK_BYTES = 2**18
_SPAN_BYTES = 2**28  # Short enough to rebalance and retry.
_WORKING_BYTES = 2**23  # A thread's scratch.
_PARTIALS_IN_FLIGHT = 4
_KEPT_SHARE = 0.85  # The rest of the spare memory is left to the allocator.
_THREAD_NANOSECONDS = 1e5  # The least work that is worth waking a thread for.


class WorkersReplaced(Exception):
    """None of a plan's workers is left, but others have come."""


class Worker(NamedTuple):
    """A process that runs tasks."""

    threads: int
    room: Room


class Plan(NamedTuple):
    spans: list[Span]
    pace: Pace
    is_resident: bool  # After one pass, no other reads the source.
    has_memos: bool


class Sizing(NamedTuple):
    block_rows: int
    pace: Pace
    in_flight: float  # Bytes in each worker.


def _in_flight(source: Source, needs: Needs, block_rows: int, pace: Pace) -> float:
    rows = min(block_rows, source.n_rows)
    block = 0 if source.is_direct else rows * source.row_bytes
    # A read holds the stored bytes and the decoded chunks beside its result.
    decoding = 2 * max(min(block, BLOCK_BYTES), source.tile_bytes) if source.tile_bytes else block
    if source.screen is not None:  # The rows as stored, beside those that pass, and their sizes.
        decoding += rows * (source.n_columns * source.dtype.itemsize + 28)
    thread = (
        block * (1 + pace.reads_ahead)
        + decoding
        + block * needs.block_copies
        + _WORKING_BYTES
        + _PARTIALS_IN_FLIGHT * needs.partial
    )
    return needs.shared + pace.threads * thread


def size_blocks(source: Source, needs: Needs, worker: Worker) -> Sizing:
    """The largest blocks and pace that the room allows, giving up the least useful first."""
    # Narrow rows have labels and weights that are larger than they are.
    row_bytes = max(source.row_bytes, 16)
    sizes = [
        max(size // row_bytes // source.grain, 1) * source.grain
        for size in (BLOCK_BYTES, BLOCK_BYTES // 4, BLOCK_BYTES // 16, _SMALLEST_BLOCK_BYTES)
    ]
    threads, free = worker.threads, worker.room.free
    reads_ahead = bool(source.tile_bytes)
    choices = itertools.chain(
        ((rows, Pace(threads, reads_ahead), free / 2) for rows in sizes[:2]),
        ((rows, Pace(fewer, False), free) for fewer in range(threads, 0, -1) for rows in sizes[1:]),
        # Tall column chunks: decode each of them several times rather than refuse.
        ((max(source.grain >> shift, 1), Pace(1, False), free) for shift in range(1, 13)),
    )
    for rows, pace, allowed in choices:
        size = _in_flight(source, needs, rows, pace)
        if size <= allowed:
            return Sizing(rows, pace, size)
    chunks = f"chunks of {source.tile_bytes / 1e6:,.3g} MB, " if source.tile_bytes else ""
    raise worker.room.refusal(size, f"for the program, {chunks}and the centres with their sums")


def least_bytes(source: Source, needs: Needs) -> float:
    """What one thread needs to read whole chunks, and keep nothing."""
    rows = max(_SMALLEST_BLOCK_BYTES // max(source.row_bytes, 16) // source.grain, 1) * source.grain
    return _in_flight(source, needs, rows, Pace(1, False))


def cut_blocks(source: Source, weights: Source | None, block_rows: int) -> list[BlockSpec]:
    """Blocks of at most `block_rows`; or where rows are left out, the source's own windows."""
    windows = source.windows or [
        (start, stop, stop - start)
        for first, end in itertools.pairwise(source.edges)
        for start in range(first, end, block_rows)
        for stop in [min(start + block_rows, end)]
    ]
    firsts = itertools.accumulate((kept for *_, kept in windows), initial=0)
    return [
        BlockSpec(
            first,
            source.pieces(start, stop)[0],
            weights.pieces(start, stop) if weights else [],
            source.dtype,
            source.screen,
            stop - start - kept,
            source.keeps_sparse,
        )
        for first, (start, stop, kept) in zip(firsts, windows, strict=False)
    ]


def by_part(blocks: Sequence[BlockSpec], is_sequential: bool) -> list[list[BlockSpec]]:
    """The runs of blocks that one task must read in order."""
    runs = itertools.groupby(blocks, lambda block: id(block.piece.part if is_sequential else block))
    return [list(run) for _, run in runs]


def useful_threads(n_rows: int, needs: Needs) -> int:
    return max(int(n_rows * needs.work_per_row / _THREAD_NANOSECONDS), 1)


def _tasks_per_thread(n_rows: int, threads: int, needs: Needs, task_nanoseconds: float) -> int:
    """More tasks even out the load, but each has a cost, and a partial result to add."""
    cost = task_nanoseconds + needs.partial
    return min(max(int(n_rows * needs.work_per_row / threads / (30 * cost)), 1), 4)


def _split(blocks: Sequence[BlockSpec], count: int, is_sequential: bool) -> list[list[BlockSpec]]:
    """At most `count` runs of blocks, of about equal rows."""
    total = sum(block.n_rows for block in blocks)
    runs: list[list[BlockSpec]] = [[] for _ in range(count)]
    before = 0
    for unit in by_part(blocks, is_sequential):
        n_rows = sum(block.n_rows for block in unit)
        runs[(before + n_rows // 2) * count // total] += unit
        before += n_rows
    return [run for run in runs if run]


def make_plan(
    source: Source,
    weights: Source | None,
    needs: Needs,
    workers: Sequence[Worker],
    task_nanoseconds: float,
    homes: dict[int, int] | None = None,
) -> Plan:
    """Plan a job's passes. `homes` says which worker holds each part, by the part's id."""
    block_rows, pace, in_flight = min(size_blocks(source, needs, worker) for worker in workers)
    threads = pace.threads * len(workers)
    n_tasks = threads * _tasks_per_thread(source.n_rows, threads, needs, task_nanoseconds)
    is_held = source.is_direct or homes is not None
    is_free = (
        is_held
        and source.screen is None
        and (weights is None or (weights.is_direct and weights.dtype == float))
    )
    if is_free:
        block_rows = max(block_rows, _SPAN_BYTES // 4 // max(source.row_bytes, 16))
    # Equal blocks, and enough of them to go round.
    grains = -(-source.n_rows // source.grain)
    n_blocks = n_tasks * -(-source.n_rows // (n_tasks * block_rows))
    block_rows = min(block_rows, -(-grains // n_blocks) * source.grain)
    blocks = cut_blocks(source, weights, block_rows)

    if homes is None:
        shares = list(enumerate(_split(blocks, len(workers), source.is_sequential)))
    else:
        shares = [
            (i, [b for b in blocks if homes[id(b.piece.part)] == i]) for i in range(len(workers))
        ]
    if source.is_wide and not source.keeps_sparse:  # Widened blocks are never kept.
        needs = needs._replace(keeps_rows=False, memo_per_row=0)
    row_bytes = 0 if is_held else source.row_bytes + 8 * bool(weights)
    spans = []
    for index, share in shares:
        kept = _KEPT_SHARE * max(workers[index].room.free - max(in_flight, needs.between_passes), 0)
        size = sum(block.n_rows for block in share) * (row_bytes + needs.memo_per_row)
        count = n_tasks // len(workers)
        if size > kept:  # Spans that are short against the room, so that they fill it.
            count = max(
                4 * pace.threads, math.ceil(size / min(_SPAN_BYTES, max(kept / 4, 4 * BLOCK_BYTES)))
            )
        if share:
            spans += _keep(
                _split(share, count, source.is_sequential), index, kept, row_bytes, needs
            )
    if is_free and homes is None:
        for span in spans:
            span.keep.pins_rows = True  # They are views.
    is_resident = is_held or all(span.keep.pins_rows for span in spans)
    if not is_held:  # Freed memory is only a danger once it leaves no room for blocks in flight.
        rooms = [worker.room for worker in workers]
        pace = pace._replace(trim_above=min(r.held + r.spent + r.free for r in rooms) - in_flight)
    return Plan(
        spans,
        pace,
        is_resident,
        all(span.keep.has_memo for span in spans),
    )


def _keep(
    runs: list[list[BlockSpec]], worker: int, room: float, row_bytes: int, needs: Needs
) -> list[Span]:
    """Pin a fixed share, since a cyclic scan defeats any cache that evicts. Rows come first."""
    keeps = [Keep(False, False, 0) for _ in runs]
    lengths = [sum(block.n_rows for block in run) for run in runs]
    for keep, n_rows in zip(keeps, lengths, strict=True):
        if needs.keeps_rows and 0 < n_rows * row_bytes <= room:
            keep.pins_rows, keep.size = True, n_rows * row_bytes
            room -= keep.size
    for keep, n_rows, run in zip(keeps, lengths, runs, strict=True):
        size = n_rows * needs.memo_per_row + needs.partial + len(run) * needs.scratch
        if needs.memo_per_row and size <= room:
            keep.has_memo, keep.size = True, keep.size + size
            room -= size
    return [Span(run, keep, worker) for run, keep in zip(runs, keeps, strict=True)]
