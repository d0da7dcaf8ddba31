"""Exact, fast, resumable k-means for data bigger than memory."""

import importlib
from typing import TYPE_CHECKING, Any

from dkmeans.errors import (
    BudgetError,
    ClusterError,
    EmptyClusterError,
    Error,
    FewDistinctRowsWarning,
    InputError,
    RunHeldError,
    SettingsError,
    StoreError,
)
from dkmeans.version import __version__ as __version__

if TYPE_CHECKING:
    import dkmeans.metrics as metrics
    import dkmeans.plots as plots
    from dkmeans.estimators import (
        DBSCAN,
        AgglomerativeClustering,
        GaussianMixture,
        KMeans,
        KMedians,
        KMedoids,
        MiniBatchKMeans,
        SpectralClustering,
        load,
    )
    from dkmeans.selection import choose_k, gap_statistic

__all__ = [
    "DBSCAN",
    "AgglomerativeClustering",
    "BudgetError",
    "ClusterError",
    "EmptyClusterError",
    "Error",
    "FewDistinctRowsWarning",
    "GaussianMixture",
    "InputError",
    "KMeans",
    "KMedians",
    "KMedoids",
    "MiniBatchKMeans",
    "RunHeldError",
    "SettingsError",
    "SpectralClustering",
    "StoreError",
    "choose_k",
    "gap_statistic",
    "load",
    "metrics",
    "plots",
]


def __getattr__(name: str) -> Any:
    # The estimators import scikit-learn, which takes a second that commands and workers can spare.
    if name in ("metrics", "plots"):
        return importlib.import_module(f"dkmeans.{name}")
    if name in __all__:
        home = "selection" if name in ("choose_k", "gap_statistic") else "estimators"
        return getattr(importlib.import_module(f"dkmeans.{home}"), name)
    raise AttributeError(f"module 'dkmeans' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
