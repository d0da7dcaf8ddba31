"""DBSCAN."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from dkmeans.estimators.base import Estimator, parameters
from dkmeans.fitting.family_settings import DensitySettings
from dkmeans.fitting.fit import Fit
from dkmeans.fitting.neighbours import rows_at

DEFAULTS = DensitySettings()


@parameters
class DBSCAN(ClusterMixin, Estimator):
    """Exact DBSCAN: clusters of any shape, as many as there are, and noise.

    It reads input as `KMeans` does, and has its parameters for that. `plots.k_distance` helps to
    choose `eps`.

    Parameters
    ----------
    eps : float
        Rows this near each other, or nearer, are neighbours. It is in scaled units.
    min_samples : int
        The neighbours that make a core row, which is one of them; or their total weight.
    metric : {"euclidean", "manhattan", "cosine"}

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        -1 for noise. Clusters are numbered by their first core rows, and a border row goes to
        its nearest core row.
    n_clusters_ : int
    core_sample_indices_ : array of int64
    components_ : array of shape (n_core_samples, n_features)
        The core rows. They are read from the input when asked for.
    """

    _kind = DensitySettings

    eps: float = DEFAULTS.eps
    _: KW_ONLY
    min_samples: int = DEFAULTS.min_samples
    metric: str = DEFAULTS.metric
    feature_weights: Any = DEFAULTS.feature_weights

    fit_predict = Estimator.fit_predict

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster `X`. `sample_weight` has a number for each row, or names a column of `X`."""
        super().fit(X, sample_weight=sample_weight)
        self._input = X
        return self

    def _adopt(self, result: Fit) -> None:
        super()._adopt(result)
        self.n_clusters_, self._input = len(self.cluster_sizes_), None

    @property
    def core_sample_indices_(self) -> Any:
        """The core rows' numbers."""
        return np.flatnonzero(np.asarray(self._fitted() and self._details()) > 0)

    @property
    def components_(self) -> Any:
        """The core rows."""
        if self._fitted() and self._input is None:
            raise AttributeError("A loaded run has no components_; use core_sample_indices_.")
        return rows_at(self._model, self._input, self.core_sample_indices_, self._applying())
