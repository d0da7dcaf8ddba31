"""Turn settings into one of the methods other than k-means."""

import dataclasses
import pkgutil
from typing import Any

from dkmeans.algorithms.method import Method

# By name, so that a fit loads only its own kernels.
_METHODS = {
    "kmedians": "medians:Medians",
    "kmedoids": "medoids:Medoids",
    "mixture": "mixture:Mixture",
    "dbscan": "density:Density",
    "spectral": "spectral:Spectral",
    "agglomerative": "hierarchy:Hierarchy",
}


def method_for(identity: dict[str, Any]) -> Method | None:
    """None for k-means."""
    if identity["method"] not in _METHODS:
        return None
    kind = pkgutil.resolve_name(f"dkmeans.algorithms.{_METHODS[identity['method']]}")
    names = identity.keys() & {field.name for field in dataclasses.fields(kind)}
    method: Method = kind(**{name: identity[name] for name in names})
    return method
