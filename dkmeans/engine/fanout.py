"""Independent jobs, each of which runs on one thread, here or on a worker."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from typing import Any

from dkmeans.engine.memory import Room
from dkmeans.engine.site import Site, active_client
from dkmeans.engine.threads import gate

_WHAT_FOR = "for the program, and one part of its work"


def fan_out[Item, Result](
    site: Site,
    work: Callable[[Site, Item], Result],
    items: Sequence[Item],
    least_bytes: float,
    threads: int,
) -> Generator[list[Result]]:
    """Yield the results as they come: each list has all that came while the last was in use.

    Close the iterator to stop the jobs that remain.
    """
    if client := active_client():
        yield from _on_workers(client, site, work, items, least_bytes)
        return
    threads, room = _share(site.room, least_bytes, threads)
    stopping, pool = threading.Event(), ThreadPoolExecutor(threads, "dkmeans")
    try:
        pending = {pool.submit(_run, work, item, room, stopping) for item in items}
        while pending:
            done, pending = wait(pending, return_when=FIRST_COMPLETED)
            yield [future.result() for future in done]
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)


def _share(room: Room, least_bytes: float, threads: int) -> tuple[int, Room]:
    """How many jobs a process may run at once, and the room for each."""
    if least_bytes > room.free:
        raise room.refusal(least_bytes, _WHAT_FOR)
    threads = min(int(room.free // least_bytes), threads)
    return threads, room.less(room.free * (1 - 1 / threads))


def _run[Item, Result](
    work: Callable[[Site, Item], Result], item: Item, room: Room, stopping: threading.Event | None
) -> Result:
    with Site.within(room, stopping) as site:
        return work(site, item)


def _run_gated[Item, Result](
    work: Callable[[Site, Item], Result], item: Item, room: Room, at_once: int
) -> Result:
    with gate(at_once):
        return _run(work, item, room, None)


def _on_workers[Item](
    client: Any, site: Site, work: Callable[[Site, Item], Any], items: Sequence[Item], least: float
) -> Iterator[list[Any]]:
    from distributed import as_completed

    from dkmeans.engine.cluster import find_workers
    from dkmeans.engine.watch import check_versions, watching

    check_versions(client)
    workers = find_workers(client, site.budget).values()
    at_once, room = _share(
        min((worker.room for worker in workers), key=lambda room: room.free),
        least,
        max(worker.threads for worker in workers),
    )
    futures = [client.submit(_run_gated, work, item, room, at_once, pure=False) for item in items]
    with watching(client, futures):
        for batch in as_completed(futures).batches():
            yield client.gather(batch)
