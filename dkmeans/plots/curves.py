"""The criteria of a sweep, by k."""

import numpy as np
from matplotlib.axes import Axes

from dkmeans.kernels.arrays import Floats
from dkmeans.plots.style import ACCENT, INK, MUTED, canvas, whole_ticks
from dkmeans.sweep.results import Choice, Gap


def _curve(result: Gap | Choice, name: str, title: str, ax: Axes | None) -> Axes:
    found, ax = _gap(result), canvas(ax, "k", title)
    values = _finite(found.columns()[name])
    ax.axvline(result.k, color=ACCENT, linestyle="--", linewidth=1, label=f"k = {result.k}")
    ax.plot(found.ks, values, "o-", color=INK, markersize=4 if len(values) <= 40 else 2)
    ax.legend(frameon=False)
    whole_ticks(ax.xaxis)
    return ax


def _gap(result: Gap | Choice) -> Gap:
    return result.gap if isinstance(result, Choice) else result


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)


def gap(result: Gap | Choice, ax: Axes | None = None) -> Axes:
    """The gap curve, with its s' bars and the chosen k."""
    found, ax = _gap(result), _curve(result, "gap", "Gap, with s' bars", ax)
    ax.errorbar(found.ks, _finite(found.gap), found.se, fmt="none", ecolor=INK, capsize=2)
    return ax


def elbow(result: Gap | Choice, ax: Axes | None = None) -> Axes:
    """The sum of squares within clusters, for the data and for the references."""
    found, ax = _gap(result), _curve(result, "within_ss", "Within sum of squares", ax)
    expected = np.exp(found.reference_log_w.mean(axis=0))
    ax.plot(found.ks, expected, color=MUTED, label="references")
    if expected.all():
        ax.set_yscale("log", nonpositive="mask")
    ax.legend(frameon=False)
    return ax


def silhouette(result: Gap | Choice, ax: Axes | None = None) -> Axes:
    """The mean silhouette by k."""
    return _curve(result, "silhouette", "Mean silhouette", ax)


def calinski_harabasz(result: Gap | Choice, ax: Axes | None = None) -> Axes:
    """The Calinski-Harabasz index by k."""
    return _curve(result, "calinski_harabasz", "Calinski-Harabasz", ax)


def reference(result: Gap | Choice, ax: Axes | None = None) -> Axes:
    """Some of the data, and beside it as much of a reference, on the box's two longest sides."""
    ax = canvas(ax, "", "")
    ax.set_axis_off()
    first = None
    shown = zip(_gap(result).shown, ("Data", "A reference"), (INK, MUTED), strict=True)
    for place, (points, title, colour) in enumerate(shown):
        half = ax.inset_axes((0.51 * place, 0, 0.49, 0.92), sharex=first, sharey=first)
        heights = points[:, 1] if points.shape[1] > 1 else np.arange(len(points))
        half.scatter(points[:, 0], heights, s=5, color=colour, linewidths=0, rasterized=True)
        half.set(title=title, xticks=[], yticks=[])
        first = first or half
    return ax
