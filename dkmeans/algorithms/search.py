"""The default start: k-means++ and breathing on a weighted core, then Lloyd on the sample."""

from dkmeans.algorithms.breathing import Effort, breathe
from dkmeans.algorithms.draws import derive_seed, generator
from dkmeans.algorithms.plusplus import plus_plus
from dkmeans.algorithms.sample import Problem
from dkmeans.kernels.arrays import Array, Floats

_CORE_VALUES = 2**21
_ROUGH_CENTERS = 16


def core_size(n_columns: int, n_clusters: int) -> int:
    """The rows that seeding holds in memory at once."""
    return max(min(max(256 * n_clusters, 2**12), _CORE_VALUES // n_columns, 2**17), 4 * n_clusters)


def core_of(sample: Problem, n_clusters: int, seed: int) -> tuple[Array, Floats]:
    """The whole sample if it is small, or else a coreset, which has its rare, far rows too."""
    size = core_size(sample.rows.n_columns, n_clusters)
    if sample.rows.n_rows <= 2 * size:
        return sample.uniform(2 * size, seed)
    rows, weights = sample.uniform(size // 4, derive_seed(seed, "rough"))
    weights = weights if weights.any() else weights[:0]
    rough = plus_plus(rows, weights, sample.ledger.space, min(n_clusters, _ROUGH_CENTERS), seed)
    return sample.coreset(rough, size, seed)


def search(sample: Problem, n_clusters: int, n_rows: int, seed: int) -> Floats:
    """Centres for an input of `n_rows`, of which this is the sample."""
    rows, weights = core_of(sample, n_clusters, seed)
    centers = plus_plus(rows, weights, sample.ledger.space, n_clusters, seed)
    is_enough = len(rows) >= 32 * n_clusters
    core = sample.of(rows, weights) if is_enough and len(rows) < sample.rows.n_rows else sample
    centers = breathe(core, centers, Effort(300, 20, 3e-4, 4), generator(seed, "breathing"))
    if sample.rows.n_rows < n_rows:
        state = sample.lloyd(centers, 100, 2e-5)
        assert state.clusters is not None
        centers = state.clusters.means
    return centers
