"""SpectralClustering."""

from dataclasses import KW_ONLY
from typing import Any

from sklearn.base import ClusterMixin

from dkmeans.estimators.base import Predictor, parameters
from dkmeans.fitting.family_settings import SpectralSettings
from dkmeans.fitting.fit import Fit

DEFAULTS = SpectralSettings()


@parameters
class SpectralClustering(ClusterMixin, Predictor):
    """Spectral clustering: a given number of clusters of any shape, such as rings and chains.

    It reads input as `KMeans` does, and has its parameters for that.

    Parameters
    ----------
    n_clusters : int
    affinity : {"nearest_neighbors", "rbf"}
        The first needs no scale of distance. scikit-learn's default is the second.
    n_neighbors : int
        Where the fit is exact, the rows that each is linked to, itself among them.
    gamma : float
        For "rbf", a link weighs exp(-gamma * distance**2).
    n_components : int, optional
        The eigenvectors to use; by default, `n_clusters`.
    n_landmarks : int, optional
        More rows than this go by way of as many k-means centres. By default up to 4,096 rows are
        taken as they are, and more get at most 1,000 landmarks, or 8 for each cluster.
    metric : {"euclidean", "cosine"}

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
    landmarks_, landmark_labels_ : arrays
        A row has the cluster of its nearest landmark. In an exact fit, they are the distinct rows.
    stop_reason_ : {"exact", "landmarks"}
    """

    _kind = SpectralSettings

    n_clusters: int = DEFAULTS.n_clusters
    _: KW_ONLY
    affinity: str = DEFAULTS.affinity
    n_neighbors: int = DEFAULTS.n_neighbors
    gamma: float = DEFAULTS.gamma
    n_components: int | None = DEFAULTS.n_components
    n_landmarks: int | None = DEFAULTS.n_landmarks
    metric: str = DEFAULTS.metric
    feature_weights: Any = DEFAULTS.feature_weights
    random_state: Any = DEFAULTS.random_state

    fit_predict = Predictor.fit_predict

    def _adopt(self, result: Fit) -> None:
        super()._adopt(result)
        extra = result.model.solution.extra
        self.landmarks_, self.landmark_labels_ = extra["landmarks"], extra["groups"]
