"""What `fit`, `choose-k` and `demo` do, from checked options to the facts that they print."""

from typing import Any

from dkmeans.cli.progress import progress
from dkmeans.cli.workers import cluster_for
from dkmeans.errors import InputError
from dkmeans.fitting.describe import describe_model
from dkmeans.fitting.fit import fit_job
from dkmeans.fitting.job import Job
from dkmeans.fitting.settings import Settings
from dkmeans.fitting.sweep_settings import SweepSettings
from dkmeans.sources import Source
from dkmeans.sources.labels import Labels, open_labels


def fit_facts(
    inputs: list[str],
    settings: Settings,
    asked: SweepSettings | None = None,
    features: tuple[str, ...] | None = None,
    weight: str | None = None,
    truth: str | None = None,
    **cluster: Any,
) -> dict[str, Any]:
    """Fit, after choosing k if a sweep is asked for."""
    more: dict[str, Any] = {}
    with (
        cluster_for(settings=settings, **cluster),
        progress() as listener,
        Job(inputs, weight, settings, listener, True, features, truth) as job,
    ):
        # The run first: it notes the state of the files before they are read.
        classes = _classes(truth, job) if job.run and truth is not None else None
        if asked is None:
            result = fit_job(job, settings)
        else:
            from dkmeans.sweep.choose import choose_and_fit

            gap, _, result = choose_and_fit(job, settings, asked)
            more["choice"] = gap.facts()
        if classes is not None and job.run is not None:
            from dkmeans.fitting.truth import store_agreement

            more["adjusted_rand"] = store_agreement(job.run.store, classes, settings).adjusted_rand
    return (
        describe_model(result.model)
        | more
        | {
            "resumed_from": result.resumed_from,
            "already_finished": result.was_finished,
            "output": settings.checkpoint,
        }
    )


def _classes(truth: str, job: Job) -> Labels:
    classes = open_labels(truth, job.reading, job.opened)
    numbers = classes.numbers
    if isinstance(numbers, Source) and numbers.n_rows != job.known.n_rows:
        raise InputError(f"{truth} has {numbers.n_rows:,} classes for {job.known.n_rows:,} rows.")
    return classes
