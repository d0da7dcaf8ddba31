"""Greedy k-means++ (Arthur and Vassilvitskii 2007), on rows in memory."""

import numpy as np

from dkmeans.algorithms.draws import generator
from dkmeans.algorithms.tally import Ledger
from dkmeans.kernels.arrays import Array, Floats, aligned, padded, round_up
from dkmeans.kernels.seeding import RUN, TRIALS, greedy_seeds

_VALUES_AT_ONCE = 2**17


def plus_plus(
    rows: Array, weights: Floats, ledger: Ledger, n_clusters: int, seed: int, trials: int = TRIALS
) -> Floats:
    """Choose rows one by one: the best of several, drawn by their cost to those chosen so far."""
    (n_rows, n_columns), space = rows.shape, ledger.space
    discount = max(1 - n_rows / ledger.n_rows, 0.0)
    size = round_up(n_rows, RUN)
    points = aligned((size // RUN, n_columns, RUN), np.float32)
    step = round_up(_VALUES_AT_ONCE // n_columns + 1, RUN)
    for start in range(0, n_rows, step):
        some = np.zeros((min(step, size - start), n_columns), np.float32)
        some[: n_rows - start] = space.points(rows[start : start + step]) * 2.0**-8
        points[start // RUN : (start + step) // RUN] = some.reshape(-1, RUN, n_columns).transpose(
            0, 2, 1
        )
    scaled = aligned((size,), np.float32)
    scaled[:n_rows] = weights / weights.max() if len(weights) else 1
    chosen = np.empty(n_clusters, np.int64)
    uniforms = generator(seed, "k-means++").random((n_clusters, trials)).repeat(TRIALS // trials, 1)
    greedy_seeds(
        points, scaled, uniforms,
        discount, chosen,
        scaled.copy(), aligned((TRIALS, size), np.float32), np.empty((TRIALS, RUN), np.float32),
        np.empty(size // RUN), np.empty((n_columns, TRIALS), np.float32),
        np.empty(TRIALS, np.int64),
    )  # fmt: skip
    return padded(rows[chosen])
