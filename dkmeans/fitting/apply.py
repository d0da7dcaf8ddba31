"""Apply a fitted model to rows."""

import functools
from fractions import Fraction
from typing import Any

import numpy as np

from dkmeans.algorithms.draws import sample_numbers
from dkmeans.algorithms.measure import Cost, Ruler, fill_labels
from dkmeans.algorithms.nearest import Assigning
from dkmeans.algorithms.ties import labeller_of
from dkmeans.engine import Budget, Engine, RowFunction, Site, map_rows
from dkmeans.errors import InputError
from dkmeans.fitting.model import Model
from dkmeans.fitting.needs import assign_nanoseconds, pass_needs
from dkmeans.fitting.preview import preview_size
from dkmeans.fitting.settings import Settings
from dkmeans.kernels.arrays import Array
from dkmeans.sources import Lazy, Source, open_source, open_weights

ESTIMATOR_NAMES = {"kmeans": "KMeans", "minibatch": "MiniBatchKMeans"}


def open_for(model: Model, data: Any, absent_chunks: str) -> Source | Lazy:
    """Open data that must have the model's columns."""
    opened = open_source(data, absent_chunks, model.feature_names)
    n_columns = (opened.template if isinstance(opened, Lazy) else opened).n_columns
    if n_columns != model.space.n_columns:
        raise InputError(
            f"X has {n_columns} features, but {ESTIMATOR_NAMES[model.settings['method']]} is"
            f" expecting {model.space.n_columns} features as input."
        )
    return opened


def predict(model: Model, data: Source | Lazy, threads: int | None) -> Any:
    work = assign_nanoseconds(*model.solution.centers.shape[::-1])
    return map_rows(
        data,
        RowFunction(functools.partial(fill_labels, model.nearest), (), np.int32, work),
        threads,
    )


def fitted_labels(model: Model, data: Source | Lazy) -> Any:
    """The labels of the rows that the model was fitted to, with the ties that they kept."""
    labeller = labeller_of(model.solution.extra, model.space)
    if labeller is None:
        return predict(model, data, None)
    return map_rows(data, RowFunction(labeller.fill, (), np.int32, 0), None)


def transform(model: Model, data: Source | Lazy, threads: int | None) -> Any:
    centers = model.solution.centers
    fill = Ruler(centers, model.space).fill_distances
    return map_rows(
        data,
        RowFunction(fill, (len(centers),), np.float64, len(centers) + centers.size / 30),
        threads,
    )


def single_pass_engine(
    site: Site, model: Model, data: Source | Lazy, weights: Source | Lazy | None
) -> Engine:
    """An engine that keeps nothing, since it is to make one pass."""
    needs = pass_needs(model.space.n_columns, len(model.solution.sizes), None)._replace(
        keeps_rows=False
    )
    engine = Engine(site, *site.settle(data, weights), needs)
    site.callback(engine.close)
    return engine


def glimpse(model: Model, data: Any) -> Array:
    """A few rows from all over the data."""
    with Site(Budget(), None) as site:
        engine = single_pass_engine(site, model, open_for(model, data, "error"), None)
        size = min(preview_size(engine.n_columns), engine.n_rows)
        return engine.take(sample_numbers(engine.n_rows, size, 0))[0]


def inertia(model: Model, data: Source | Lazy, weights: Any, settings: Settings) -> float:
    """The weighted sum of squared distances from the rows to their nearest centres."""
    opened_weights = None if weights is None else open_weights(weights, settings.absent_chunks)
    with Site(Budget(settings.memory_limit), settings.n_threads) as site:
        cost = single_pass_engine(site, model, data, opened_weights).fold(
            Assigning(model.nearest, Cost())
        )
    return float(cost / Fraction(model.space.unit) ** 2)
