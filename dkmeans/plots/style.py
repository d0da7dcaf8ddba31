"""What the plots share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from dkmeans.errors import SettingsError
from dkmeans.fitting.apply import glimpse
from dkmeans.fitting.model import Model
from dkmeans.fitting.neighbours import preview_of_labelled
from dkmeans.fitting.preview import Preview, preview_with
from dkmeans.kernels.arrays import Floats

INK, ACCENT, MUTED = "#1f5fa8", "#c8472b", "#8a8f98"
SIZE = (4.8, 3.4)  # Inches: small, so that the lettering is still legible on a phone.
_LONGEST_NAME = 22
_MOST_NAMES = 24


def canvas(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
    ax.set_xlabel(short(x_label, 50), parse_math=False)
    ax.set_ylabel(short(y_label, 36), parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def short(name: object, length: int = _LONGEST_NAME) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= length else f"{text[: length - 1]}…"


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(nbins="auto", integer=True, min_n_ticks=1))


def name_ticks(axis: Axis, names: Sequence[object], most: int = _MOST_NAMES, **text: Any) -> None:
    """Name each place, or every few. Names are the user's, so they are never read as formulas."""
    places = range(0, len(names), -(-len(names) // most))
    size = 9 if len(places) <= 12 else 7
    axis.set_ticks(places, [short(names[i]) for i in places], parse_math=False, size=size, **text)


def colours(k: int) -> Floats:
    palette = colormaps["tab10"](range(10)) if k <= 10 else colormaps["tab20"](range(20))
    return np.resize(palette, (k, 4))


def model_of(fitted: Any) -> Model:
    """The model in an estimator or a choice."""
    return fitted if isinstance(fitted, Model) else getattr(fitted, "model", fitted)._fitted()


def preview_for(fitted: Any, X: Any) -> Preview:
    model = model_of(fitted)
    if X is not None and model.settings["method"] == "dbscan":
        return preview_of_labelled(model, X, fitted.labels_)
    if X is not None:
        return preview_with(glimpse(model, X), model.labeller)
    if model.preview is None:
        raise SettingsError("Pass the rows as X: only a fit with a checkpoint keeps any to draw.")
    return model.preview
