"""The box around the rows, along the columns or along the principal components."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.exact import exact_sums
from dkmeans.algorithms.survey import checked_weight_range
from dkmeans.algorithms.tally import Ledger
from dkmeans.blocks import Block, Memo
from dkmeans.kernels.arrays import Floats

_POINT_BITS = 24
_VALUES_AT_ONCE = 2**16


def principal_axes(points: Floats, weights: Floats) -> Floats:
    """Unit vectors as rows, from the direction of most variance down. Spoils `points`."""
    weights = weights / weights.max() if weights.any() else np.ones(len(points))
    points -= weights @ points / weights.sum()
    points *= np.sqrt(weights)[:, None]
    is_wide = len(points) < points.shape[1]
    return np.linalg.svd(points if is_wide else points.T @ points, full_matrices=False).Vh


class Box(NamedTuple):
    """Bounds along each axis, in the space's units, on the rows that have weight."""

    lows: Floats
    highs: Floats
    weight: Fraction


@dataclass(frozen=True)
class Boxing:
    """The stage that finds the box. With no `axes`, they are the columns."""

    ledger: Ledger
    axes: Floats | None

    def chunk(self, block: Block, so_far: Box | None, memo: Memo | None) -> Box:
        weight = Fraction(len(block.rows))
        if len(block.weights):
            weight = exact_sums(block.weights[:, None], checked_weight_range(block))[0]
        # Whole numbers multiply exactly, so no BLAS can round a row by its place in a block.
        space, values = self.ledger.space, self.ledger.values
        extent = ((values.highs - values.lows) * space.factors[: space.n_columns]).max() or 1
        step = extent / 2**_POINT_BITS
        length = 2 ** (52 - _POINT_BITS - math.ceil(math.log2(space.n_columns) / 2))
        axes = None if self.axes is None else np.rint(self.axes * length)
        lows, highs = np.array(np.inf), np.array(-np.inf)
        size = max(_VALUES_AT_ONCE // space.n_columns, 256)
        for start in range(0, len(block.rows), size):
            _, rows, weights, *_ = block.cut(start, start + size)
            grid = np.rint(space.points(rows[weights > 0] if len(weights) else rows) / step).T
            along = np.ascontiguousarray(grid) if axes is None else axes @ grid / length
            lows = np.minimum(lows, along.min(axis=1, initial=np.inf))
            highs = np.maximum(highs, along.max(axis=1, initial=-np.inf))
        found = Box(lows * step, highs * step, weight)
        return found if so_far is None else self.combine(so_far, found)

    def combine(self, first: Box, second: Box) -> Box:
        return Box(
            np.minimum(first.lows, second.lows),
            np.maximum(first.highs, second.highs),
            first.weight + second.weight,
        )
