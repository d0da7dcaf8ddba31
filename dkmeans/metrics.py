"""Scores for a labelling, in bounded memory, on threads or on the active Dask cluster.

`X` is any input that `KMeans` takes. `labels` has a number or a name for each row, as an array, a
Dask array or a path. Further keywords are those of `KMeans` that say how rows are read and
measured, such as `scale` and `memory_limit`. No result depends on chunks, threads or workers.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from dkmeans.algorithms import silhouette
from dkmeans.algorithms.crosstab import CrossTab
from dkmeans.algorithms.given import calinski_harabasz
from dkmeans.fitting.opening import reading_of
from dkmeans.fitting.scores import cross_tabulate, labelled, require_clusters
from dkmeans.fitting.settings import reading_settings, validate
from dkmeans.fitting.sweep_settings import SampleSize, Sampling
from dkmeans.kernels.arrays import Array, Floats, Longs
from dkmeans.sources.labels import open_labels

__all__ = [
    "Silhouette",
    "SumsOfSquares",
    "adjusted_rand_score",
    "calinski_harabasz_score",
    "contingency_matrix",
    "cross_tabulation",
    "davies_bouldin_score",
    "silhouette_samples",
    "silhouette_score",
    "sums_of_squares",
]

_EXACT_ROWS = 2**16
_SAMPLE_VALUES = 2**22


class Silhouette(float):
    """The mean silhouette, as a float that also says how it was found.

    Attributes
    ----------
    sampled : bool
    sample_size : int
        The rows whose silhouettes were taken.
    standard_error : float
        0 unless it was sampled.
    by_cluster : dict
        Each label's mean silhouette.
    """

    sampled: bool
    sample_size: int
    standard_error: float
    by_cluster: dict[Any, float]

    @classmethod
    def _of(cls, widths: silhouette.Widths, names: Array, sampled: bool) -> Self:
        score = cls(widths.mean)
        score.sampled, score.sample_size = sampled, widths.n_queries
        score.standard_error = widths.standard_error
        score.by_cluster = dict(zip(names.tolist(), widths.by_cluster.tolist(), strict=True))
        return score

    def __repr__(self) -> str:
        if not self.sampled:
            return repr(float(self))
        return f"{self:.4f} +/- {self.standard_error:.4f} (sampled, {self.sample_size:,} rows)"


def silhouette_score(
    X: Any, labels: Any, *, sample_size: SampleSize = "auto", random_state: Any = 0, **settings: Any
) -> Silhouette:
    """The mean silhouette (Rousseeuw 1987), from -1 to 1; higher is better.

    By default it is exact up to 65,536 rows, and estimated beyond from a seeded sample with more
    rows from small clusters. `sample_size` is about how many rows to take, or None for all.
    """
    size = validate(Sampling, sample_size=sample_size).sample_size
    reading = reading_settings(random_state=random_state, **settings).seeded()
    with labelled(X, labels, reading, meets_rows=True) as (data, names):
        require_clusters(data)
        n_rows = data.rows.n_rows
        if size == "auto":
            fitting = min(max(_SAMPLE_VALUES // data.rows.n_columns, 1024), 2**14)
            size = None if n_rows <= _EXACT_ROWS else fitting
        if size is None or size >= n_rows:
            return Silhouette._of(silhouette.exact(data), names, sampled=False)
        widths = silhouette.sampled(data, size, reading.random_state or 0)
        return Silhouette._of(widths, names, sampled=True)


def silhouette_samples(X: Any, labels: Any, **settings: Any) -> Floats:
    """Every row's exact silhouette. The time grows with the square of the rows."""
    with labelled(X, labels, reading_settings(**settings), meets_rows=True) as (data, _):
        require_clusters(data)
        return np.concatenate([widths for _, widths in silhouette.exact_widths(data)])


class SumsOfSquares(NamedTuple):
    """About each cluster's mean. `scatter` weights each cluster's sum by its size."""

    within: float
    between: float
    total: float
    scatter: float
    labels: Array
    sizes: Longs
    within_by_cluster: Floats


def sums_of_squares(X: Any, labels: Any, **settings: Any) -> SumsOfSquares:
    """The within, between and total sums of squares, and the size-weighted scatter."""
    with labelled(X, labels, reading_settings(**settings)) as (data, names):
        clusters, ledger = data.clusters(), data.ledger
    each = ledger.unscaled(clusters.about_means)
    within, between = float(each.sum()), ledger.unscaled(clusters.between(ledger.space))
    scatter = float((each * clusters.sizes).sum())
    return SumsOfSquares(within, between, within + between, scatter, names, clusters.sizes, each)


def calinski_harabasz_score(X: Any, labels: Any, **settings: Any) -> float:
    """The variance between clusters over that within them; higher is better."""
    with labelled(X, labels, reading_settings(**settings)) as (data, names):
        require_clusters(data)
        clusters = data.clusters()
    within, between = float(clusters.about_means.sum()), clusters.between(data.ledger.space)
    # With no variance within, scikit-learn gives 1.
    return (
        float(calinski_harabasz(between / within, data.rows.n_rows, len(names))) if within else 1.0
    )


def davies_bouldin_score(X: Any, labels: Any, **settings: Any) -> float:
    """How like each cluster is to the one most like it, on average; lower is better."""
    with labelled(X, labels, reading_settings(**settings)) as (data, _):
        require_clusters(data)
        return data.davies_bouldin(data.clusters().means)


def _crossed(labels_true: Any, labels_pred: Any, settings: dict[str, Any]) -> CrossTab:
    reading = reading_settings(**settings)
    first, second = (open_labels(x, reading_of(reading)) for x in (labels_true, labels_pred))
    return cross_tabulate(first, second, reading)


def contingency_matrix(labels_true: Any, labels_pred: Any, **settings: Any) -> Longs:
    """Counts, with a row for each class and a column for each cluster, both in sorted order."""
    return _crossed(labels_true, labels_pred, settings).dense()


def cross_tabulation(labels_true: Any, labels_pred: Any, **settings: Any) -> Any:
    """The contingency matrix as a pandas frame, with the names of its rows and columns."""
    import pandas as pd

    table = _crossed(labels_true, labels_pred, settings)
    classes = pd.Index(table.row_values, name="class")
    return pd.DataFrame(table.dense(), classes, pd.Index(table.column_values, name="cluster"))


def adjusted_rand_score(labels_true: Any, labels_pred: Any, **settings: Any) -> float:
    """How well two labellings agree: 1 if wholly, and about 0 if only by chance."""
    return _crossed(labels_true, labels_pred, settings).adjusted_rand()
