"""Which bounds a fit keeps, and how its centres are grouped. None of it changes a label."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.space import Space
from dkmeans.kernels.arrays import Array, Floats, Ints, OwnsArrays
from dkmeans.kernels.codes import code_words

_MIN_GROUP_SHIFT = 3
_GAP_COLUMNS = 16  # With more, centres are too close together for the half-distance test.


class Pruning(NamedTuple):
    """How many lower bounds each row keeps: none (Lloyd), one (Hamerly), or one a group (Elkan)."""

    n_bounds: int
    group_shift: int
    uses_gaps: bool


def _n_groups(n_clusters: int, shift: int) -> int:
    return -(-n_clusters >> shift)


def memo_bytes(n_columns: int, n_bounds: int) -> int:
    """What a row's codes, slots and bounds take."""
    return 4 * (code_words(n_columns) + 5 + n_bounds)


def choose_pruning(
    algorithm: str,
    n_rows: int,
    n_columns: int,
    n_clusters: int,
    row_bytes: float,
    is_long: bool = False,
) -> Pruning:
    """The bounds that suit the shape, and fit in `row_bytes` a row where any can."""
    words = code_words(n_columns)
    work = n_clusters * (words + 4)
    is_auto = algorithm not in ("lloyd", "hamerly", "elkan")
    if is_auto:
        # Bounds take some iterations to earn their keep, and the more, the cheaper a row is.
        is_cheap = work * n_rows < 2**21 or work < (300 if is_long else 1500 if words < 64 else 0)
        algorithm = (
            "lloyd" if is_cheap else "hamerly" if work < 2500 or n_clusters <= 16 else "elkan"
        )
    # A group must cost more to score than its bound costs to keep.
    shift = _MIN_GROUP_SHIFT
    while (words + 4) << shift < 512 and is_auto:
        shift += 1
    affordable = min(max(words, 32), (row_bytes - memo_bytes(n_columns, 0)) / 4)
    while algorithm == "elkan" and _n_groups(n_clusters, shift) > max(affordable, 2):
        shift += 1
    n_bounds = {"lloyd": 0, "hamerly": 1, "elkan": _n_groups(n_clusters, shift)}[algorithm]
    if n_bounds <= 1:  # Groups then only narrow the search in a close call.
        shift = 4 if words > 16 else 5
    uses_gaps = (
        n_bounds > 0 and n_clusters * 16 <= n_rows and (n_columns <= _GAP_COLUMNS or not is_auto)
    )
    return Pruning(n_bounds, shift, uses_gaps)


@dataclass(frozen=True)
class Grouping(OwnsArrays):
    """`labels` lists the clusters in slot order, with near centres in the same group."""

    pruning: Pruning
    labels: Ints

    @cached_property
    def key(self) -> tuple[Pruning, bytes]:
        return self.pruning, self.labels.tobytes()

    @cached_property
    def n_groups(self) -> int:
        return _n_groups(len(self.labels), self.pruning.group_shift)


def group_centers(centers: Floats, space: Space, pruning: Pruning) -> Grouping:
    members = np.arange(len(centers), dtype=np.int32)
    if pruning.n_bounds > 1:
        points = space.points(centers)
        points /= np.abs(points).max() or 1
        members = _halve(points.astype(np.float32), members, 1 << pruning.group_shift)
    return Grouping(pruning, members)


def _halve(points: Array, members: Ints, size: int) -> Ints:
    """Split along the widest direction, again and again, until each part is one group."""
    if len(members) <= size:
        return members
    spread = points[members] - points[members].mean(axis=0)
    axis = spread[np.einsum("ij,ij->i", spread, spread).argmax()]
    for _ in range(3):  # Power iteration; einsum starts no BLAS threads.
        axis = np.einsum("ij,i", spread, np.einsum("ij,j", spread, axis))
        axis /= np.abs(axis).max() or 1
    members = members[np.argsort(np.einsum("ij,j", spread, axis))]
    cut = -(-len(members) // (2 * size)) * size
    return np.concatenate(
        [_halve(points, members[:cut], size), _halve(points, members[cut:], size)]
    )
