"""k-means++ and the default search, on a sample of sparse rows."""

from typing import Any

import numpy as np

from dkmeans.algorithms.breathing import Effort, breathe
from dkmeans.algorithms.draws import generator
from dkmeans.algorithms.sparse import SparseRuler
from dkmeans.algorithms.starts import Starts
from dkmeans.kernels.arrays import Floats, padded

START_NAMES = ("auto", "k-means++", "random", "box")
_TRIALS = 8
_ROWS_EACH = 64
_EFFORT = Effort(passes=30, max_iter=12, tol=1e-4, patience=1)


class SparseStarts(Starts):
    def _plus_plus(self, n_clusters: int, seed: int) -> Floats:
        rows: Any
        rows, weights = self.sample.uniform(max(_ROWS_EACH * n_clusters, 4096), seed)
        weights = weights / weights.max() if weights.any() else np.ones(len(rows))
        rng, space = generator(seed, "k-means++"), self.sample.ledger.space
        chosen: list[int] = []
        nearest = np.full(len(rows), np.inf)
        for _ in range(n_clusters):
            costs = weights * nearest if chosen and (weights * nearest).any() else weights
            tried = rng.choice(len(rows), _TRIALS if chosen else 1, p=costs / costs.sum())
            after = np.minimum(
                SparseRuler(padded(rows[tried]), space).squares(rows), nearest[:, None]
            )
            best = int(np.einsum("i,ij", weights, after).argmin())
            chosen.append(int(tried[best]))
            nearest = after[:, best]
        return padded(rows[np.array(chosen)])

    def _search(self, n_clusters: int, seed: int) -> Floats:
        centers = self._plus_plus(n_clusters, seed)
        return breathe(self.sample, centers, _EFFORT, generator(seed, "breathing")).centers
