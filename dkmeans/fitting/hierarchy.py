"""Cut a fitted tree again."""

from dataclasses import replace
from typing import Any

import numpy as np

from dkmeans.algorithms.hierarchy import cut
from dkmeans.errors import SettingsError
from dkmeans.fitting.family_settings import HierarchySettings
from dkmeans.fitting.model import Model
from dkmeans.fitting.settings import validate
from dkmeans.kernels.arrays import padded


def cut_again(model: Model, n_clusters: int | None, threshold: float | None) -> Model:
    if model.settings["method"] != "agglomerative":
        raise SettingsError("Only an agglomerative fit can be cut at another k.")
    asked = validate(HierarchySettings, n_clusters=n_clusters, distance_threshold=threshold)
    solution, space, leaves = model.solution, model.space, model.solution.extra
    if asked.n_clusters > (n_leaves := len(leaves["groups"])):
        raise SettingsError(f"The tree has only {n_leaves:,} leaves, for {n_clusters:,} clusters.")
    groups, centers = cut(leaves, asked.n_clusters, asked.distance_threshold)
    centers = space.allowed(padded(centers))[:, : space.n_columns]
    # On a sphere, a leaf's mean is shorter than its direction.
    weights = leaves["leaf_weights"] - leaves["leaf_squares"] / 2 * space.is_spherical
    gaps = (space.points(leaves["leaf_means"]) - space.points(centers)[groups]) / space.unit
    within = np.bincount(groups, leaves["leaf_squares"] + weights * (gaps**2).sum(axis=1)).astype(
        float
    )
    sizes = np.bincount(groups, leaves["leaf_sizes"]).astype(np.int64)
    solution = replace(
        solution, centers=centers, sizes=sizes, within=within, extra=leaves | {"groups": groups},
        between=None,
    )  # fmt: skip
    settings = model.settings | asked.model_dump(include={"n_clusters", "distance_threshold"})
    return replace(model, solution=solution, settings=settings, preview=None)


def labels_by_leaf(groups: Any, leaves: Any) -> Any:
    """`leaves` is a function that gives each row's leaf, in any kind of array, or else None."""
    table = np.append(groups, -1).astype(np.int32)

    def looked_up(values: Any) -> Any:
        if hasattr(values, "dims"):
            return values.copy(data=looked_up(values.data))
        return (
            values.map_blocks(table.take, dtype=np.int32)
            if hasattr(values, "dask")
            else table[values]
        )

    return None if (found := leaves()) is None else looked_up(found)
