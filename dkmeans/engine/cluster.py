"""Passes on the workers of a `distributed.Client`."""

import functools
import uuid
from collections import Counter
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef
from dask.tokenize import normalize_token
from distributed import Future, as_completed, futures_of

from dkmeans.blocks import Block, Stage
from dkmeans.engine.graph import Graph, Key, pass_graph
from dkmeans.engine.memory import Budget, Room
from dkmeans.engine.plan import Plan, Worker
from dkmeans.engine.staging import Stashed, of_bands
from dkmeans.engine.tasks import BlockSpec, Keep, Pace, Span, Wanted, combine_all, run_span
from dkmeans.engine.threads import gate
from dkmeans.engine.watch import (
    await_workers,
    check_versions,
    on_each_worker,
    require_version,
    watching,
)
from dkmeans.kernels.arrays import Array, Longs
from dkmeans.kernels.sparse_rows import SparseRows
from dkmeans.sources import Lazy, Piece, Source
from dkmeans.sources.arrays import refuse_masked
from dkmeans.version import __version__

_SPILL_SHARE = 0.7  # Of its limit, where a worker starts to spill; it pauses at 0.8.


class _Unhashed(Graph):
    """Dask would name a graph by hashing all it holds, and so read a lazy file whole."""


normalize_token.register(_Unhashed, lambda _: uuid.uuid4().hex)


def _measure_worker(limit: int | None) -> Room:
    return Budget(limit).room()


def find_workers(client: Any, budget: Budget) -> dict[str, Worker]:
    """Each worker's threads and room, by address. The budget holds for each of them."""
    await_workers(client)
    answers = on_each_worker(client, _measure_worker, budget.limit)
    rooms = {address: room for address, room in answers.items() if isinstance(room, Room)}
    infos = client.scheduler_info(n_workers=-1)["workers"]
    neighbours = Counter(info["host"] for info in infos.values())
    workers = {}
    for address in sorted(rooms.keys() & infos.keys()):
        room, info = rooms[address], infos[address]
        if budget.limit is None:  # The machine's free memory is for all of its workers.
            room = room._replace(limit=room.held + room.free / neighbours[info["host"]])
        if 0 < _SPILL_SHARE * (info["memory_limit"] or 0) < room.limit:
            owner = f"worker {address}, which spills at {_SPILL_SHARE:.0%} of its own limit,"
            room = Room(_SPILL_SHARE * info["memory_limit"], room.held, False, owner)
        workers[address] = Worker(info["nthreads"], room)
    if not workers:  # They have just died, or they cannot run us.
        check_versions(client)
        for answer in answers.values():
            if isinstance(answer, Exception):
                raise answer
    return workers or find_workers(client, budget)


def _measure_part(part: Any) -> Stashed:
    refuse_masked(part)
    return Stashed(
        None, part.shape[0], len(SparseRows.of(part).values) if hasattr(part, "tocsr") else None
    )


def persist(client: Any, lazy: Lazy) -> Source:
    """Evaluate a Dask array once. The workers hold its blocks, and spill them as they must."""
    array = client.persist(lazy.whole_rows())
    by_key = {future.key: future for future in futures_of(array)}
    parts = [by_key[key] for (key,) in array.__dask_keys__()]
    measures = client.map(_measure_part, parts)
    with watching(client, measures):
        sizes = client.gather(measures)
    return of_bands(
        lazy.template, [[s._replace(part=p)] for p, s in zip(parts, sizes, strict=True)]
    )


def homes_of(client: Any, source: Source, addresses: list[str]) -> dict[int, int] | None:
    """The worker that holds each part, by the part's id; None if the parts are not futures."""
    if not isinstance(source.parts[0], Future):
        return None
    holders = client.who_has(source.parts)
    places = {address: i for i, address in enumerate(addresses)}
    return {id(part): places.get(next(iter(holders[part.key]), ""), 0) for part in source.parts}


