"""Join or start the cluster that the options ask for."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import click

from dkmeans.fitting.settings import Settings

CLUSTER_OPTIONS = ("workers", "scheduler", "cluster")


def take_cluster(values: dict[str, Any]) -> dict[str, Any]:
    """Take the cluster's options out of the values."""
    given = {name: value for name in CLUSTER_OPTIONS if (value := values.pop(name))}
    if len(given) > 1:
        raise click.UsageError("Give one of --workers, --scheduler and --cluster, not both.")
    return given


def cluster_for(settings: Settings, given: dict[str, Any]) -> AbstractContextManager[None]:
    if not given:
        return nullcontext()
    from dkmeans.jobs.cluster_file import ClusterFile, read_cluster_file
    from dkmeans.jobs.clusters import running

    if "cluster" in given:
        return running(read_cluster_file(given["cluster"]))
    if "scheduler" in given:
        return running(ClusterFile(kind="scheduler", address=given["scheduler"]))
    each: dict[str, Any] = {"threads": settings.n_threads, "memory_limit": settings.memory_limit}
    return running(ClusterFile(kind="local", workers=given["workers"], **each))
