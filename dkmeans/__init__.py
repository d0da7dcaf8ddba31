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

if TYPE_CHECKING:
    from dkmeans.estimators import KMeans, MiniBatchKMeans, load

__version__ = "0.1.0"
__all__ = [
    "BudgetError",
    "ClusterError",
    "EmptyClusterError",
    "Error",
    "FewDistinctRowsWarning",
    "InputError",
    "KMeans",
    "MiniBatchKMeans",
    "RunHeldError",
    "SettingsError",
    "StoreError",
    "load",
]


def __getattr__(name: str) -> Any:
    # The estimators import scikit-learn, which takes a second that commands and workers can spare.
    if name in __all__:
        return getattr(importlib.import_module("dkmeans.estimators"), name)
    raise AttributeError(f"module 'dkmeans' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
