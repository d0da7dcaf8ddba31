"""What a sweep must know of the data before any fit: its box, its samples, and what skews them."""

import math
from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.box import Boxing, principal_axes
from dkmeans.algorithms.draws import derive_seed, sample_numbers
from dkmeans.engine import Gathered
from dkmeans.errors import InputError
from dkmeans.fitting.prepare import Prepared
from dkmeans.kernels.arrays import Array, Floats, Longs
from dkmeans.sweep.pieces import LONGEST_SIDE

_SHOWN_ROWS = 1000
_DOMINANT_SHARE = 0.9
_TRIMMED_SHARE = 0.001
_STRETCH = 3  # Of the box's diagonal, by the trimmed rows.


def axes_sample_size(n_rows: int, n_columns: int) -> int:
    """The rows on which the principal axes are found."""
    return min(max(2**22 // n_columns, min(2**12, 2**24 // n_columns), 16), 2**19, n_rows)


class Outline(NamedTuple):
    sides: Floats  # Of the references' box, in its own units.
    log_scale: float  # Takes a reference's log cost to the user's units.
    log_weight: float  # Of all rows.
    samples: dict[int, tuple[Array, Floats]]  # By size.
    shown: Floats  # A few rows along the box's two longest sides, from its corner, in user units.
    remarks: list[str]


def outline(
    prepared: Prepared, reference: str, sizes: set[int], seed: int, is_scaled: bool
) -> Outline:
    """One pass, which finds the box and gathers a sample of each size."""
    engine, ledger, space = prepared.engine, prepared.ledger, prepared.ledger.space
    rows, weights = prepared.sample.take(np.arange(prepared.sample.n_rows))
    points = space.points(rows[weights > 0] if weights.any() else rows)
    axes = principal_axes(points.copy(), weights[weights > 0]) if reference == "pca" else None

    numbers = {size: _numbers(engine.n_rows, size, seed) for size in sizes}
    gathered = Gathered(
        np.unique(np.concatenate(list(numbers.values()))),
        engine.source,
        engine.weights is not None,
        None,
    )
    box = engine.fold(Boxing(ledger, axes), gathered)
    samples = {size: _picked(gathered, some) for size, some in numbers.items()}

    lengths = box.highs - box.lows
    longest = float(lengths.max())
    sides = (
        np.rint(lengths / longest * LONGEST_SIDE) if longest else np.array([float(LONGEST_SIDE)])
    )
    log_scale = (
        2 * math.log(longest / LONGEST_SIDE) - 2 * math.log(space.unit) if longest else -math.inf
    )
    along = points if axes is None else points @ axes.T
    widest = np.resize(np.argsort(-lengths, kind="stable")[:2], 2)
    shown = (along[:: len(along) // _SHOWN_ROWS + 1] - box.lows)[:, widest] / space.unit
    remarks = [] if is_scaled else _on_scales(points, engine.source.feature_names)
    return Outline(
        sides[sides > 0], log_scale, math.log(box.weight), samples,
        shown[:, : len(lengths)],
        remarks + _on_outliers(along, lengths),
    )  # fmt: skip


def _numbers(n_rows: int, size: int, seed: int) -> Longs:
    if size == n_rows:
        return np.arange(n_rows)
    return sample_numbers(n_rows, size, derive_seed(seed, "sweep", size))


def _picked(gathered: Gathered, numbers: Longs) -> tuple[Array, Floats]:
    rows, weights = gathered.rows, gathered.weights
    if len(numbers) < len(rows):
        places = np.searchsorted(gathered.numbers, numbers)
        rows, weights = rows[places], weights[places] if len(weights) else weights
    if len(weights) and not weights.any():
        raise InputError(
            f"So few rows have weight that a sample of {len(rows):,} has none. Leave out the rest."
        )
    return rows, weights


def _on_scales(points: Floats, names: tuple[str, ...] | None) -> list[str]:
    variances = points.var(axis=0)
    column = int(variances.argmax())
    if np.count_nonzero(variances) < 2 or variances[column] < _DOMINANT_SHARE * variances.sum():
        return []
    share = min(variances[column] / variances.sum(), 0.999)
    return [
        f"The columns' scales are unequal: column {repr(names[column]) if names else column} has"
        f" {math.floor(1000 * share) / 10}% of the variance or more, so it all but decides the"
        ' clusters. If the units differ, pass scale="standard" (--scale standard).'
    ]


def _on_outliers(along: Floats, lengths: Floats) -> list[str]:
    some = along[:: len(along) // 2**15 + 1]
    if len(some) < 20:
        return []
    cut = math.ceil(_TRIMMED_SHARE * len(some))
    ordered = np.sort(some, axis=0)
    usual, whole = (float(np.linalg.norm(x)) for x in (ordered[-1 - cut] - ordered[cut], lengths))
    if not 0 < _STRETCH * usual < whole:
        return []
    return [
        f"Outliers dominate the reference box: a few rows make it {whole / usual:,.0f} times as"
        " wide, which skews the gap and may give them clusters of their own. Consider removing"
        " them, or taking logarithms."
    ]
