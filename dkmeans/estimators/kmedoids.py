"""KMedoids."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

from dkmeans.estimators.base import CenterEstimator, parameters
from dkmeans.fitting.family_settings import MedoidsSettings
from dkmeans.fitting.fit import Fit

DEFAULTS = MedoidsSettings()


@parameters
class KMedoids(CenterEstimator):
    """k-medoids: every centre is a real row, and any distance will do.

    It reads input as `KMeans` does, and has its parameters for that.

    Parameters
    ----------
    n_clusters : int
    metric : {"euclidean", "manhattan", "cosine", "precomputed"}, or a function of two rows
        With "precomputed", `X[i, j]` is the distance from row i to row j of the fit.
    method : {"auto", "pam", "clara"}
        "pam" swaps medoids until no swap helps, on at most 100,000 rows. "clara" does so on
        samples, and keeps the medoids that serve all rows best. "auto" is "pam" up to 10,000
        rows, or 1,000 if the metric is a function.
    clara_samples : int
    clara_size : int, optional
        The rows in a sample: by default 2,048, or 256 for a function, and at least 4 a cluster.
    max_iter : int
        The most sweeps over all candidates.
    n_init : int

    Attributes
    ----------
    medoid_indices_ : int64 array of shape (n_clusters,)
        Row numbers in the input, with any missing rows counted.
    cluster_centers_ : array of shape (n_clusters, n_features)
        Those rows; scaled to length 1 for "cosine", and None for "precomputed".
    inertia_ : float
        The weighted sum of distances from the rows to their medoids.
    """

    _kind = MedoidsSettings
    _renamed: ClassVar[dict[str, str]] = {"solver": "method"}

    _: KW_ONLY
    metric: Any = DEFAULTS.metric
    method: str = DEFAULTS.solver
    clara_samples: int = DEFAULTS.clara_samples
    clara_size: int | None = DEFAULTS.clara_size
    max_iter: int = DEFAULTS.max_iter

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags

    def _adopt(self, result: Fit) -> None:
        super()._adopt(result)
        self.medoid_indices_ = result.model.solution.extra["medoid_rows"]
        if self.metric == "precomputed":
            self.cluster_centers_ = None
