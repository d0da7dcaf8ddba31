"""The public estimators: thin scikit-learn classes over `dkmeans.fitting`."""

import os

from dkmeans.estimators.kmeans import KMeans
from dkmeans.estimators.minibatch import MiniBatchKMeans

__all__ = ["KMeans", "MiniBatchKMeans", "load"]


def load(path: str | os.PathLike[str]) -> KMeans | MiniBatchKMeans:
    """Open a saved model or a finished run."""
    from dkmeans.fitting.stored import load_model

    model, labels = load_model(path)
    settings = dict(model.settings)
    if model.given_centers is not None:
        settings["init"] = model.given_centers
    kind = MiniBatchKMeans if settings.pop("method") == "minibatch" else KMeans
    estimator = kind(**settings)
    estimator._adopt(model, labels)
    return estimator
