"""A fit's sizes, profiles and convergence, and how it meets known classes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dkmeans.errors import SettingsError
from dkmeans.kernels.arrays import Array
from dkmeans.plots.style import INK, canvas, colours, model_of, name_ticks, preview_for, whole_ticks

_MOST_BARS = 60
_MOST_WRITTEN = (14, 8)  # Rows and columns of a table whose cells have room for their values.
_SLANTED: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}


def sizes(model: Any, ax: Axes | None = None) -> Axes:
    """The rows in each cluster; with many clusters, from the largest down."""
    counts = model_of(model).solution.sizes
    if len(counts) <= _MOST_BARS:
        ax = canvas(ax, "Cluster", "Rows")
        ax.bar(range(len(counts)), counts, color=colours(len(counts)))
    else:
        ax = canvas(ax, "Clusters, from the largest down", "Rows")
        ax.stairs(np.sort(counts)[::-1], fill=True, color=INK, rasterized=True)
    whole_ticks(ax.xaxis)
    return ax


def _heat_map(ax: Axes, shades: Array, values: Array, form: str, **colouring: Any) -> Any:
    image = ax.imshow(shades, aspect="auto", interpolation="antialiased", **colouring)
    if np.less_equal(values.shape, _MOST_WRITTEN).all():
        is_dark = np.asarray(image.to_rgba(shades))[..., :3] @ [0.3, 0.6, 0.1] < 0.5
        for (row, column), value in np.ndenumerate(values):
            colour = "white" if is_dark[row, column] else "black"
            ax.text(column, row, format(value, form), ha="center", va="center", size=7, c=colour)
    return image


def profiles(model: Any, X: Any = None, ax: Axes | None = None) -> Axes:
    """Each centre in the input's units, coloured by how far it is from the mean of all rows."""
    fitted, ax = model_of(model), canvas(ax, "", "Cluster")
    if np.isnan(fitted.solution.centers).any():
        raise SettingsError("DBSCAN finds its clusters' means only if it has a checkpoint.")
    centers, scores = fitted.solution.centers, fitted.z_scores(preview_for(model, X))
    image = _heat_map(ax, scores, centers, ".3g", cmap="RdBu_r", vmin=-2.5, vmax=2.5)
    ax.figure.colorbar(image, ax=ax, label="Standard deviations from the mean", extend="both")
    name_ticks(ax.xaxis, fitted.column_names, **_SLANTED)
    whole_ticks(ax.yaxis)
    return ax


def convergence(model: Any, ax: Axes | None = None) -> Axes:
    """The inertia after each iteration over all rows."""
    fitted = model_of(model)
    name = "Minus the mean log-likelihood" if fitted.settings["method"] == "mixture" else "Inertia"
    history, ax = fitted.solution.history, canvas(ax, "Iteration", name)
    ax.plot(range(1, len(history) + 1), [step.inertia for step in history], "o-", c=INK, ms=3)
    ax.ticklabel_format(axis="y", useOffset=False)
    whole_ticks(ax.xaxis)
    return ax


def cross_tabulation(table: Any, ax: Axes | None = None) -> Axes:
    """What `metrics.cross_tabulation` returns, shaded by each cluster's share of a class."""
    counts, ax = table.to_numpy(), canvas(ax, "Cluster", "Class")
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    image = _heat_map(ax, shares, counts, ",d", cmap="Blues", vmin=0)
    ax.figure.colorbar(image, ax=ax, label="Share of the class")
    name_ticks(ax.xaxis, table.columns.tolist(), **_SLANTED if counts.shape[1] > 12 else {})
    name_ticks(ax.yaxis, table.index.tolist())
    return ax
