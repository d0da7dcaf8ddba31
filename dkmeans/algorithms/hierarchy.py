"""Agglomerative clustering, of the rows or of weighted micro-clusters that stand for them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms import landmarks
from dkmeans.algorithms.distinct import first_distinct
from dkmeans.algorithms.draws import WorstDistinct
from dkmeans.algorithms.linkage import tree_of
from dkmeans.algorithms.method import Method, Scene, State, ended
from dkmeans.algorithms.nearest import Assigning, Nearest
from dkmeans.algorithms.pairs import Pairs
from dkmeans.algorithms.space import Space
from dkmeans.algorithms.tally import Tally
from dkmeans.blocks import Needs
from dkmeans.kernels.arrays import Floats, Ints, padded

EXACT_ROWS, MICRO_CLUSTERS = 10_000, 2000
_FOR_FAR_ROWS = 16  # One micro-cluster in this many is for rows that the sample does not serve.


@dataclass(frozen=True)
class Hierarchy(Method):
    """A state has each leaf's place (`landmarks`) and figures, and the `tree` in SciPy's form."""

    n_clusters: int
    linkage: str
    distance_threshold: float | None
    n_micro_clusters: int | None
    metric: str = "euclidean"
    doing, takes_means = "Building the tree", True

    def _is_exact(self, n_rows: int) -> bool:
        return n_rows <= (self.n_micro_clusters or max(EXACT_ROWS, 4 * self.n_clusters))

    def n_seeds(self, n_rows: int) -> int:
        if self._is_exact(n_rows):
            return min(self.n_clusters, n_rows)
        return max(
            self.n_micro_clusters or max(MICRO_CLUSTERS, 4 * self.n_clusters), self.n_clusters
        )

    def sample_size(self, n_rows: int, n_columns: int) -> int:
        is_exact = self._is_exact(n_rows)
        return (
            n_rows if is_exact else landmarks.sample_size(n_rows, n_columns, self.n_seeds(n_rows))
        )

    def needs(self, n_rows: int, n_columns: int) -> Needs:
        leaves = n_rows if self._is_exact(n_rows) else self.n_seeds(n_rows)
        return Needs(
            0, shared=32 * leaves * n_columns, work_per_row=leaves * (n_columns + 4) / 150,
            between_passes=8.5 * leaves**2 + 32 * leaves * n_columns,
        )  # fmt: skip

    def labeller(self, centers: Floats, space: Space, extra: State) -> landmarks.ByLandmark:
        return landmarks.ByLandmark(centers, space, extra["landmarks"], extra["groups"], "leaf")

    def steps(self, scene: Scene, seed: int, state: State) -> Iterator[State]:
        if is_exact := self._is_exact(scene.rows.n_rows):
            state = _rows_as_leaves(scene)
        if not state:
            state = {"landmarks": self._micro_centers(scene, seed)}
            yield state
        if "leaf_means" not in state:
            state = _micro_clusters(scene, state["landmarks"])
            yield state
        leaves = (state["leaf_means"], state["leaf_weights"])
        pairs = Pairs(scene.space, self.metric)
        state = state | {"tree": tree_of(*leaves, pairs, self.linkage, scene.host)}
        groups, centers = cut(state, self.n_clusters, self.distance_threshold)
        yield ended("exact" if is_exact else "micro_clusters", centers, groups=groups, **state)

    def _micro_centers(self, scene: Scene, seed: int) -> Floats:
        count = self.n_seeds(scene.rows.n_rows)
        centers = landmarks.find_landmarks(scene, count - count // _FOR_FAR_ROWS, seed)
        stage = WorstDistinct(count - len(centers), seed)
        if not stage.count:
            return centers
        far = stage.finalise(
            scene.rows.fold(Assigning(Nearest(padded(centers), scene.space), stage))
        )
        both = np.concatenate([centers, far.rows])
        return both[first_distinct(both, both[:0], scene.space.factors, count)]


def _rows_as_leaves(scene: Scene) -> State:
    rows, weights = scene.rows.take(np.arange(scene.rows.n_rows))
    weights = weights if len(weights) else np.ones(len(rows))
    rows, weights = rows[weights > 0].astype(np.float64), weights[weights > 0]
    figures = {"leaf_sizes": np.ones(len(rows), np.int64), "leaf_squares": np.zeros(len(rows))}
    return {"landmarks": rows, "leaf_means": rows, "leaf_weights": weights} | figures


def _micro_clusters(scene: Scene, centers: Floats) -> State:
    """The figures of the rows that are nearest each centre. Centres that have no weight go."""
    ledger, anchors = scene.ledger, padded(centers)
    tally = Tally(ledger, anchors)
    clusters = tally.finalise(
        scene.rows.fold(Assigning(Nearest(anchors, scene.space), tally)), anchors
    )
    leaves = {
        "landmarks": centers,
        "leaf_means": clusters.means[:, : centers.shape[1]],
        "leaf_weights": clusters.weights / ledger.weight_scale,
        "leaf_sizes": clusters.sizes,
        "leaf_squares": ledger.unscaled(clusters.about_means),
    }
    return {name: values[clusters.weights > 0] for name, values in leaves.items()}


def cut(leaves: State, n_clusters: int, threshold: float | None) -> tuple[Ints, Floats]:
    """Each leaf's cluster, and the clusters' means. Copies of a row are never parted."""
    tree, n = leaves["tree"], len(leaves["tree"]) + 1
    n_merges = n - n_clusters if threshold is None else np.count_nonzero(tree[:, 2] < threshold)
    tops = np.arange(2 * n - 1)
    for merge in reversed(range(max(n_merges, np.count_nonzero(tree[:, 2] == 0)))):
        tops[int(tree[merge, 0])] = tops[int(tree[merge, 1])] = tops[n + merge]
    return landmarks.numbered_groups(tops[:n], leaves["leaf_means"], leaves["leaf_weights"])
