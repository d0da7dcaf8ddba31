"""Breathing k-means (Fritzke 2020): add centres where error is high, then take as many away.

The centres that go are chosen by Ward's cost of merging, which needs no pass over the rows.
"""

from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.lloyd import State
from dkmeans.algorithms.measure import Ruler
from dkmeans.algorithms.sample import Problem
from dkmeans.algorithms.space import Space
from dkmeans.algorithms.tally import Clusters
from dkmeans.kernels.arrays import Floats

_DISTANCES_AT_ONCE = 2**18
_NUDGE = 0.01
_FRESH_RUN = 1  # A run's first pass has no bounds and totals every row, so it counts twice.


class Effort(NamedTuple):
    """How hard to search."""

    passes: float  # No new breath starts after this many.
    max_iter: int  # In each Lloyd run.
    tol: float
    patience: int  # Breaths in a row that may fail.


class Found(NamedTuple):
    clusters: Clusters
    cost: float
    passes: int

    @property
    def centers(self) -> Floats:
        return self.clusters.means


class Merge(NamedTuple):
    cost: float
    first: int
    second: int


def cheapest_merges(clusters: Clusters, space: Space, count: int) -> list[Merge]:
    """Up to `count` merges of distinct pairs, cheapest first."""
    means, weights = clusters.means, clusters.weights
    ruler, n_clusters = Ruler(means, space), len(means)
    partners, costs = np.empty(n_clusters, np.int64), np.empty(n_clusters)
    step = _DISTANCES_AT_ONCE // n_clusters + 1
    for start in range(0, n_clusters, step):
        some = np.arange(start, min(start + step, n_clusters))
        own = weights[some, None]
        ward = ruler.squares(means[some]) * (own * weights / np.maximum(own + weights, 5e-324))
        ward[some - start, some] = np.inf
        partners[some], costs[some] = ward.argmin(axis=1), ward.min(axis=1)
    merges: list[Merge] = []
    used: set[int] = set()
    for first in np.argsort(costs, kind="stable").tolist():
        second = int(partners[first])
        if len(merges) < count and first != second and used.isdisjoint((first, second)):
            merges.append(Merge(costs[first], first, second))
            used.update((first, second))
    return merges


def merged(clusters: Clusters, merges: list[Merge]) -> Clusters:
    """The clusters after the merges. Only their means and weights are kept up to date."""
    means, figures = clusters.means.copy(), clusters.figures.copy()
    kept = np.ones(len(means), bool)
    for _, first, second in merges:
        figures[0, first] += figures[0, second]
        means[first] += (means[second] - means[first]) * (
            figures[0, second] / (figures[0, first] or 1)
        )
        kept[second] = False
    return Clusters(means[kept], clusters.sizes[kept], figures[:, kept])


def breathe_in(
    clusters: Clusters, space: Space, depth: int, noise: float, rng: np.random.Generator
) -> Floats:
    """The means, and a twin close beside each of the `depth` with most error."""
    errors = clusters.about_means
    split = np.argsort(-errors * np.exp(noise * rng.standard_normal(len(errors))), kind="stable")[
        :depth
    ]
    spread = np.sqrt(errors[split] / np.maximum(clusters.weights[split], 5e-324) / space.n_columns)
    nudges = rng.standard_normal((depth, len(space.factors))) * _NUDGE * spread[:, None]
    nudges = np.divide(nudges, space.factors, out=np.zeros_like(nudges), where=space.factors > 0)
    means = clusters.means.copy()
    means[split] -= nudges
    return np.concatenate([means, clusters.means[split] + nudges])


def _breathe_out(clusters: Clusters, space: Space, n_clusters: int) -> Floats:
    while len(clusters.means) > n_clusters:
        clusters = merged(
            clusters, cheapest_merges(clusters, space, len(clusters.means) - n_clusters)
        )
    return clusters.means


def _settled(state: State) -> tuple[float, Clusters]:
    return float(state.final.about_means.sum()), state.final


def breathe(
    problem: Problem,
    centers: Floats,
    effort: Effort,
    rng: np.random.Generator,
    depth: int | None = None,
) -> Found:
    """Return centres that are at least as good."""
    space, n_clusters = problem.ledger.space, len(centers)
    state = problem.lloyd(centers, effort.max_iter, effort.tol)
    lowest, best = _settled(state)
    depth = depth or max(min(n_clusters // 2, 4), n_clusters // 8)
    passes, failures = state.n_passes + _FRESH_RUN, 0
    while depth and lowest > 0 and passes < effort.passes and failures <= effort.patience:
        more = breathe_in(best, space, depth, min(0.15 * failures, 0.6), rng)
        grown = problem.lloyd(more, effort.max_iter // 2, 3 * effort.tol, "keep")
        state = problem.lloyd(
            _breathe_out(_settled(grown)[1], space, n_clusters), effort.max_iter, effort.tol
        )
        passes += grown.n_passes + state.n_passes + 2 * _FRESH_RUN
        cost, clusters = _settled(state)
        if cost < lowest * (1 - effort.tol):
            failures = 0
        else:
            failures, depth = failures + 1, max(2 * depth // 3, min(depth, 1 + failures % 3))
        if cost < lowest:
            lowest, best = cost, clusters
    return Found(best, lowest, passes)
