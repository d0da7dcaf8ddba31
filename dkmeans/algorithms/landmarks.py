"""Landmarks: many k-means centres that stand for the rows, and labels that go by way of them."""

from functools import cached_property

import numpy as np

from dkmeans.algorithms.draws import derive_seed
from dkmeans.algorithms.measure import Labeller, fill_labels
from dkmeans.algorithms.method import Scene
from dkmeans.algorithms.nearest import Nearest, position_order
from dkmeans.algorithms.plusplus import plus_plus
from dkmeans.algorithms.space import Space
from dkmeans.blocks import Block
from dkmeans.kernels.arrays import Array, Floats, Ints, padded

_ROWS_EACH = 48
_SEEDING_ROWS_EACH = 4
_ITERATIONS = 6


def sample_size(n_rows: int, n_columns: int, n_landmarks: int) -> int:
    return min(n_rows, n_landmarks * max(min(_ROWS_EACH, 2**24 // n_columns // n_landmarks), 8))


def find_landmarks(scene: Scene, count: int, seed: int) -> Floats:
    """At most `count`, from the sample. They need only be near the rows, not the best centres."""
    starts, n_columns = scene.starts, scene.rows.n_columns
    if len(starts.distinct) < count:
        return starts.distinct.astype(np.float64)
    rows, weights = starts.sample.uniform(_SEEDING_ROWS_EACH * count, derive_seed(seed, "seeds"))
    # The distinct rows see to it that there are enough.
    rows = np.concatenate([rows, starts.distinct])
    weights = np.concatenate(
        [
            weights > 0 if len(weights) else np.ones(len(rows) - len(starts.distinct)),
            np.full(len(starts.distinct), 2.0**-10),
        ]
    )
    centers = plus_plus(rows, weights, scene.ledger, count, seed)
    return starts.sample.lloyd(centers, _ITERATIONS, 1e-3, "keep").final.means[:, :n_columns].copy()


def numbered_groups(groups: Array, means: Floats, weights: Floats) -> tuple[Ints, Floats]:
    """Groups of landmarks, numbered in the order of their means; and those means."""
    groups = np.unique(groups, return_inverse=True)[1]
    firsts = means[np.unique(groups, return_index=True)[1]]
    sums = np.zeros(firsts.shape)
    np.add.at(sums, groups, (means - firsts[groups]) * weights[:, None])
    totals = np.bincount(groups, weights)
    centers = firsts + sums / np.where(totals > 0, totals, 1)[:, None]
    order = position_order(centers)
    return np.argsort(order).astype(np.int32)[groups], centers[order]


class ByLandmark(Labeller):
    """A row has the cluster of its nearest landmark."""

    takes_sparse = False

    def __init__(
        self, centers: Floats, space: Space, landmarks: Floats, groups: Ints, detail: str | None
    ) -> None:
        super().__init__(centers, space)
        self.landmarks, self.groups, self._detail = landmarks, groups, detail

    @property
    def detail(self) -> str | None:  # type: ignore[override]
        return self._detail

    @cached_property
    def _nearest_landmark(self) -> Nearest:
        return Nearest(padded(self.landmarks), self.space)

    def fill_detail(self, block: Block, out: Ints) -> None:
        fill_labels(self._nearest_landmark, block, out)

    def fill(self, block: Block, out: Ints) -> None:
        self.fill_detail(block, out)
        self.groups.take(out, out=out, mode="clip")

    def measure(self, block: Block, kept: Array | None = None) -> dict[str, Array]:
        self.fill_detail(block, leaves := np.empty(len(block.rows), np.int32))
        return {"labels": self.groups[leaves]} | ({self.detail: leaves} if self.detail else {})
