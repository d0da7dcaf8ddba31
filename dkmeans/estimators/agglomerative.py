"""AgglomerativeClustering."""

import functools
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin, clone

from dkmeans.estimators.base import Predictor, parameters
from dkmeans.fitting.family_settings import HierarchySettings
from dkmeans.fitting.fit import Fit
from dkmeans.fitting.hierarchy import cut_again, labels_by_leaf

DEFAULTS = HierarchySettings()


@parameters
class AgglomerativeClustering(ClusterMixin, Predictor):
    """Hierarchical clustering: one tree, which can be cut at any number of clusters.

    It reads input as `KMeans` does, and has its parameters for that. `plots.dendrogram` draws it.

    Parameters
    ----------
    n_clusters : int or None
    linkage : {"ward", "average", "complete", "single"}
    metric : {"euclidean", "manhattan", "cosine"}
        Ward's linkage needs the first.
    distance_threshold : float, optional
        With `n_clusters=None`, merge only below this height.
    n_micro_clusters : int, optional
        More rows than this are first put in as many k-means clusters, which are then the leaves.
        By default up to 10,000 rows are leaves themselves, and more get 2,000 micro-clusters, or
        4 for each cluster.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
    stop_reason_ : {"exact", "micro_clusters"}
        What the leaves are.
    n_clusters_, n_leaves_ : int
    children_, distances_ : arrays, as in scikit-learn
    linkage_matrix_ : array of shape (n_leaves - 1, 4), as in SciPy
    leaf_centers_, leaf_sizes_ : arrays
        Each leaf's mean, and its rows.
    """

    _kind = HierarchySettings

    n_clusters: int | None = DEFAULTS.n_clusters
    _: KW_ONLY
    linkage: str = DEFAULTS.linkage
    metric: str = DEFAULTS.metric
    distance_threshold: float | None = DEFAULTS.distance_threshold
    n_micro_clusters: int | None = DEFAULTS.n_micro_clusters
    feature_weights: Any = DEFAULTS.feature_weights
    random_state: Any = DEFAULTS.random_state

    fit_predict = Predictor.fit_predict

    @classmethod
    def _of_settings(cls, values: dict[str, Any]) -> Self:
        is_by_height = values["distance_threshold"] is not None
        return super()._of_settings(values | ({"n_clusters": None} if is_by_height else {}))

    def _adopt(self, result: Fit) -> None:
        super()._adopt(result)
        leaves = result.model.solution.extra
        self.linkage_matrix_ = tree = leaves["tree"]
        self.children_, self.distances_ = tree[:, :2].astype(np.intp), tree[:, 2]
        self.leaf_centers_, self.leaf_sizes_ = leaves["leaf_means"], leaves["leaf_sizes"]
        self.n_clusters_, self.n_leaves_ = len(self.cluster_sizes_), len(tree) + 1

    def cut(self, n_clusters: int | None = None, distance_threshold: float | None = None) -> Self:
        """A fitted copy with the same tree, cut elsewhere. It does not read the input again."""
        model = cut_again(self._fitted(), n_clusters, distance_threshold)
        labels = functools.partial(labels_by_leaf, model.solution.extra["groups"], self._details)
        twin: Self = clone(self).set_params(
            n_clusters=n_clusters, distance_threshold=distance_threshold, checkpoint=None
        )
        twin._adopt(Fit(model, labels, self._details))
        return twin
