"""Give centres to small, far groups that the sample missed, where that lowers the inertia."""

from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.breathing import cheapest_merges, merged
from dkmeans.algorithms.draws import Drawn, WorstServed, derive_seed
from dkmeans.algorithms.lloyd import State
from dkmeans.algorithms.measure import Ruler
from dkmeans.algorithms.sample import Problem, chance_of_draw
from dkmeans.algorithms.tally import Clusters
from dkmeans.kernels.arrays import Floats, padded

_UNSEEN_ROWS = 16  # "Far" is where the sample is expected to have fewer rows than this.
_MAX_CANDIDATES = 512
_HOPEFUL_SHARE = 0.25  # Of Ward's cost, which falls once the other centres have adjusted.
_MARGIN = 1.1  # For the error of estimates from samples.
_LEAST_GAIN = 5e-4  # Of the inertia: moving centres costs more reads.


def draw_size(n_columns: int, n_clusters: int) -> int:
    """A group that deserves a centre has about 1/k of the cost, so 8k draws find it."""
    return max(min(max(8 * n_clusters, 1024), 2**19 // n_columns, 8192), 64)


@dataclass(frozen=True)
class SecondLook:
    sample: Problem
    whole: Problem
    seed: int

    def stage(self, n_clusters: int) -> WorstServed:
        """The rider for the first pass over all rows."""
        return WorstServed(
            draw_size(self.whole.rows.n_columns, n_clusters), derive_seed(self.seed, "far")
        )

    def better_centers(self, clusters: Clusters, drawn: Drawn) -> Floats | None:
        """The means, with some merged to free centres for far rows; None if that gains nothing."""
        space, n_clusters = self.whole.ledger.space, len(clusters.means)
        far, gains = self._far_centers(drawn, n_clusters)
        merges = cheapest_merges(clusters, space, len(gains))
        costs = np.array([merge.cost for merge in merges])
        sure, hopeful = (
            int((gains[: len(costs)] > share * costs).sum()) for share in (1, _HOPEFUL_SHARE)
        )
        if not hopeful:
            return None
        for count in sorted({hopeful, sure} - {0}, reverse=True):
            settled = self._settle(merged(clusters, merges[:count]).means)
            if count == sure or gains[:count].sum() > _MARGIN * self._loss(clusters, settled):
                return np.concatenate([settled.centers, far[:count]])
        return None

    def _settle(self, centers: Floats) -> State:
        return self.sample.lloyd(centers, 50, 2e-5, "keep")

    def _loss(self, clusters: Clusters, fewer: State) -> float:
        """What all rows would lose with fewer centres, going by the sample."""
        assert fewer.clusters is not None
        scale = clusters.weights.sum() / fewer.clusters.weights.sum()
        loss = scale * (fewer.cost - self._settle(clusters.means).cost)
        return float(max(loss, 0) + _LEAST_GAIN * clusters.about_means.sum())

    def _far_centers(self, drawn: Drawn, n_clusters: int) -> tuple[Floats, Floats]:
        """Centres for the far rows, best first, and the cost that each removes."""
        space, rate = self.whole.ledger.space, self.sample.rows.n_rows / self.whole.rows.n_rows
        stands_for = np.ones(len(drawn.numbers))
        if len(stands_for) == self.stage(n_clusters).count:
            stands_for /= chance_of_draw(drawn, drawn.weights * drawn.squared_distances)
        order = np.argsort(-drawn.squared_distances, kind="stable")
        order = order[np.cumsum(stands_for[order]) * rate <= _UNSEEN_ROWS]
        far = drawn.pick(order)
        weights = far.weights * stands_for[order] * self.whole.ledger.weight_scale
        distances, gains = far.squared_distances, []
        centers: list[Floats] = []
        if len(order):
            candidates = far.rows[np.argsort(-far.priorities, kind="stable")[:_MAX_CANDIDATES]]
            to_candidates = Ruler(candidates, space).squares(far.rows)
            while len(centers) < min(n_clusters // 2, 64):
                savings = np.maximum(distances[:, None] - to_candidates, 0)
                members = savings[:, np.einsum("i,ij", weights, savings).argmax()] > 0
                if not members.any():
                    break
                centers.append(np.average(far.rows[members], axis=0, weights=weights[members]))
                nearer = np.minimum(
                    distances, Ruler(centers[-1][None], space).squares(far.rows)[:, 0]
                )
                gains.append((weights * (distances - nearer)).sum())
                distances = nearer
        return padded(np.reshape(centers, (-1, space.n_columns))), np.array(gains)
