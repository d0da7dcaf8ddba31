"""Search again where a few rows have much of the inertia: a sample then misleads throughout."""

import numpy as np

from dkmeans.algorithms.draws import Drawn, derive_seed
from dkmeans.algorithms.nearest import Nearest
from dkmeans.algorithms.sample import Problem, shortened, squares_to, weights_beside
from dkmeans.algorithms.search import core_size, search
from dkmeans.algorithms.tally import Clusters, Ledger
from dkmeans.kernels.arrays import Floats

_HEAVY_SHARE = 0.2  # Of the inertia, in rows so costly that they were sure to be drawn.
_CLEAR_GAIN = 0.95  # A search fits its own rows a little better than it does the rest.


def has_heavy_tails(drawn: Drawn, centers: Floats, clusters: Clusters, ledger: Ledger) -> bool:
    """Whether the rows that cost most in the pass that gave `clusters` still do at `centers`."""
    if len(centers) == 1 or not len(drawn.numbers):
        return False
    sure = drawn.pick(
        np.flatnonzero(drawn.weights * drawn.squared_distances > drawn.priorities[-1])
    )
    if not len(sure.numbers):
        return False
    weights = sure.weights * ledger.weight_scale
    rest = clusters.about_centers.sum() - (weights * sure.squared_distances).sum()
    left = (weights * squares_to(Nearest(centers, ledger.space), sure.rows)).sum()
    return bool(left > _HEAVY_SHARE * (rest + left))


def searched_with(
    sample: Problem, drawn: Drawn, centers: Floats, clusters: Clusters, best: Floats, seed: int
) -> Floats | None:
    """Centres that beat `best`, or None. A pass at `centers` gave `drawn` and `clusters`."""
    seed = derive_seed(seed, "tails")
    core = _stand_in(sample, drawn, centers, clusters, seed)
    found = search(core, len(best), sample.ledger.n_rows, seed)
    new, old = (core.lloyd(start, 10, 1e-3, "keep").cost for start in (found, best))
    return found if new < _CLEAR_GAIN * old else None


def _stand_in(
    sample: Problem, drawn: Drawn, centers: Floats, clusters: Clusters, seed: int
) -> Problem:
    """The drawn rows, some of the sample, and the centres, weighted to stand for the whole."""
    ledger, (k, n_columns) = sample.ledger, (len(centers), sample.ledger.space.n_columns)
    even, weights = sample.uniform(core_size(n_columns, k) // 2, seed)
    rows = np.concatenate([even, drawn.rows[:-1]])
    own = np.concatenate([weights if len(weights) else np.ones(len(even)), drawn.weights[:-1]])
    others = (
        weights_beside(even, weights, drawn, Nearest(centers, ledger.space), ledger.n_rows) - own
    )
    # Each cluster's weight is known. Its centre takes any that the draws have missed.
    labels, others = sample.labels(centers, rows), np.maximum(others, 0)
    left = np.maximum(clusters.weights / ledger.weight_scale - np.bincount(labels, own, k), 0)
    claimed = np.bincount(labels, others, k)
    others *= np.minimum(np.divide(left, claimed, out=np.ones(k), where=claimed > 0), 1)[labels]
    return sample.of_points(
        np.concatenate([rows, centers[:, :n_columns].astype(rows.dtype)]),
        shortened(np.concatenate([own + others, np.maximum(left - claimed, 0)])),
    )
