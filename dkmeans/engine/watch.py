"""See that a cluster can do the job, and that its failures end in an error and never in a hang."""

import os
import pkgutil
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence, Set
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dask.config
from distributed import KilledWorker
from distributed.comm.core import CommClosedError

from dkmeans.engine.plan import WorkersReplaced
from dkmeans.errors import ClusterError
from dkmeans.sources.places import is_remote
from dkmeans.version import __version__

_WAIT_SECONDS = 300
_AGAIN = "Run the job again to resume it."


def wait_seconds() -> float:
    return float(dask.config.get("dkmeans.wait-seconds", _WAIT_SECONDS))


def _no_workers(seconds: float) -> ClusterError:
    return ClusterError(f"The cluster had no workers for {seconds:g} seconds. {_AGAIN}")


def await_workers(client: Any) -> set[str]:
    """Their addresses, once there are any."""
    if client.status != "running":
        raise CommClosedError
    while not (workers := client.nthreads()):
        try:
            client.wait_for_workers(1, timeout=wait_seconds())
        except TimeoutError:
            raise _no_workers(wait_seconds()) from None
    return set(workers)


def on_each_worker(client: Any, *call: Any) -> dict[str, Any]:
    """Each worker's answer or error, by address, but for those that died before they gave one."""
    answers = client.run(*call, on_error="return")
    return {
        w: a
        for w, a in answers.items()
        if not isinstance(a, CommClosedError | TimeoutError)
        and not (isinstance(a, OSError) and "Timed out" in str(a))
    }


def require_version(
    ours: str, theirs: Any = __version__, worker: str = "A worker that has joined"
) -> None:
    if theirs != ours:
        has = (
            f"has dkmeans {theirs}"
            if isinstance(theirs, str)
            else f"cannot import dkmeans ({theirs})"
        )
        raise ClusterError(f"{worker} {has}, and the client has {ours}. Install the same on all.")


def check_versions(client: Any) -> None:
    for worker, theirs in on_each_worker(
        client, pkgutil.resolve_name, "dkmeans:__version__"
    ).items():
        require_version(__version__, theirs, f"Worker {worker}")


def _exists(path: Path) -> bool:
    return path.exists()


def check_visible(client: Any, path: Path, what: str) -> None:
    for worker, answer in on_each_worker(client, _exists, path).items():
        if answer is not True:
            why = "" if answer is False else f" ({type(answer).__name__})"
            raise ClusterError(
                f"Worker {worker} cannot see {what}{why}. Put it on a file system that all share at"
                " the same path, or in an object store that all may use."
            )


def check_output(client: Any, path: Path, what: str) -> None:
    """A folder of the same name is not enough, so see that the workers find a new file there."""
    if is_remote(path):
        return
    folder = next(place for place in (path.absolute(), *path.absolute().parents) if place.is_dir())
    if os.access(folder, os.W_OK):
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".dkmeans-", suffix=".draft") as probe:
            check_visible(client, Path(probe.name), f"{what} {path}")


@contextmanager
def cluster_errors() -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise ClusterError(f"Workers keep dying, perhaps for lack of memory: {error}") from error
    except (CancelledError, CommClosedError) as error:
        raise ClusterError(
            f"The scheduler was lost, or it cancelled our tasks. {_AGAIN}"
        ) from error


@contextmanager
def watching(
    client: Any, futures: Sequence[Any], planned: Set[str] = frozenset()
) -> Iterator[None]:
    """Wait for futures in this block. If that fails, or no workers are left, they are cancelled.

    Dask never starts a task that was meant for a worker and then found none at all. So if every
    `planned` worker has been replaced, that is an error too, and the caller must plan again.
    """
    ended, limit = threading.Event(), wait_seconds()
    reasons: list[Exception] = []

    def watch() -> None:
        last_seen = time.monotonic()
        while not ended.wait(min(limit / 4, 2)):
            with suppress(Exception):  # If the scheduler is lost, the client cancels by itself.
                if workers := client.nthreads():
                    last_seen = time.monotonic()
                    reasons.extend(
                        [WorkersReplaced()] * bool(planned and planned.isdisjoint(workers))
                    )
                elif time.monotonic() - last_seen >= limit:
                    reasons.append(_no_workers(limit))
                if reasons:
                    client.cancel(futures)

    threading.Thread(target=watch, daemon=True).start()
    try:
        with cluster_errors():
            yield
    except BaseException as error:
        if client.status == "running":
            with suppress(Exception):
                client.cancel(futures)
        if reasons and isinstance(error, Exception):
            raise reasons[0] from None
        raise
    finally:
        ended.set()
