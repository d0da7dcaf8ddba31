"""Join or start the cluster that the options ask for."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import click

from dkmeans.errors import ClusterError
from dkmeans.fitting.settings import Settings

_LOOPBACK = "127.0.0.1"


@contextmanager
def cluster_for(workers: int | None, scheduler: str | None, settings: Settings) -> Iterator[None]:
    """Make a client active while the block runs. Whatever is started here is shut down."""
    if workers and scheduler:
        raise click.UsageError("Give --workers or --scheduler, not both.")
    if not (workers or scheduler):
        yield
        return
    from distributed import Client, KilledWorker, LocalCluster

    with ExitStack() as stack:
        address: object = scheduler
        if workers:
            address = stack.enter_context(
                LocalCluster(
                    n_workers=workers,
                    threads_per_worker=settings.n_threads,
                    memory_limit=settings.memory_limit or "auto",
                    host=_LOOPBACK,
                    dashboard_address=f"{_LOOPBACK}:0",
                    worker_dashboard_address=None,
                    scheduler_kwargs={"dashboard": False},
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            stack.enter_context(Client(address))
        except (OSError, ValueError) as error:
            raise ClusterError(f"Cannot reach the scheduler at {scheduler}: {error}") from error
        try:
            yield
        except KilledWorker as error:
            raise ClusterError(f"Workers keep dying: {error}") from error
