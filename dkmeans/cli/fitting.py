"""What `fit`, `choose-k` and `demo` do, from checked options to the facts that they print."""

from typing import Any

from dkmeans.cli.progress import progress
from dkmeans.cli.workers import cluster_for
from dkmeans.errors import InputError
from dkmeans.fitting.describe import describe_model
from dkmeans.fitting.fit import fit_job
from dkmeans.fitting.job import Job
from dkmeans.fitting.settings import Settings, SweepSettings
from dkmeans.sources import Source
from dkmeans.sources.labels import open_labels


def fit_facts(
    inputs: list[str],
    settings: Settings,
    asked: SweepSettings | None = None,
    weight: str | None = None,
    truth: str | None = None,
    **cluster: Any,
) -> dict[str, Any]:
    """Fit, after choosing k if a sweep is asked for."""
    more: dict[str, Any] = {}
    with (
        cluster_for(settings=settings, **cluster),
        progress() as listener,
        Job(inputs, weight, settings, listener, owns_process=True) as job,
    ):
        if truth is not None:
            _check_length(truth, job, settings)
        if asked is None:
            result = fit_job(job, settings)
        else:
            from dkmeans.sweep.choose import choose_and_fit

            gap, _, result = choose_and_fit(job, settings, asked)
            more["choice"] = gap.facts()
        if truth is not None and job.run is not None:
            from dkmeans.fitting.truth import store_agreement

            more["adjusted_rand"] = store_agreement(job.run.store, truth, settings).adjusted_rand
    return (
        describe_model(result.model)
        | more
        | {
            "resumed_from": result.resumed_from,
            "already_finished": result.was_finished,
            "output": settings.checkpoint,
        }
    )


def _check_length(truth: str, job: Job, settings: Settings) -> None:
    classes = open_labels(truth, settings.absent_chunks).numbers
    if isinstance(classes, Source) and classes.n_rows != job.known.n_rows:
        raise InputError(f"{truth} has {classes.n_rows:,} classes for {job.known.n_rows:,} rows.")
