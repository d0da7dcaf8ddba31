"""The plots that belong to one method: DBSCAN's k-distances, and the dendrogram."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from dkmeans.errors import SettingsError
from dkmeans.fitting.family_settings import DensitySettings
from dkmeans.fitting.neighbours import k_distances
from dkmeans.fitting.settings import validate
from dkmeans.plots.style import ACCENT, INK, MUTED, canvas, colours, model_of, name_ticks


def k_distance(X: Any, min_samples: int = 5, ax: Axes | None = None, **settings: Any) -> Axes:
    """The least `eps` that makes each row a core row. A good one is where the curve turns up.

    It measures 1,000 rows against all the others. Further keywords are those of `DBSCAN`; an
    `eps` is drawn as a line.
    """
    asked = validate(DensitySettings, min_samples=min_samples, **settings)
    distances = k_distances(X, asked.model_copy(update={"checkpoint": None}))
    ax = canvas(ax, "Share of the rows", f"eps, for min_samples={min_samples}")
    ax.plot(np.arange(1, len(distances) + 1) / len(distances), distances, c=INK)
    if "eps" in settings:
        ax.axhline(asked.eps, c=ACCENT, ls="--", lw=1)
    ax.grid(alpha=0.3)
    return ax


def dendrogram(model: Any, n_branches: int = 30, ax: Axes | None = None) -> Axes:
    """The top of an agglomerative fit's tree, coloured by cluster, with the rows of each branch."""
    extra = model_of(model).solution.extra
    if "tree" not in extra:
        raise SettingsError("Only an agglomerative fit has a dendrogram.")
    tree, n_leaves = extra["tree"], len(extra["groups"])
    sizes, groups = extra["leaf_sizes"].tolist(), extra["groups"].tolist()
    children = tree[:, :2].astype(int).tolist()
    for a, b in children:
        sizes.append(sizes[a] + sizes[b])
        groups.append(groups[a] if groups[a] == groups[b] else -1)
    first_shown = len(sizes) - min(max(n_branches, 1), n_leaves) + 1
    branches, waiting = [], [len(sizes) - 1]
    while waiting:
        if (node := waiting.pop()) >= first_shown:
            waiting += children[node - n_leaves][::-1]
        else:
            branches.append(node)
    tops = {node: (float(place), 0.0) for place, node in enumerate(branches)}
    shades, lines, line_shades = colours(max(groups) + 1), [], []
    for node in range(first_shown, len(sizes)):
        pair, height = children[node - n_leaves], tree[node - n_leaves, 2]
        tops[node] = (tops[pair[0]][0] + tops[pair[1]][0]) / 2, height
        lines += [[tops[child], (tops[child][0], height), tops[node]] for child in pair]
        line_shades += [tuple(shades[groups[c]]) if groups[c] >= 0 else MUTED for c in pair]
    ax = canvas(ax, "Rows in each branch", "Height")
    ax.add_collection(LineCollection(lines, colors=line_shades, linewidths=1.3))
    ax.autoscale()
    ax.set_ylim(bottom=0)
    name_ticks(ax.xaxis, [f"{sizes[node]:,}" for node in branches], most=60, rotation=90)
    return ax
