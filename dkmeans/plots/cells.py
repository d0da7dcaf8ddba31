"""The clusters on a plane, with their Voronoi cells."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from scipy.spatial import Voronoi

from dkmeans.errors import SettingsError
from dkmeans.kernels.arrays import Floats
from dkmeans.plots.style import canvas, colours, model_of, preview_for

_MOST_NUMBERED = 40
_NOISE = (0.7, 0.7, 0.7, 1)
_MOST_PIXELS = 1000  # On a side.
_FAR = 100 * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])  # They close the outer cells.


def voronoi_cells(centers: Floats, factors: Floats, lows: Floats, highs: Floats) -> list[Floats]:
    """Each centre's cell where distance is scaled by `factors`: true between `lows` and `highs`."""
    lengths = (highs - lows) * factors
    # A column with no weight has next to none, so that the cells can be scaled back.
    scale = np.maximum(lengths / lengths.max(), 1e-6) / (highs - lows)
    diagram = Voronoi(np.concatenate([(centers - lows) * scale, _FAR]))
    regions = (diagram.regions[region] for region in diagram.point_region[: len(centers)])
    return [diagram.vertices[corners] / scale + lows for corners in regions]


def clusters(model: Any, X: Any = None, ax: Axes | None = None) -> Axes:
    """Some rows, coloured by cluster, and for k-means the centres' cells. Noise is grey.

    With one or two columns the cells are the true ones. With more, rows and centres are projected
    on two principal components. `X` may be left out for a fit that has a run store.
    """
    fitted = model_of(model)
    preview, space = preview_for(model, X), fitted.space
    points, centers, factors = preview.points, preview.centers, space.factors[:2]
    names = fitted.column_names
    if len(preview.shares):
        names = [
            f"PC{i + 1} ({share:.0%} of the variance)" for i, share in enumerate(preview.shares)
        ]
        factors = np.ones(2)
    elif space.n_columns == 1:
        names = [*names, "rows, in order"]
        points = np.column_stack([points[:, 0], np.linspace(-1, 1, len(points))])
    ax, both = canvas(ax, *names), np.concatenate([points, centers])
    margin = 0.04 * np.where(np.ptp(both, axis=0) > 0, np.ptp(both, axis=0), np.abs(both[0]) + 1)
    lows = both.min(axis=0) - margin
    highs = both.max(axis=0) + margin
    shades = np.vstack([colours(len(fitted.solution.sizes)), _NOISE])
    is_few = len(centers) <= _MOST_NUMBERED
    if fitted.has_cells:
        cells = PolyCollection(
            voronoi_cells(centers, factors, lows, highs),
            facecolors=shades[:-1] * [1, 1, 1, 0.1],
            edgecolors="#555",
            linewidths=0.6 if is_few else 0.2,
            rasterized=not is_few,
        )
        ax.add_collection(cells, autolim=False)
    size = 6 if is_few else 3
    ax.scatter(
        points[:, 0], points[:, 1], s=size, c=shades[preview.labels], linewidths=0, rasterized=True
    )
    badge = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0.5, "alpha": 0.85}
    for number, (x, y) in enumerate(centers if is_few else ()):
        ax.text(x, y, str(number), ha="center", va="center", size=8, bbox=badge)
    ax.set(xlim=(lows[0], highs[0]), ylim=(lows[1], highs[1]))
    if len(preview.shares):
        caution = ": these cells are not the true ones" * fitted.has_cells
        ax.set_title(f"A projection of {space.n_columns:,} columns{caution}", size=9)
    elif space.n_columns == 1:
        ax.set_yticks([])
    return ax


def label_map(labels: Any, ax: Axes | None = None) -> Axes:
    """An image's labels, or its fit's, thinned to a screen's worth. Of a stack, the first."""
    labels = getattr(labels, "labels_", labels)
    if labels.ndim < 2:
        raise SettingsError("Only an image's labels make a map: fit it with feature_dim.")
    image = labels[(0,) * (labels.ndim - 2)]
    step, (height, width) = -(-max(image.shape) // _MOST_PIXELS), image.shape
    shown, ax = np.asarray(image[::step, ::step]), canvas(ax, "", "")
    shades = np.vstack([colours(int(shown.max()) + 1), np.zeros(4)])  # The last is for -1.
    ax.imshow(shades[shown], interpolation="nearest", extent=(0, width, height, 0))
    return ax
