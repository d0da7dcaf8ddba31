"""Measure a given labelling: open it beside its rows, within the budget."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dkmeans.algorithms import silhouette
from dkmeans.algorithms.crosstab import Crossing, CrossTab
from dkmeans.algorithms.draws import sample_numbers
from dkmeans.algorithms.given import Counting, Labelled
from dkmeans.algorithms.survey import Survey
from dkmeans.algorithms.tally import Ledger, column_units
from dkmeans.blocks import Needs
from dkmeans.engine import Budget, Engine, Gathered, Site
from dkmeans.errors import InputError
from dkmeans.fitting.needs import pass_needs
from dkmeans.fitting.opening import locating, reading_of, screened
from dkmeans.fitting.prepare import ORIGIN_ROWS, check_settings, space_of
from dkmeans.fitting.settings import Settings
from dkmeans.kernels.arrays import Array
from dkmeans.sources import Lazy, Source, open_source
from dkmeans.sources.labels import Labels, open_labels

_CENSUS_BYTES = 2**22


def silhouette_needs(n_columns: int, n_clusters: int) -> Needs:
    size = silhouette.pass_bytes(n_columns, n_clusters)
    return Needs(size, shared=size, work_per_row=1000 * (1 + n_columns / 10))


def _engine(site: Site, data: Source | Lazy, labels: Labels, needs: Needs) -> Engine:
    numbered = site.settle(data, labels.numbers, "The labels have")
    engine = Engine(site, *screened(site, *numbered, checks_weights=False)[:2], needs)
    site.callback(engine.close)
    return engine


@contextmanager
def labelled(
    data: Any, given: Any, settings: Settings, meets_rows: bool = False
) -> Iterator[tuple[Labelled, Array]]:
    """The rows with their labels, and each cluster's name. Silhouettes need `meets_rows`."""
    reading = reading_of(settings, truth=given)
    opened = open_source(data, reading)
    labels = open_labels(given, reading, opened)
    if not meets_rows:  # Sums of squares are about the plain means, of unit rows too.
        settings = settings.model_copy(update={"metric": "euclidean"})
    with Site(Budget(settings.memory_limit), settings.n_threads) as site, locating(opened):
        engine = _engine(site, opened, labels, Needs(_CENSUS_BYTES, work_per_row=10))
        n_rows, n_columns = engine.n_rows, engine.n_columns
        check_settings(settings, None, n_columns)
        engine.load_if_it_fits()
        survey = Survey(wants_digest=False, wants_moments=settings.scale is not None)
        numbers = sample_numbers(n_rows, min(ORIGIN_ROWS, n_rows), 0)
        typical = Gathered(numbers, engine.source, True, None)
        census, surveyed = engine.fold(Counting(survey), typical)
        found, k = survey.finalise(surveyed), len(census.values)
        ledger = Ledger(space_of(typical.rows, found, n_rows, settings), n_rows, found.values, None)
        digits = len(column_units(n_rows, found.values, None))
        totalling = pass_needs(n_columns, k, None, digits)._replace(work_per_row=5 + n_columns / 4)
        engine.replan(silhouette_needs(n_columns, k) if meets_rows else totalling)
        yield Labelled(engine, ledger, census), labels.named(census.values)


def require_clusters(data: Labelled) -> None:
    """Refuse a labelling on which a score that compares clusters has no meaning."""
    k, n_rows = len(data.census.values), data.rows.n_rows
    if not 1 < k < n_rows:
        raise InputError(
            f"The number of labels is {k}, and this score needs from 2 to one less than the"
            f" {n_rows:,} rows."
        )


def cross_tabulate(first: Labels, second: Labels, settings: Settings) -> CrossTab:
    stage = Crossing()
    with Site(Budget(settings.memory_limit), settings.n_threads) as site:
        needs = Needs(_CENSUS_BYTES, work_per_row=30, keeps_rows=False)
        table = stage.finalise(_engine(site, first.numbers, second, needs).fold(stage))
    return table._replace(
        row_values=first.named(table.row_values),
        column_values=second.named(np.asarray(table.column_values)),
    )
