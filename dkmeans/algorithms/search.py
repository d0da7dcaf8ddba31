"""The default start: k-means++ and a local search on a weighted core, then on the sample.

Effort is counted in passes, and follows from the job's shape, so that the result never depends on
a clock.
"""

from dataclasses import replace

import numpy as np

from dkmeans.algorithms.breathing import Effort, breathe
from dkmeans.algorithms.draws import derive_seed, generator
from dkmeans.algorithms.hartigan import transferred
from dkmeans.algorithms.plusplus import plus_plus
from dkmeans.algorithms.sample import Problem
from dkmeans.kernels.arrays import Array, Floats
from dkmeans.kernels.seeding import TRIALS

_CORE_VALUES = 2**21
_ROUGH_CENTERS = 16
QUICK_ROWS_EACH = 128
_FIT_ROWS = 32  # For each centre: with fewer, a search would fit the core's noise.
_AMPLE_ROWS = 200  # With as many, and few clusters, the sample has little to add to the core.
_SMALL_ROWS = 2000
_SMALL_WORK = 2**21  # Rows times columns times clusters.
_SWAPS_EACH = 60
_SWAP_WORK = 2**27
_PAIR_WORK = 128  # What each pair of centres adds to a pass, in distance terms.
_FREE_WORK = 2**32  # Of distance terms: about a tenth of a second, which any job may spend.


def core_size(n_columns: int, n_clusters: int, rows_each: int = 1024) -> int:
    """The rows that seeding holds in memory at once."""
    wanted = min(max(rows_each * n_clusters, 4 * rows_each, 1024), _CORE_VALUES // n_columns, 2**16)
    return max(
        wanted, min(rows_each // 64 * n_clusters, 4 * _CORE_VALUES // n_columns), 4 * n_clusters
    )


def core_of(
    sample: Problem, n_clusters: int, seed: int, rows_each: int = 1024
) -> tuple[Array, Floats]:
    """The whole sample if it is small, or else a coreset, which has its rare, far rows too."""
    size = core_size(sample.rows.n_columns, n_clusters, rows_each)
    if sample.rows.n_rows <= 2 * size:
        return sample.uniform(2 * size, seed)
    rows, weights = sample.uniform(size // 4, derive_seed(seed, "rough"))
    weights = weights if weights.any() else weights[:0]
    rough = plus_plus(rows, weights, sample.ledger, min(n_clusters, _ROUGH_CENTERS), seed)
    return sample.coreset(rough, size, seed)


def search(sample: Problem, n_clusters: int, n_rows: int, seed: int) -> Floats:
    """Centres for an input of `n_rows`, of which this is the sample."""
    rows, weights = core_of(sample, n_clusters, seed)
    space, n_sample = sample.ledger.space, sample.rows.n_rows
    rng = generator(seed, "breathing")

    def seeds(number: int) -> Floats:
        # Greedy choices agree too often, so every other fresh start takes its draws as they come.
        trials = 1 if number % 2 else TRIALS
        return plus_plus(
            rows, weights, sample.ledger, n_clusters, derive_seed(seed, number), trials
        )

    if n_clusters == 1:
        return seeds(0)
    if len(rows) == n_rows and is_small(n_rows, space.n_columns, n_clusters):
        swaps = min(_SWAPS_EACH * n_clusters, _SWAP_WORK // (n_rows * (space.n_columns + 8)))
        return polish(sample, rows, weights, seeds(0), rng, swaps)

    tol = min(max(4e-3 / n_clusters, 2e-5), 1e-4)  # One centre's share shrinks as k grows.
    patience = min(n_clusters // 5, 4)  # With few centres, a fresh start is the better bet.
    row_passes = 40 * n_rows + 20 * n_sample

    def on(problem: Problem, passes: float, tol: float) -> Floats:
        """Breathe until that stalls, and spend what is left on fresh starts."""
        found = [breathe(problem, seeds(0), Effort(passes, 20, tol, patience + 1), rng)]
        while (left := passes - sum(each.passes for each in found)) > 0.3 * passes and found[
            -1
        ].cost:
            effort = Effort(left if patience else 0, 20, tol, patience)
            found.append(breathe(problem, seeds(len(found)), effort, rng))
        return min(found, key=lambda each: each.cost).centers

    # Long rows have more noise to fit, and a pass over them waits on memory.
    fit_rows = max(_FIT_ROWS, space.n_columns / 16)
    if fit_rows * n_clusters <= len(rows) < n_sample:
        centers = on(
            sample.of(rows, weights),
            min(40 + 12 * n_clusters, row_passes / 2 / len(rows), 400),
            3 * tol,
        )
        if n_clusters > 12 or len(rows) < _AMPLE_ROWS * n_clusters:
            effort = Effort(min(32 + n_clusters / 2, row_passes / 2 / n_sample, 120), 20, tol, 6)
            centers = breathe(sample, centers, effort, rng, depth=max(n_clusters // 32, 1)).centers
    else:
        free = (
            _FREE_WORK / n_clusters / (n_sample * (space.n_columns + 4) + _PAIR_WORK * n_clusters)
        )
        earned = min(row_passes / n_sample, 120)
        if fit_rows > _FIT_ROWS:
            earned, free = min(earned, 60), 0
        passes = min(max(earned, free), 300 + 120 * n_clusters, 1600)
        centers = on(sample, passes, tol / 3 if passes > 200 else tol)
    return sample.lloyd(centers, 100, tol / 3).final.means if n_sample < n_rows else centers


def is_small(n_rows: int, n_columns: int, n_clusters: int) -> bool:
    return n_rows <= _SMALL_ROWS and n_rows * n_columns * n_clusters <= _SMALL_WORK


def polish(
    problem: Problem,
    rows: Array,
    weights: Floats,
    centers: Floats,
    rng: np.random.Generator,
    n_swaps: int,
) -> Floats:
    """Random swaps and single-row transfers, which find what Lloyd's steps miss on few rows."""
    if problem.ledger.space.is_spherical:  # Transfers need the true means.
        flat = replace(problem.ledger.space, is_spherical=False)
        problem = replace(problem, ledger=replace(problem.ledger, space=flat))
    space, clusters = problem.ledger.space, problem.lloyd(centers, 0, 0, "keep").final
    if not clusters.weights.all():
        return centers
    if len(weights):
        rows, weights = rows[weights > 0], weights[weights > 0] * problem.ledger.weight_scale
    else:
        weights = np.ones(len(rows))
    swaps = rng.integers([[len(centers)], [len(rows)]], size=(2, n_swaps))
    return transferred(rows, weights, problem.labels(centers, rows), clusters, space, swaps)


def quick_search(sample: Problem, n_clusters: int, seed: int) -> Floats:
    """A start for mini-batch steps: the same search, cut short, and on the core alone."""
    size = core_size(sample.rows.n_columns, n_clusters, QUICK_ROWS_EACH)
    rows, weights = sample.uniform(size, seed)
    if sample.rows.n_rows * sample.rows.n_columns <= 4 * _CORE_VALUES or not weights.all():
        rows, weights = core_of(sample, n_clusters, seed, QUICK_ROWS_EACH)  # A pass costs little.
    centers = plus_plus(rows, weights, sample.ledger, n_clusters, seed)
    effort = Effort(min(_FREE_WORK * 8 / rows.size / n_clusters, 12 + n_clusters / 2), 6, 1e-3, 1)
    if len(rows) < min(_FIT_ROWS * n_clusters, sample.rows.n_rows):
        return centers
    return breathe(sample.of(rows, weights), centers, effort, generator(seed, "breathing")).centers
