"""The public estimators: thin scikit-learn classes over `dkmeans.fitting`."""

import os
from typing import Any

from dkmeans.estimators.agglomerative import AgglomerativeClustering
from dkmeans.estimators.dbscan import DBSCAN
from dkmeans.estimators.kmeans import KMeans
from dkmeans.estimators.kmedians import KMedians
from dkmeans.estimators.kmedoids import KMedoids
from dkmeans.estimators.minibatch import MiniBatchKMeans
from dkmeans.estimators.mixture import GaussianMixture
from dkmeans.estimators.spectral import SpectralClustering
from dkmeans.fitting.apply import ESTIMATOR_NAMES

__all__ = [
    "DBSCAN",
    "AgglomerativeClustering",
    "GaussianMixture",
    "KMeans",
    "KMedians",
    "KMedoids",
    "MiniBatchKMeans",
    "SpectralClustering",
    "load",
]


def load(path: str | os.PathLike[str]) -> Any:
    """Open a saved model or a finished run, as a fitted estimator of its own class."""
    from dkmeans.fitting.stored import load_fit

    result = load_fit(path)
    settings = dict(result.model.settings)
    if result.model.given_centers is not None:
        settings["init"] = result.model.given_centers
    estimator = globals()[ESTIMATOR_NAMES[settings["method"]]]._of_settings(settings)
    estimator._adopt(result)
    return estimator
