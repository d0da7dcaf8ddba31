"""Matplotlib plots. Each draws on `ax`, or else on a new figure, and returns the axes.

The curves take what `gap_statistic` or `choose_k` returns, and the others a fitted model.
"""

from dkmeans.plots.cells import clusters, label_map
from dkmeans.plots.curves import calinski_harabasz, elbow, gap, reference, silhouette
from dkmeans.plots.family import dendrogram, k_distance
from dkmeans.plots.summaries import convergence, cross_tabulation, profiles, sizes

__all__ = [
    "calinski_harabasz",
    "clusters",
    "convergence",
    "cross_tabulation",
    "dendrogram",
    "elbow",
    "gap",
    "k_distance",
    "label_map",
    "profiles",
    "reference",
    "silhouette",
    "sizes",
]
