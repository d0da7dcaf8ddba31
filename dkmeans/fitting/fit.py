"""The fit function, beneath estimators and commands alike."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from dkmeans.fitting.apply import fitted_labels, labelling_of, on_grid
from dkmeans.fitting.events import Listener
from dkmeans.fitting.family import method_for
from dkmeans.fitting.job import Job
from dkmeans.fitting.loop import Loop
from dkmeans.fitting.methods import choose_method
from dkmeans.fitting.model import Model
from dkmeans.fitting.prepare import check_settings
from dkmeans.fitting.settings import Settings
from dkmeans.fitting.steps import Steps
from dkmeans.sources import Lazy
from dkmeans.sources.files import are_paths

if TYPE_CHECKING:
    from dkmeans.fitting.resume import Run
    from dkmeans.store.arrays import RowWriter
    from dkmeans.store.records import Entry


class Fit(NamedTuple):
    model: Model
    labels: Callable[[], Any]  # An array for input that is in memory, or else a Dask array.
    details: Callable[[], Any]  # The same of whatever else a method keeps for each row, or None.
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
    loop = _loop_for(job, settings)
    resumed_from = None
    if run is not None:
        result, checkpoint = run.match(loop.prepared.fingerprint)
        if result:
            run.restamp()
            return _finished(job, run, result)
        run.store.begin()
        resumed_from = loop.resume(checkpoint) if checkpoint else None
    loop.iterate()
    loop.write_labels()
    model = loop.model()
    if run is not None:
        loop.prepared.engine.close()
        writer = loop.label_writer
        if writer is None:
            writer, n_reads = _label_every_row(job, run, model)
            model = replace(model, n_passes=model.n_passes + n_reads)
        run.store.publish(model.entry(**run.facts, kind="fit", stamp=run.final_stamp()), writer)
    return fit_of(model, functools.partial(values_of, job, loop.held, model), resumed_from)


def _loop_for(job: Job, settings: Settings) -> Loop | Steps:
    if method := method_for(settings.identity()):
        return Steps(job, settings, method)
    prepared = job.prepare(settings)
    chosen = choose_method(prepared, settings)
    return Loop(prepared, chosen, settings, job.run, job.listener, job.settled)


def fit_of(
    model: Model, values: Callable[[str], Callable[[], Any]], resumed_from: int | None = None
) -> Fit:
    """`values` gives the function for the labels or the detail, by name."""
    detail = model.labeller.detail
    return Fit(model, values("labels"), values(detail) if detail else type(None), resumed_from)


def _label_every_row(job: Job, run: Run, model: Model) -> tuple[RowWriter, int]:
    """A pass of its own, which also marks the rows that the fit left out."""
    from dkmeans.fitting.outputs import Recording, every_row
    from dkmeans.fitting.sinks import grid_of

    whole = job.settled.whole
    writer = run.store.row_writer(grid_of(whole))
    engine = every_row(job.site, model, whole, job.listener, "Labelling")
    engine.fold(Recording(model.labeller, labelling_of(model), whole.screen, writer))
    return writer, not job.settled.is_loaded


def values_of(job: Job, held: dict[str, Any], model: Model, name: str) -> Callable[[], Any]:
    """A function that gives the labels or the detail, and can be pickled with its estimator."""
    whole = job.settled.whole
    if held:
        return functools.partial(on_grid, held[name], whole.grid)
    if job.run is not None:
        return _stored(job, job.run, name)
    opened = job.opened.with_lengths(whole.lengths) if isinstance(job.opened, Lazy) else job.opened
    if not whole.local:
        return functools.partial(fitted_labels, model, opened, name)
    # Found now, so that the estimator keeps no rows.
    labels = fitted_labels(model, replace(whole, in_memory=True), name)
    return functools.partial(_held, labels, lazily=not whole.in_memory)


def _held(labels: Any, lazily: bool) -> Any:
    if not lazily or hasattr(labels, "dims"):
        return labels
    import dask.array

    return dask.array.from_array(labels)


def _stored(job: Job, run: Run, name: str) -> Callable[[], Any]:
    if are_paths(job.data):
        return run.store.labels(True, name)
    stored = run.store.labels(not job.known.in_memory, name)
    return functools.partial(_stored_on_grid, stored, job.known.grid)


def _stored_on_grid(stored: Callable[[], Any], grid: Any) -> Any:
    return on_grid(stored(), grid, is_flat=False)


def _finished(job: Job, run: Run, result: Entry) -> Fit:
    model = Model.from_entry(result)
    fitted = fit_of(model, functools.partial(_stored, job, run), len(model.solution.history))
    return fitted._replace(was_finished=True)