def _run(
    stage: Any,
    specs: list[BlockSpec],
    keep: Keep,
    numbers: Longs | None,
    pace: Pace,
    parts: list[Array],
    version: str,
) -> Any:
    """Run a span, in whose specs a part that the cluster holds is its place in `parts`.

    If rows are wanted, they come back beside the partial result.
    """
    require_version(version)

    def filled(piece: Piece) -> Piece:
        return piece._replace(part=parts[piece.part]) if isinstance(piece.part, int) else piece

    specs = [s._replace(piece=filled(s.piece), weights=list(map(filled, s.weights))) for s in specs]
    taken: list[Block] = []
    with gate(pace.threads):
        partial = run_span(
            stage, specs, keep, None if numbers is None else Wanted(numbers, taken.append), pace
        )
    return partial if numbers is None else (partial, taken)


def _nothing(_partial: Any) -> list[Block]:
    return []


class Cluster:
    """Runs a plan on the workers. Each span has a `Keep` there, which draws its tasks to it."""

    task_nanoseconds = 2e6

    def __init__(self, plan: Plan, client: Any, addresses: list[str]) -> None:
        self.plan, self.client, self.addresses = plan, client, set(addresses)
        self.placed = {
            span.blocks[0].first_row: self._place(span, addresses[span.worker])
            for span in plan.spans
        }

    def _place(self, span: Span, address: str) -> tuple[list[BlockSpec], Any, list[Any]]:
        futures: dict[Any, int] = {}

        def submit(name: str, make: Any) -> Any:
            # Submitted, not scattered: the scheduler can make it again when a worker dies.
            key = f"{name}-{uuid.uuid4().hex}"
            return self.client.submit(make, key=key, workers=[address], allow_other_workers=True)

        def hollow(piece: Piece) -> Piece:
            part, start, stop = piece
            if isinstance(part, np.ndarray):  # Weights from the client's memory: send them once.
                part = submit("weights", functools.partial(np.asarray, part[start:stop]))
                start, stop = 0, stop - start
            if isinstance(part, Future):
                part = futures.setdefault(part, len(futures))
            return Piece(part, start, stop)

        specs = [
            s._replace(piece=hollow(s.piece), weights=list(map(hollow, s.weights)))
            for s in span.blocks
        ]
        keep = span.keep
        return (
            specs,
            submit("keep", functools.partial(Keep, keep.pins_rows, keep.has_memo, keep.size)),
            list(futures),
        )

    def run(
        self,
        stage: Stage[Block, Any] | None,
        spans: list[Span],
        wanted: Wanted | None,
        on_rows: Callable[[int], None] | None,
    ) -> Any:
        # A message for each span is worth its cost only to fetch rows, or to watch a read.
        is_watched = wanted is not None or (on_rows is not None and not self.plan.is_resident)
        more: Graph = {}
        reports: dict[Key, int] = {}

        def span_task(key: Key, stage_ref: Any, index: int) -> Task:
            span = spans[index]
            specs, keep, parts = self.placed[span.blocks[0].first_row]
            numbers = wanted and span.share(wanted.numbers)
            held = List(*(TaskRef(part.key) for part in parts))
            read, report = (f"read-{key[0]}", index) if wanted else key, (f"report-{key[0]}", index)
            task = Task(
                read,
                _run,
                stage_ref,
                specs,
                TaskRef(keep.key),
                numbers,
                self.plan.pace,
                held,
                __version__,
            )
            if is_watched:
                reports[report] = span.n_rows
                more[report] = Task(report, itemgetter(1) if wanted else _nothing, TaskRef(read))
            if wanted is None:
                return task
            more[read] = task
            return Task(key, itemgetter(0), TaskRef(read))

        graph, roots = pass_graph(stage, spans, span_task)
        futures = self.client.get(_Unhashed(graph | more), [*roots, *reports], sync=False)
        results = futures[: len(roots)]
        with watching(self.client, futures, self.addresses):
            for future in as_completed(futures[len(roots) :]):  # So that few rows are in transit.
                for block in future.result():
                    if wanted is not None:
                        wanted.receive(block)
                if on_rows is not None:
                    on_rows(reports[future.key])
                future.release()
            partial = combine_all(stage, *self.client.gather(results))
            if on_rows is not None and not is_watched:
                on_rows(sum(span.n_rows for span in spans))
            return partial

    def is_outdated(self) -> bool:
        """Whether workers have joined or left since the plan was made."""
        return self.addresses != await_workers(self.client)

    def close(self) -> None:
        self.placed.clear()
