"""Starting centres, by name."""

from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.distinct import first_distinct
from dkmeans.algorithms.draws import derive_seed, generator
from dkmeans.algorithms.nearest import Assigning, Nearest
from dkmeans.algorithms.plusplus import plus_plus
from dkmeans.algorithms.sample import Problem
from dkmeans.algorithms.search import core_of, core_size, quick_search, search
from dkmeans.algorithms.tally import Tally
from dkmeans.kernels.arrays import Array, Floats, padded

_PARALLEL_ROUNDS = 5


@dataclass(frozen=True)
class Starts:
    """Makes starts from the whole input, its sample, and k distinct rows of it."""

    whole: Problem
    sample: Problem
    distinct: Array

    def make(self, name: str, n_clusters: int, seed: int) -> Floats:
        return {
            "auto": self._search,
            "quick": self._quick,
            "k-means++": self._plus_plus,
            "k-means||": self._parallel,
            "random": self._random,
            "partition": self._partition,
            "box": self._box,
        }[name](n_clusters, seed)

    def _search(self, n_clusters: int, seed: int) -> Floats:
        return search(self.sample, n_clusters, self.whole.rows.n_rows, seed)

    def _quick(self, n_clusters: int, seed: int) -> Floats:
        return quick_search(self.sample, n_clusters, seed)

    def _plus_plus(self, n_clusters: int, seed: int) -> Floats:
        rows, weights = core_of(self.sample, n_clusters, seed)
        return plus_plus(rows, weights, self.sample.ledger, n_clusters, seed)

    def _parallel(self, n_clusters: int, seed: int) -> Floats:
        """k-means|| (Bahmani et al. 2012): draw 2k rows by cost in each of a few passes."""
        whole, space = self.whole, self.whole.ledger.space
        candidates = self._random(1, seed)[:, : space.n_columns].astype(
            self.distinct.dtype, casting="unsafe"
        )
        for number in range(_PARALLEL_ROUNDS):
            drawn = whole.draw(
                Nearest(padded(candidates), space), 2 * n_clusters, derive_seed(seed, number)
            )
            candidates = np.concatenate([candidates, drawn.rows])
        centers = padded(candidates)
        tally = Tally(whole.ledger, centers)
        weights = tally.finalise(
            whole.rows.fold(Assigning(Nearest(centers, space), tally)), centers
        ).weights
        return search(whole.of(candidates, weights), n_clusters, len(candidates), seed)

    def _some_rows(self, n_clusters: int, seed: int) -> tuple[Array, Floats]:
        rows, weights = self.sample.uniform(core_size(self.distinct.shape[1], n_clusters), seed)
        return rows, weights if len(weights) else np.ones(len(rows))

    def _random(self, n_clusters: int, seed: int) -> Floats:
        """Forgy's start: distinct rows, each with a chance in proportion to its weight."""
        rows, weights = self._some_rows(n_clusters, seed)
        waits = generator(seed, "random").exponential(size=len(rows))
        order = np.argsort(-weights / waits, kind="stable")[: np.count_nonzero(weights)]
        rows = np.concatenate([rows[order], self.distinct])
        return padded(
            rows[first_distinct(rows, weights[:0], self.whole.ledger.space.factors, n_clusters)]
        )

    def _partition(self, n_clusters: int, seed: int) -> Floats:
        """The means of a random partition."""
        rows, weights = self._some_rows(n_clusters, seed)
        order = generator(seed, "partition").permutation(np.flatnonzero(weights))
        centers = self.distinct.astype(np.float64)
        for cluster in range(min(n_clusters, len(order))):
            members = order[cluster::n_clusters]
            centers[cluster] = np.average(rows[members], axis=0, weights=weights[members])
        return padded(centers)

    def _box(self, n_clusters: int, seed: int) -> Floats:
        values = self.whole.ledger.values
        return padded(
            generator(seed, "box").uniform(
                values.lows, values.highs, (n_clusters, len(values.lows))
            )
        )
