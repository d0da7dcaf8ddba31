"""The public estimators: thin scikit-learn classes over `dkmeans.fitting`."""

from dkmeans.estimators.kmeans import KMeans, load

__all__ = ["KMeans", "load"]
