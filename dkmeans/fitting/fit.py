"""The fit function, beneath estimators and commands alike."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from dkmeans.fitting.apply import fitted_labels, labelling_of, on_grid
from dkmeans.fitting.events import Listener
from dkmeans.fitting.job import Job
from dkmeans.fitting.loop import Loop
from dkmeans.fitting.methods import choose_method
from dkmeans.fitting.model import Model
from dkmeans.fitting.prepare import check_settings
from dkmeans.fitting.preview import preview_of
from dkmeans.fitting.progress import Progress
from dkmeans.fitting.settings import Settings
from dkmeans.sources import Lazy
from dkmeans.sources.files import are_paths

if TYPE_CHECKING:
    from dkmeans.fitting.resume import Run
    from dkmeans.store.arrays import RowWriter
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
    features: Sequence[str] | None = None,
) -> Fit:
    with Job(data, weights, settings, listener, features=features) as job:
        return fit_job(job, settings)


def fit_job(job: Job, settings: Settings) -> Fit:
    """Cluster the job's rows. Bad input is refused before the run store is touched."""
    run = job.run
    settings = settings.seeded() if run is None else run.claim(settings)
    if run is not None and (result := run.unchanged_result()):
        return _finished(job, run, result)

    check_settings(settings, job.known.n_rows or None, job.known.n_columns)
    check_settings(settings, job.settled.rows.n_rows, job.known.n_columns)
    prepared = job.prepare(settings)
    loop = Loop(
        prepared, choose_method(prepared, settings), settings, run, job.listener, job.settled
    )
    resumed_from = None
    if run is not None:
        result, checkpoint = run.match(prepared.fingerprint)
        if result:
            run.restamp()
            return _finished(job, run, result)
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
        writer = loop.label_writer
        if writer is None:
            writer, n_reads = _label_every_row(job, run, model)
            model = replace(model, n_passes=model.n_passes + n_reads)
        run.store.publish(model.entry(**run.facts, kind="fit", stamp=run.final_stamp()), writer)
    return Fit(model, labels_of(job, loop, model), resumed_from)


def _label_every_row(job: Job, run: "Run", model: Model) -> tuple["RowWriter", int]:
    """A pass of its own, which also marks the rows that the fit left out."""
    from dkmeans.fitting.outputs import Recording, every_row, grid_of

    whole = job.settled.whole
    writer = run.store.row_writer(grid_of(whole))
    engine = every_row(job.site, model, whole, job.listener, "Writing labels")
    engine.fold(Recording(model.nearest, labelling_of(model), whole.screen, writer))
    return writer, not job.settled.is_loaded


def labels_of(job: Job, loop: Loop, model: Model) -> Callable[[], Any]:
    """A function that gives the labels, and that can be pickled with its estimator."""
    whole = job.settled.whole
    if loop.label_array is not None:
        return functools.partial(on_grid, loop.label_array, whole.grid)
    if job.run is not None:
        return _stored_labels(job, job.run)
    opened = job.opened.with_lengths(whole.lengths) if isinstance(job.opened, Lazy) else job.opened
    if not whole.local:
        return functools.partial(fitted_labels, model, opened)
    # Found now, so that the estimator keeps no rows.
    labels = fitted_labels(model, replace(whole, in_memory=True))
    return functools.partial(_held, labels, lazily=not whole.in_memory)


def _held(labels: Any, lazily: bool) -> Any:
    if not lazily or hasattr(labels, "dims"):
        return labels
    import dask.array

    return dask.array.from_array(labels)


def _stored_labels(job: Job, run: "Run") -> Callable[[], Any]:
    if are_paths(job.data):
        return run.store.labels(lazily=True)
    stored = run.store.labels(lazily=not job.known.in_memory)
    return functools.partial(_stored_on_grid, stored, job.known.grid)


def _stored_on_grid(stored: Callable[[], Any], grid: Any) -> Any:
    return on_grid(stored(), grid, is_flat=False)


def _finished(job: Job, run: "Run", result: "Entry") -> Fit:
    model = Model.from_entry(result)
    return Fit(model, _stored_labels(job, run), len(model.solution.history), was_finished=True)
