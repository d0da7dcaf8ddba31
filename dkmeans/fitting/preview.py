"""A few rows on a plane: what a run keeps so that it can be drawn without its input."""

from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.draws import generator
from dkmeans.algorithms.measure import Labeller
from dkmeans.algorithms.space import Space
from dkmeans.blocks import Block
from dkmeans.kernels.arrays import Array, Floats, Ints

_POWER_STEPS = 8


class Preview(NamedTuple):
    """One or two columns are kept as they are. More are projected on two principal components."""

    points: Floats  # (rows, 2)
    labels: Ints
    centers: Floats  # (clusters, 2)
    shares: Floats  # Of the variance, along each axis of a projection; empty if it is none.
    spreads: Floats  # Each column's standard deviation, in the input's units.


def preview_size(n_columns: int) -> int:
    return min(max(2**20 // n_columns, min(2**22 // n_columns, 256), 16), 2048)


def preview_with(rows: Array, labeller: Labeller) -> Preview:
    labels = labeller.labels(Block(0, rows, np.zeros(0)))
    return preview_of(rows, labels, labeller.centers, labeller.space)


def preview_of(rows: Array, labels: Ints, centers: Floats, space: Space) -> Preview:
    spreads = rows.std(axis=0, dtype=np.float64)
    if space.n_columns <= 2:
        flat, flat_centers = (np.zeros((len(some), 2)) for some in (rows, centers))
        flat[:, : space.n_columns], flat_centers[:, : space.n_columns] = rows, centers
        return Preview(flat, labels, flat_centers, np.zeros(0), spreads)
    points = space.points(rows)
    middle = points.mean(axis=0)
    points -= middle
    axes = generator("preview").standard_normal((space.n_columns, 2))
    for _ in range(_POWER_STEPS):
        axes = np.linalg.qr(points.T @ (points @ axes)).Q
    flat = points @ axes
    shares = (flat**2).sum(axis=0) / (np.vdot(points, points) or 1)
    flat_centers = (space.points(centers) - middle) @ axes
    return Preview(flat / space.unit, labels, flat_centers / space.unit, shares, spreads)
