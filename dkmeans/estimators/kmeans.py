"""KMeans, with scikit-learn's conventions."""

import os
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)

from dkmeans.errors import Error, FewDistinctRowsWarning
from dkmeans.fitting import apply
from dkmeans.fitting.fit import fit
from dkmeans.fitting.model import Model
from dkmeans.fitting.settings import DEFAULTS, Settings, validate
from dkmeans.sources import Lazy, Source


class NotFittedError(Error, exceptions.NotFittedError):
    """The estimator was used before `fit`."""


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Exact k-means, in memory or out of core, on threads or on the active Dask cluster.

    `X` is a NumPy, Dask or zarr array, or a path, glob or list of paths to zarr arrays or `.npy`
    files. Results with a value for each row are NumPy arrays if `X` is in memory, and lazy Dask
    arrays otherwise. They depend on the data, the settings and the seed alone.

    Parameters
    ----------
    n_clusters : int
    init : str, array of shape (n_clusters, n_features), or a fitted model
        "auto" searches a sample for good centres. The classic starts are "k-means++" (greedy),
        "k-means||", "random" (Forgy), "partition" and "box".
    n_init : int
        Starts to run. The one with the lowest inertia is kept.
    max_iter : int
        The most centre updates over all rows.
    tol : float
        Stop when moving the centres would lower inertia by less than this share. At 0, and for
        input no larger than the sample, stop when no label changes.
    algorithm : {"auto", "lloyd", "hamerly", "elkan"}
        Which bounds skip distances. All give the same result.
    empty : {"relocate", "keep", "error"}
        What becomes of a centre with no rows. "relocate" moves it to the worst-served row.
    scale : None or "standard"
        Measure distances between z-scores (ddof=1). Centres stay in the input's units.
    feature_weights : array of shape (n_features,), optional
        A weight for each column's squared difference.
    absent_chunks : {"error", "fill"}
        Whether a zarr chunk that is not there is an error, or holds the fill value.
    checkpoint : path, optional
        A run store for checkpoints and the result. The same fit resumes from it.
    overwrite : bool
        Replace a run in `checkpoint` that has other settings or other input.
    memory_limit : int or str, optional
        The budget of each process, such as "1GB". By default, from the machine or the workers.
    n_threads : int, optional
        By default Dask's `num_workers` setting, or one for each core.
    random_state : int, optional
        None takes the checkpoint's seed, or draws one. `seed_` records it.

    Attributes
    ----------
    cluster_centers_ : float64 array of shape (n_clusters, n_features)
    labels_ : array of shape (n_samples,)
    inertia_ : float
        The weighted sum of squared distances from the rows to their centres, in scaled units.
    cluster_sizes_, cluster_inertias_ : arrays of shape (n_clusters,)
    total_ss_ : float
        The sum of squares about the mean of all rows.
    history_ : list of (inertia, scatter), one for each of the `n_iter_` iterations
    stop_reason_ : {"converged", "tol", "max_iter", "few_distinct_rows"}
    start_inertias_ : array of shape (n_init,)
    n_passes_ : int
        Reads of the source.
    skipped_share_ : float
        The share of distances that the bounds skipped.
    """

    def __init__(
        self,
        n_clusters: int = DEFAULTS.n_clusters,
        *,
        init: Any = DEFAULTS.init,
        n_init: int = DEFAULTS.n_init,
        max_iter: int = DEFAULTS.max_iter,
        tol: float = DEFAULTS.tol,
        algorithm: str = DEFAULTS.algorithm,
        empty: str = DEFAULTS.empty,
        scale: str | None = DEFAULTS.scale,
        feature_weights: Any = DEFAULTS.feature_weights,
        absent_chunks: str = DEFAULTS.absent_chunks,
        checkpoint: str | os.PathLike[str] | None = DEFAULTS.checkpoint,
        overwrite: bool = DEFAULTS.overwrite,
        memory_limit: int | str | None = DEFAULTS.memory_limit,
        n_threads: int | None = DEFAULTS.n_threads,
        random_state: Any = DEFAULTS.random_state,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.algorithm = algorithm
        self.empty = empty
        self.scale = scale
        self.feature_weights = feature_weights
        self.absent_chunks = absent_chunks
        self.checkpoint = checkpoint
        self.overwrite = overwrite
        self.memory_limit = memory_limit
        self.n_threads = n_threads
        self.random_state = random_state

    def _settings(self, names: Any = Settings.model_fields) -> Settings:
        return validate(**{name: getattr(self, name) for name in names})

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster `X`. `sample_weight` has a number for each row, in any form that `X` may take."""
        result = fit(X, sample_weight, self._settings())
        self._adopt(result.model, result.labels)
        if remark := result.model.remark:
            warnings.warn(remark, FewDistinctRowsWarning, stacklevel=2)
        return self

    def _adopt(self, model: Model, labels: Callable[[], Any]) -> None:
        solution = model.solution
        self._model, self._labels = model, labels
        self.cluster_centers_ = solution.centers.copy()
        self.cluster_sizes_, self.cluster_inertias_ = solution.sizes, solution.within
        self.inertia_, self.total_ss_ = solution.inertia, solution.total
        self.history_, self.n_iter_ = list(solution.history), len(solution.history)
        self.stop_reason_, self.n_passes_ = solution.stop_reason, model.n_passes
        self.start_inertias_ = np.array(model.start_inertias)
        self.skipped_share_, self.seed_ = model.skipped_share, model.settings["random_state"]
        self._n_features_out, self.n_features_in_ = solution.centers.shape
        self.__dict__.pop("feature_names_in_", None)
        if model.feature_names:
            self.feature_names_in_ = np.array(model.feature_names, object)

    @property
    def labels_(self) -> Any:
        labels = self._fitted() and self._labels()
        if labels is None:
            raise AttributeError("A saved model has no labels_; call predict.")
        return labels

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            raise NotFittedError("This KMeans is not fitted yet. Call fit first.")
        # As in scikit-learn, centres that the user has edited or reordered take effect.
        self._model = self._model.with_centers(self.cluster_centers_)
        return self._model

    def _open(self, X: Any) -> tuple[Model, Source | Lazy, Settings]:
        model, settings = (
            self._fitted(),
            self._settings(("absent_chunks", "memory_limit", "n_threads")),
        )
        return model, apply.open_for(model, X, settings.absent_chunks), settings

    def predict(self, X: Any) -> Any:
        """Each row's nearest centre; the lowest index on a tie."""
        model, opened, settings = self._open(X)
        return apply.predict(model, opened, settings.n_threads)

    def transform(self, X: Any) -> Any:
        """Each row's distance to each centre, in scaled units, shape (n_samples, n_clusters)."""
        model, opened, settings = self._open(X)
        return apply.transform(model, opened, settings.n_threads)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of `X` at the fitted centres."""
        model, opened, settings = self._open(X)
        return -apply.inertia(model, opened, sample_weight, settings)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Store the model, without labels. Only a saved model is replaced without `overwrite`."""
        from dkmeans.fitting.stored import save_model

        save_model(self._fitted(), path, overwrite)


def load(path: str | os.PathLike[str]) -> KMeans:
    """Open a saved model or a finished run."""
    from dkmeans.fitting.stored import load_model

    model, labels = load_model(path)
    given: dict[str, Any] = {} if model.given_centers is None else {"init": model.given_centers}
    estimator = KMeans(**model.settings | given)
    estimator._adopt(model, labels)
    return estimator
