"""Give centres to small, far groups that the sample missed, where that lowers the inertia."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dkmeans.algorithms.breathing import cheapest_merges, merged
from dkmeans.algorithms.draws import Drawn, WorstServed, derive_seed
from dkmeans.algorithms.heavy_tails import has_heavy_tails, searched_with
from dkmeans.algorithms.lloyd import Lloyd, State
from dkmeans.algorithms.measure import Ruler
from dkmeans.algorithms.nearest import Assigned
from dkmeans.algorithms.sample import Problem, chance_of_draw
from dkmeans.algorithms.tally import Clusters
from dkmeans.blocks import Block, RowBlocks, Stage
from dkmeans.kernels.arrays import Floats, padded

_UNSEEN_ROWS = 16  # "Far" is where the sample is expected to have fewer rows than this.
_MAX_CANDIDATES = 512
_HOPEFUL_SHARE = 0.25  # Of Ward's cost, which falls once the other centres have adjusted.
_MARGIN = 1.1  # For the error of estimates from samples.
_LEAST_GAIN = 5e-4  # Of the inertia: moving centres costs more reads.


def draw_size(n_columns: int, n_clusters: int) -> int:
    """A group that deserves a centre has a good part of 1/k of the cost, so these draws find it."""
    return max(min(max(64 * n_clusters, 2048), 2**19 // n_columns, 8192), 64)


@dataclass(frozen=True)
class SecondLook(Lloyd):
    """Lloyd's algorithm, whose first pass also draws the worst-served rows."""

    sample: Problem
    seed: int
    done_with_sample: Callable[[], None]

    def _drawing(self, n_clusters: int) -> WorstServed:
        return WorstServed(
            draw_size(self.ledger.space.n_columns, n_clusters), derive_seed(self.seed, "far")
        )

    def stage(self, state: State, *riders: Stage[Assigned, Any]) -> Stage[Block, list[Any]]:
        looks = [] if state.history else [self._drawing(len(state.centers))]
        return super().stage(state, *looks, *riders)

    def finalise(self, state: State, result: list[Any], rows: RowBlocks) -> State:
        after = super().finalise(state, result, rows)
        if state.history or not after.history:
            return after
        drawn = self._drawing(len(state.centers)).finalise(result[1])
        better = self._better_centers(after.final, drawn)
        best = after.final.means if better is None else better
        if has_heavy_tails(drawn, best, after.final, self.ledger):
            rival = searched_with(self.sample, drawn, state.centers, after.final, best, self.seed)
            better = better if rival is None else rival
        self.done_with_sample()
        if better is None:
            return after
        history = (self.record(after.final.about_means, after.final.weights),)
        return self.start(self.ledger.space.allowed(better))._replace(
            history=history, gain=1.0, n_scored=after.n_scored
        )

    def _better_centers(self, clusters: Clusters, drawn: Drawn) -> Floats | None:
        """The means, with some merged to free centres for far rows; None if that gains nothing."""
        space, n_clusters = self.ledger.space, len(clusters.means)
        far, gains = self._far_centers(drawn, n_clusters)
        if not len(gains):
            return None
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
        scale = clusters.weights.sum() / fewer.final.weights.sum()
        loss = scale * (fewer.cost - self._settle(clusters.means).cost)
        return float(max(loss, 0) + _LEAST_GAIN * clusters.about_means.sum())

    def _far_centers(self, drawn: Drawn, n_clusters: int) -> tuple[Floats, Floats]:
        """Centres for the far rows, best first, and the cost that each removes."""
        space, rate = self.ledger.space, self.sample.rows.n_rows / self.ledger.n_rows
        stands_for = np.ones(len(drawn.numbers))
        if len(stands_for) == self._drawing(n_clusters).count:
            stands_for /= chance_of_draw(drawn, drawn.weights * drawn.squared_distances)
        order = np.argsort(-drawn.squared_distances, kind="stable")
        order = order[np.cumsum(stands_for[order]) * rate <= _UNSEEN_ROWS]
        far = drawn.pick(order)
        weights = far.weights * stands_for[order] * self.ledger.weight_scale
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
                # The rows that a drawn one stands for had no say in the centre: leave it out.
                left = np.maximum(1 - members * weights / weights[members].sum(), 1e-9)
                unseen = np.maximum(distances - nearer / left**2, 0) * (left > 1e-6)
                own = weights / stands_for[order]
                gains.append((own * (distances - nearer) + (weights - own) * unseen).sum())
                distances = nearer
        best_first = np.argsort(gains, kind="stable")[::-1]
        return padded(np.reshape(centers, (-1, space.n_columns)))[best_first], np.array(gains)[
            best_first
        ]
