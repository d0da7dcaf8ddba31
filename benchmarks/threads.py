"""How fits scale over this machine's cores."""

import os

import numpy as np

from benchmarks.measure import best_time, figure, header, isolated, row, times
from benchmarks.wide_inputs import grouped

COUNTS = [count for count in (1, 2, 4, 8, 16, 32, 64) if count <= len(os.sched_getaffinity(0))]
COUNTS = COUNTS[: int(os.environ.get("DKMEANS_BENCHMARK_THREADS", 64)).bit_length()]
CASES = [
    ("KMeans", 4_000_000, 64, 256, "20 iterations"),
    ("KMeans", 20_000_000, 3, 16, "20 iterations"),
    ("KMeans", 4_000_000, 64, 64, "default"),
    ("KMedians", 4_000_000, 16, 16, "default"),
    ("KMedoids", 10_000, 64, 16, "default"),
    ("GaussianMixture", 2_000_000, 16, 12, "default"),
    ("DBSCAN", 4_000_000, 3, 0.05, "default"),
]


def _seconds(is_ours, name, n_rows, n_columns, k, way):
    import sklearn.cluster
    from threadpoolctl import threadpool_limits

    import dkmeans

    rows, kind = grouped(n_rows, n_columns), getattr(dkmeans if is_ours else sklearn.cluster, name)
    options = {} if name == "DBSCAN" else {"random_state": 0}
    options |= {} if way == "default" else {"init": rows[:k], "max_iter": 20, "tol": 0}
    kind(k, **options).fit(rows[:2000])
    if not is_ours:
        with threadpool_limits(COUNTS[-1]):
            return best_time(lambda: kind(k, **options).fit(rows))[0]
    seconds, first = [], None
    for count in COUNTS:
        took, model = best_time(lambda n=count: kind(k, n_threads=n, **options).fit(rows), 3)
        first = first or model
        assert np.array_equal(model.labels_, first.labels_)
        seconds.append(took)
    return seconds


def table():
    yield header("Fit", "Input", *COUNTS, "Gain", f"scikit-learn on {COUNTS[-1]}")
    for case in CASES:
        name, n_rows, n_columns, k, way = case
        seconds = isolated(_seconds, True, *case)
        peer = name == "KMeans" and isolated(_seconds, False, *case)
        gain, shape = times(seconds[0] / seconds[-1]), f"{n_rows:,} x {n_columns}"
        yield row(f"`{name}({k})`, {way}", shape, *map(figure, seconds), gain, figure(peer or None))
