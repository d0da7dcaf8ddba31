"""The gap statistic and the silhouette."""

import importlib

import numpy as np

from benchmarks import sets
from benchmarks.measure import best_time, figure, header, isolated, row, times

K_MAX, N_REFS = 10, 20


def _our_gap(sample_size, n_refs=N_REFS):
    import dkmeans

    rows, options = sets.load("flights"), {"sample_size": sample_size, "random_state": 0}
    dkmeans.gap_statistic(rows, 3, n_refs=4, **options)
    return best_time(
        lambda: dkmeans.gap_statistic(rows, K_MAX, n_refs=n_refs, **options).gap, least=2
    )


def _their_gap():
    from sklearn.cluster import KMeans

    rows, rng = sets.load("flights"), np.random.default_rng(0)

    def curve(some):
        return np.log([KMeans(k, random_state=0).fit(some).inertia_ for k in range(1, K_MAX + 1)])

    def gap():
        centred = rows - rows.mean(axis=0)
        sides = np.ptp(centred @ np.linalg.eigh(centred.T @ centred).eigenvectors, axis=0)
        references = [curve(rng.random(rows.shape, np.float32) * sides) for _ in range(N_REFS)]
        return np.mean(references, axis=0) - curve(rows)

    curve(rows[:1000])
    return best_time(gap, runs=1)


def _on_workers(count, sample_size):
    from distributed import Client

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with Client(n_workers=count, **options):
        return _our_gap(sample_size, n_refs=100)[0]


def _silhouette(module, name, **options):
    rows, metrics = sets.load(name)[:50_000], importlib.import_module(module)
    labels = np.argsort(np.argsort(rows[:, 0])) // 5000
    metrics.silhouette_score(rows[::50], labels[::50])
    return best_time(lambda: float(metrics.silhouette_score(rows, labels, **options)))


def table():
    yield header("Job", "dkmeans", "scikit-learn", "Ratio", "Largest difference")

    def line(job, ours, theirs):
        apart = f"{np.abs(ours[1] - theirs[1]).max():.1g}"
        return row(job, figure(ours[0]), figure(theirs[0]), times(theirs[0] / ours[0]), apart)

    theirs = isolated(_their_gap)
    yield line("Gap, by default", isolated(_our_gap, "auto"), theirs)
    yield line("Gap, on every row", isolated(_our_gap, None), theirs)
    for name in ("flights", "patches8x8"):
        both = (isolated(_silhouette, f"{tool}.metrics", name) for tool in ("dkmeans", "sklearn"))
        yield line(f"Silhouette of 50,000 rows of {name}", *both)
    yield "\nWith 100 references, on worker processes of one thread each:\n"
    yield header("Job", "One worker", "Two workers", "Share")
    for job, size in (("Gap, by default", "auto"), ("Gap, on every row", None)):
        one, two = (isolated(_on_workers, count, size) for count in (1, 2))
        yield row(job, figure(one), figure(two), f"{two / one:.2f}")
