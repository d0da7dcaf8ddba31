"""Passes on this machine's threads."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from dkmeans.blocks import Block, Stage
from dkmeans.engine.plan import Plan
from dkmeans.engine.tasks import Span, Wanted, combine_all, run_span


def default_threads() -> int:
    """Dask's `num_workers` setting, or the cores that this process may use."""
    import dask.config
    from dask.system import CPU_COUNT

    return int(dask.config.get("num_workers", None) or CPU_COUNT)


@functools.cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork leaves the threads behind. They start on demand."""
    return ThreadPoolExecutor(1024, "dkmeans")


@functools.cache
def gate(threads: int) -> threading.Semaphore:
    """Holds back a worker's other threads when the budget has no room for their blocks."""
    return threading.Semaphore(threads)


def map_on_threads[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """Map with this thread taking part. It costs microseconds, where a graph costs milliseconds."""
    if min(threads, len(items)) == 1:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    todo = iter(list(enumerate(items)))

    def drain() -> None:
        try:
            for index, item in todo:
                results[index] = work(item)
        finally:
            list(todo)  # After an error, the other threads stop too.

    helpers = [_pool(os.getpid()).submit(drain) for _ in range(min(threads, len(items)) - 1)]
    try:
        drain()
        for helper in helpers:
            helper.result()
    finally:
        wait(helpers)  # After an error, none may still be writing.
    return results


class Threads:
    """Runs a plan here: as a Dask graph if it reads, and with no graph if all is in memory."""

    task_nanoseconds = 6e4

    def __init__(self, plan: Plan) -> None:
        self.plan, self._lock = plan, threading.Lock()

    def run(
        self,
        stage: Stage[Block, Any] | None,
        spans: list[Span],
        wanted: Wanted | None,
        on_rows: Callable[[int], None] | None,
    ) -> Any:
        pace = self.plan.pace

        def run_one(span: Span) -> Any:
            partial = run_span(stage, span.blocks, span.keep, wanted, pace)
            if on_rows is not None:
                with self._lock:
                    on_rows(span.n_rows)
            return partial

        if len(spans) == 1:
            return run_one(spans[0])
        if stage is None or (self.plan.is_resident and len(spans) <= 4 * pace.threads):
            return combine_all(stage, *map_on_threads(run_one, spans, pace.threads))

        from dask.task_spec import Task
        from dask.threaded import get

        from dkmeans.engine.graph import pass_graph

        graph, roots = pass_graph(
            stage, spans, lambda key, _, i: Task(key, functools.partial(run_one, spans[i]))
        )
        # A pool of its own: after an error, no task may still be writing when we return.
        with ThreadPoolExecutor(pace.threads, "dkmeans") as pool:
            return combine_all(stage, *get(graph, roots, pool=pool))

    def close(self) -> None:
        """Nothing outlives the plan."""
