"""Apply a fitted model to rows."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from dkmeans.algorithms.draws import sample_numbers
from dkmeans.algorithms.measure import Cost, Costs, Labeller
from dkmeans.algorithms.nearest import Assigning
from dkmeans.algorithms.ties import labeller_of
from dkmeans.blocks import Block
from dkmeans.engine import Budget, Engine, RowFunction, Site, map_rows
from dkmeans.errors import InputError, SettingsError
from dkmeans.fitting.model import Model
from dkmeans.fitting.needs import assign_nanoseconds, pass_needs
from dkmeans.fitting.opening import locating, reading_of, screened
from dkmeans.fitting.preview import preview_size
from dkmeans.fitting.settings import AS_FITTED, Settings
from dkmeans.kernels.arrays import Array, Ints
from dkmeans.sources import Lazy, Source, known_of, open_source, open_weights
from dkmeans.sources.grid import Grid

ESTIMATOR_NAMES = {
    "kmeans": "KMeans",
    "minibatch": "MiniBatchKMeans",
    "kmedians": "KMedians",
    "kmedoids": "KMedoids",
    "mixture": "GaussianMixture",
    "dbscan": "DBSCAN",
    "spectral": "SpectralClustering",
    "agglomerative": "AgglomerativeClustering",
}


def check_width(model: Model, source: Source) -> None:
    if source.n_columns != model.space.n_columns:
        raise InputError(
            f"X has {source.n_columns} features, but {ESTIMATOR_NAMES[model.settings['method']]} is"
            f" expecting {model.space.n_columns} features as input."
        )


def open_for(
    model: Model,
    data: Any,
    settings: Settings,
    weights: Any = None,
    keep: tuple[str, ...] | None = None,
) -> Source | Lazy:
    """Open rows for the model to label."""
    if model.settings["method"] == "dbscan":
        raise SettingsError(
            "DBSCAN labels only the rows that it was fitted to. Those labels are in its run, and in"
            " labels_. For a table of them, add --labels PATH to its fit."
        )
    return open_like(model, data, settings, weights, keep)


def open_like(
    model: Model,
    data: Any,
    settings: Settings,
    weights: Any = None,
    keep: tuple[str, ...] | None = None,
) -> Source | Lazy:
    """Open data that must have the model's columns. With `keep`, its ids and those are read too."""
    if isinstance(data, Source):  # The fit's own.
        return data
    ours: dict[str, Any] = {"features": model.feature_names, "usual_id": model.id_column}
    ours |= {"metric": "cosine" if model.space.is_spherical else "euclidean"}
    if model.feature_names:  # They settle it, and new rows need not have what was left out.
        ours |= {"columns": None, "exclude": None}
    ours |= {"id_column": None} if keep is None else {"keep": keep}
    opened = open_source(data, reading_of(settings, weights, **ours))
    check_width(model, known_of(opened))
    return opened


def on_grid(values: Any, grid: Grid | None, is_flat: bool = True) -> Any:
    """Results for each row, with the input's own axes, and its coordinates if it is xarray's."""
    if grid is None:
        return values
    if is_flat and len(grid.shape) > 1:
        values = values.reshape(*grid.shape, *values.shape[1:])
    if grid.original is None or len(grid.shape) == 1:
        return values
    import xarray

    kept = {name: c for name, c in grid.original.items() if set(c.dims) <= set(grid.dims)}
    return xarray.DataArray(values, kept, (*grid.dims, "cluster")[: values.ndim])


def takes_sparse(model: Model) -> bool:
    """Whether the fit's own labels can be found from sparse rows as they are."""
    return model.labeller.takes_sparse and model.settings.get("ties") != "keep"


def per_row(
    model: Model,
    data: Source | Lazy,
    fill: Callable[[Block, Array], None],
    threads: int | None,
    dtype: type[np.generic] = np.float64,
    is_by_cluster: bool = False,
) -> Any:
    """What one of the labeller's functions gives for each row."""
    centers = model.solution.extra.get("landmarks", model.solution.centers)
    work = assign_nanoseconds(*centers.shape[::-1])
    if is_by_cluster or not model.labeller.takes_sparse:
        work += len(centers) + centers.size / 30
    shape = (len(model.solution.sizes),) if is_by_cluster else ()
    function = RowFunction(fill, shape, dtype, work, takes_sparse=takes_sparse(model))
    with locating(data):
        return on_grid(map_rows(data, function, threads), known_of(data).grid)


def labelling_of(model: Model) -> Callable[[Block, Ints], None]:
    """Labels the rows that the model was fitted to, with the ties that they kept."""
    return (labeller_of(model.solution.extra, model.space) or model.labeller).fill


def fitted_labels(model: Model, data: Source | Lazy, name: str) -> Any:
    fill = labelling_of(model) if name == "labels" else model.labeller.fill_detail
    return per_row(model, data, fill, None, np.int32)


def single_pass_engine(site: Site, model: Model, source: Source, weights: Source | None) -> Engine:
    """An engine that keeps nothing, since it is to make one pass."""
    needs = pass_needs(model.space.n_columns, len(model.solution.sizes), None)
    engine = Engine(site, source, weights, needs._replace(keeps_rows=False))
    site.callback(engine.close)
    return engine


def settings_of(model: Model) -> Settings:
    """Settings that read new rows as the model's own were read."""
    return Settings(**{name: model.settings[name] for name in AS_FITTED if name in model.settings})


def glimpse(model: Model, data: Any) -> Array:
    """A few rows from all over the data."""
    with Site(Budget(), None) as site:
        rows = screened(site, *site.settle(open_for(model, data, settings_of(model)), None)).rows
        size = min(preview_size(rows.n_columns), rows.n_rows)
        return single_pass_engine(site, model, rows, None).take(
            sample_numbers(rows.n_rows, size, 0)
        )[0]


def total_cost(model: Model, data: Any, weights: Any, settings: Settings) -> tuple[float, int]:
    """The weighted sum of what the fit lowers, such as squared distance; and the rows in it."""
    opened, labeller = open_for(model, data, settings, weights), model.labeller
    beside = None if weights is None else open_weights(weights, reading_of(settings), opened)
    with Site(Budget(settings.memory_limit), settings.n_threads) as site, locating(opened, beside):
        source, beside = site.settle(opened, beside)
        is_kmeans = type(labeller) is Labeller
        source = source.kept_sparse() if is_kmeans else source
        engine = single_pass_engine(site, model, *screened(site, source, beside)[:2])
        if not is_kmeans:
            return float(engine.fold(Costs([labeller])).exact(0)), engine.n_rows
        cost = engine.fold(Assigning(labeller.nearest, Cost())).exact(0)
    return float(cost / Fraction(model.space.unit) ** 2), engine.n_rows
