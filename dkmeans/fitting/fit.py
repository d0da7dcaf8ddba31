"""The fit function, beneath estimators and commands alike."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from dkmeans.fitting.events import Listener
from dkmeans.fitting.job import Job
from dkmeans.fitting.loop import Loop
from dkmeans.fitting.methods import choose_method
from dkmeans.fitting.model import Model
from dkmeans.fitting.prepare import check_settings
from dkmeans.fitting.preview import preview_of
from dkmeans.fitting.progress import Progress
from dkmeans.fitting.settings import Settings
from dkmeans.sources import Source

if TYPE_CHECKING:
    from dkmeans.fitting.resume import Run
    from dkmeans.store.records import Entry


class Fit(NamedTuple):
    model: Model
    labels: Callable[[], Any]  # An array for input that is in memory, or else a Dask array.
    resumed_from: int | None = None  # The iteration that a checkpoint or a result had reached.
    was_finished: bool = False


def fit(
    data: Any,
    weights: Any,
    settings: Settings,
    listener: Listener | None = None,
    columns: Sequence[str] | None = None,
) -> Fit:
    with Job(data, weights, settings, listener, columns=columns) as job:
        return fit_job(job, settings)


def fit_job(job: Job, settings: Settings) -> Fit:
    """Cluster the job's rows. Bad input is refused before the run store is touched."""
    check_settings(settings, job.known.n_rows or None, job.known.n_columns)
    run = job.run
    settings = settings.seeded() if run is None else run.claim(settings)
    if run is not None and (result := run.unchanged_result()):
        return _finished(run, result, job.known)

    source, _ = job.settled
    check_settings(settings, source.n_rows, source.n_columns)
    prepared = job.prepare(settings)
    loop = Loop(prepared, choose_method(prepared, settings), settings, run, job.listener)
    resumed_from = None
    if run is not None:
        result, checkpoint = run.match(prepared.fingerprint)
        if result:
            run.restamp()
            return _finished(run, result, job.known)
        run.store.begin()
        if checkpoint:
            loop.progress = Progress.from_entry(checkpoint, loop.method.algorithm)
            resumed_from = loop.progress.iteration
    loop.iterate()
    loop.write_labels()
    model = loop.model()
    if run is not None:
        model = replace(model, preview=preview_of(prepared.glimpse(), model.nearest))
        prepared.engine.close()
        entry = model.entry(**run.facts, kind="fit", stamp=run.final_stamp())
        run.store.publish(entry, loop.label_writer)
    return Fit(model, loop.labels(model, job.opened, source), resumed_from)


def _finished(run: "Run", result: "Entry", source: Source) -> Fit:
    model = Model.from_entry(result)
    labels = run.store.labels(lazily=not source.in_memory)
    return Fit(model, labels, len(model.solution.history), was_finished=True)
