"""Show a command's progress, on the cluster that its options ask for."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from dkmeans.cli.progress import progress
from dkmeans.fitting.events import Began, Listener
from dkmeans.fitting.settings import Settings

CLUSTER_OPTIONS = ("workers", "scheduler", "cluster")


def take_cluster(values: dict[str, Any]) -> dict[str, Any]:
    """Take the cluster's options out of the values."""
    given = {name: value for name in CLUSTER_OPTIONS if (value := values.pop(name))}
    if len(given) > 1:
        raise click.UsageError("Give one of --workers, --scheduler and --cluster, not both.")
    return given


def _spec(settings: Settings, given: dict[str, Any]) -> Any:
    from dkmeans.jobs.cluster_file import ClusterFile, read_cluster_file

    if "cluster" in given:
        return read_cluster_file(given["cluster"])
    if "scheduler" in given:
        return ClusterFile(kind="scheduler", address=given["scheduler"])
    each: dict[str, Any] = {"threads": settings.n_threads, "memory_limit": settings.memory_limit}
    return ClusterFile(kind="local", workers=given["workers"], **each)


@contextmanager
def working(
    inputs: Sequence[str], settings: Settings, cluster: dict[str, Any]
) -> Iterator[Listener]:
    from dkmeans.sources.files import list_files

    with progress() as listener, ExitStack() as stack:
        if cluster:
            spec = _spec(settings, cluster)
            list_files(list(inputs))  # A wrong path is not worth a wait in a queue.
            listener(Began(f"{'Joining' if spec.address else 'Starting'} the cluster"))
            from dkmeans.jobs.clusters import running

            stack.enter_context(running(spec))
        listener(Began("Opening the input"))
        yield listener
