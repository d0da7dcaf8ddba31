"""The fit function, beneath estimators and commands alike."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dkmeans.engine import Budget, Site
from dkmeans.fitting.events import Listener
from dkmeans.fitting.loop import Loop
from dkmeans.fitting.methods import choose_method
from dkmeans.fitting.model import Model
from dkmeans.fitting.prepare import check_settings, fingerprint_of, prepare
from dkmeans.fitting.progress import Progress
from dkmeans.fitting.settings import Settings
from dkmeans.sources import Lazy, Source, open_source, open_weights

if TYPE_CHECKING:
    from collections.abc import Callable

    from dkmeans.fitting.resume import Run
    from dkmeans.store.records import Entry


class Fit(NamedTuple):
    model: Model
    labels: "Callable[[], Any]"  # An array for input that is in memory, or else a Dask array.
    resumed_from: int | None = (
        None  # The iteration that a checkpoint, or a whole result, had reached.
    )
    was_finished: bool = False


def fit(
    data: Any,
    weights: Any,
    settings: Settings,
    listener: Listener | None = None,
    owns_process: bool = False,
    columns: Sequence[str] | None = None,
) -> Fit:
    """Cluster the data. Bad input is refused before the run store is touched.

    `columns` are those of a table to use, in that order.
    """
    opened, opened_weights = _open(data, weights, settings, columns)
    known = opened.template if isinstance(opened, Lazy) else opened
    check_settings(settings, known.n_rows or None, known.n_columns)
    with Site(Budget(settings.memory_limit, owns_process), settings.n_threads) as site:
        run = None
        if settings.checkpoint is not None:
            from dkmeans.fitting.resume import Run

            run = Run(settings, opened, opened_weights)
            site.callback(run.store.close)
            settings = run.open(settings)
            if result := run.unchanged_result():
                return _finished(run, result, known)
        else:
            settings = settings.seeded()

        source, weight_source = site.settle(opened, opened_weights)
        check_settings(settings, source.n_rows, source.n_columns)
        prepared = prepare(site, source, weight_source, settings, listener)
        loop, resumed_from = (
            Loop(prepared, choose_method(prepared, settings), settings, run, listener),
            None,
        )
        if run is not None:
            result, checkpoint = run.match(prepared.fingerprint)
            if result:
                run.restamp()
                return _finished(run, result, known)
            run.store.begin()
            if checkpoint:
                loop.progress = Progress.from_entry(checkpoint, loop.method.algorithm)
                resumed_from = loop.progress.iteration
        loop.iterate()
        loop.write_labels()
        model = loop.model()
        if run is not None:
            prepared.engine.close()
            stamp = run.final_stamp(
                lambda: fingerprint_of(site, *_open(data, weights, settings, columns))
            )
            run.store.publish(
                model.entry(**run.identity, kind="fit", stamp=stamp), loop.label_writer
            )
    return Fit(model, loop.labels(model, opened, source), resumed_from)


def _finished(run: "Run", result: "Entry", source: Source) -> Fit:
    model = Model.from_entry(result)
    return Fit(
        model,
        run.store.labels(lazily=not source.in_memory),
        len(model.solution.history),
        was_finished=True,
    )


def _open(
    data: Any, weights: Any, settings: Settings, columns: Sequence[str] | None
) -> tuple[Source | Lazy, Source | Lazy | None]:
    opened = open_source(data, settings.absent_chunks, columns)
    return opened, None if weights is None else open_weights(weights, settings.absent_chunks)
