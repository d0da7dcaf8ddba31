"""The methods other than k-means, each beside its fastest peer."""

import warnings

import numpy as np
from scipy.spatial import KDTree

from benchmarks import sets
from benchmarks.measure import best_time, excess, figure, header, isolated, mean_ratio, row, times


def rows_of(name, n_rows=None, n_columns=None):
    """Rows from all over a set, or generated ones."""
    rng = np.random.default_rng(0)
    if name == "rings":
        angles, radii = rng.uniform(0, 2 * np.pi, n_rows), 0.5 + np.arange(n_rows) % 2 / 2
        rows = np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None]
        return rows + rng.normal(size=rows.shape) / 20
    if name in ("blobs", "normal"):
        means = rng.normal(size=(20, n_columns)) * (5 if name == "blobs" else 0)
        return means[np.arange(n_rows) % 20] + rng.normal(size=(n_rows, n_columns))
    if name == "uniform":
        return rng.random((n_rows, n_columns))
    rows = sets.load(name)
    chosen = rng.permutation(len(rows))[:n_rows] if n_rows else slice(None)
    return np.ascontiguousarray(rows[chosen, :n_columns])


def title(case):
    return "{} {:,} x {}".format(case[0], *rows_of(*case).shape)


def side_by_side(timer, peer, *arguments):
    return isolated(timer, "ours", *arguments), isolated(timer, peer, *arguments)


def _iteration_seconds(tool, case, k):
    import dkmeans

    rows = rows_of(*case)
    kind, options = (
        (dkmeans.KMedians, {}) if tool == "ours" else (dkmeans.KMeans, {"algorithm": "lloyd"})
    )
    model = kind(k, init=sets.start_for(rows, k), max_iter=20, tol=0, **options)
    return best_time(lambda: model.fit(rows), least=2)[0] / (model.n_iter_ + 1)


def kmedians():
    yield header("Input", "k", "k-medians (ms)", "Lloyd (ms)", "Ratio")
    for name, k in [
        ("retina_rgb", 16),
        ("flights", 8),
        ("lognormal6", 50),
        ("blobs32", 200),
        ("patches8x8", 64),
        ("fashion_mnist", 100),
    ]:
        ours, lloyd = side_by_side(_iteration_seconds, "lloyd", (name,), k)
        yield row(title((name,)), k, figure(1e3 * ours), figure(1e3 * lloyd), times(ours / lloyd))


def _pam(tool, case, k, metric):
    from scipy.spatial.distance import cdist

    rows, costs = rows_of(*case), []
    if tool == "ours":
        from dkmeans import KMedoids

        def fit(seed):
            return (
                KMedoids(k, metric=metric, method="pam", random_state=seed)
                .fit(rows)
                .medoid_indices_
            )
    else:
        from kmedoids import fasterpam
        from sklearn.metrics import pairwise_distances

        def fit(seed):
            matrix = pairwise_distances(
                rows, metric=metric, n_jobs=-1 if metric == "manhattan" else None
            )
            return fasterpam(matrix, k, random_state=seed).medoids

    seconds = []
    for seed in (0, *range(4)):
        took, medoids = best_time(lambda seed=seed: fit(seed), runs=1)
        distances = cdist(rows, rows[medoids], "cityblock" if metric == "manhattan" else metric)
        seconds, costs = [*seconds, took], [*costs, distances.min(axis=1).sum()]
    return np.median(seconds[1:]), np.mean(costs[1:])


def kmedoids():
    yield header("Input", "k", "Metric", "Ours (s)", "FasterPAM (s)", "Speed", "Our cost")
    ratios = []
    for case, k, metric in [
        (("flights", 2000), 10, "euclidean"),
        (("lognormal6", 10_000), 5, "euclidean"),
        (("flights", 10_000), 100, "manhattan"),
        (("patches8x8", 5000), 20, "euclidean"),
        (("tokens384", 5000), 50, "cosine"),
        (("fashion_mnist", 5000), 10, "euclidean"),
    ]:
        (ours, cost), (theirs, their_cost) = side_by_side(_pam, "peer", case, k, metric)
        ratios.append(theirs / ours)
        yield row(
            title(case),
            k,
            metric,
            figure(ours),
            figure(theirs),
            times(ratios[-1]),
            excess(cost, their_cost),
        )
    yield f"\n{mean_ratio(ratios)}."


def _mixture(tool, case, k, form):
    from sklearn import mixture

    import dkmeans

    warnings.simplefilter("ignore")
    rows = rows_of(*case)
    kind = dkmeans.GaussianMixture if tool == "ours" else mixture.GaussianMixture
    rows = rows if tool == "ours" else rows.astype(np.float64)  # It fails on some in float32.
    model = kind(k, covariance_type=form, max_iter=10, tol=0, random_state=0)
    if tool == "ours":
        model.fit(rows[:2000])
    return best_time(lambda: model.fit(rows))[0], model.score(rows)


def mixture():
    yield header(
        "Input",
        "k",
        "Form",
        "Ours (s)",
        "scikit-learn (s)",
        "Speed",
        "Mean log-likelihood: ours, theirs",
    )
    ratios = []
    for case, k, form in [
        (("blobs", 500_000, 2), 8, "full"),
        (("lognormal6", 300_000), 10, "full"),
        (("blobs32", 100_000), 20, "full"),
        (("patches8x8", 100_000), 8, "full"),
        (("blobs32", 100_000), 20, "tied"),
        (("patches8x8", 200_000), 32, "diag"),
        (("flights",), 16, "spherical"),
    ]:
        (ours, score), (theirs, their_score) = side_by_side(_mixture, "peer", case, k, form)
        ratios.append(theirs / ours)
        yield row(
            title(case),
            k,
            form,
            figure(ours),
            figure(theirs),
            times(ratios[-1]),
            f"{score:.3f}, {their_score:.3f}",
        )
    yield f"\n{mean_ratio(ratios)}."


def _dbscan(tool, case, eps):
    rows = rows_of(*case)
    if tool == "dbscan":
        from dbscan import DBSCAN

        rows = rows.astype(np.float64)
        seconds, (labels, cores) = best_time(lambda: DBSCAN(rows, eps, 10))
        return seconds, (int(cores.sum()), len(set(labels.tolist()) - {-1}))
    from sklearn import cluster

    import dkmeans

    model = (
        dkmeans.DBSCAN(eps, min_samples=10)
        if tool == "ours"
        else cluster.DBSCAN(eps, min_samples=10, n_jobs=-1)
    )
    model.fit(rows[:2000])
    seconds, _ = best_time(lambda: model.fit(rows))
    return seconds, (len(model.core_sample_indices_), int(model.labels_.max()) + 1)


def dbscan():
    yield header(
        "Input", "eps", "Core rows", "Clusters", "Ours (s)", "Peer", "Its time (s)", "Speed"
    )
    for case, eps, peer in [
        (("blobs", 1_000_000, 2), 0.03, "dbscan"),
        (("rings", 2_000_000), 0.02, "dbscan"),
        (("uniform", 1_000_000, 2), 0.0018, "dbscan"),
        (("blobs", 1_000_000, 3), 0.2, "dbscan"),
        (("retina_rgb",), 2.5, "dbscan"),
        (("lognormal6", 1_000_000, 4), 0.2, "dbscan"),
        (("blobs", 100_000, 5), 0.8, "dbscan"),
        (("blobs", 50_000, 64), 9, "scikit-learn"),
        (("patches8x8", 50_000), 0.03, "scikit-learn"),
        (("normal", 50_000, 64), 8, "scikit-learn"),
    ]:
        (ours, found), (theirs, expected) = side_by_side(_dbscan, peer, case, eps)
        differs = "" if found == expected else f" (peer: {expected[0]:,} and {expected[1]:,})"
        if differs:  # SciPy's tree settles who is right.
            rows = rows_of(*case).astype(np.float64)
            assert found[0] == (KDTree(rows).query(rows, [10], workers=-1)[0] <= eps).sum()
        yield row(
            title(case),
            f"{eps:.3g}",
            f"{found[0]:,}",
            f"{found[1]:,}{differs}",
            figure(ours),
            peer,
            figure(theirs),
            times(theirs / ours),
        )


def _spectral(tool, case, k, gamma):
    from sklearn.metrics import adjusted_rand_score

    warnings.simplefilter("ignore")
    rows = rows_of(*case)
    if tool == "ours":
        from dkmeans import SpectralClustering

        model, data = SpectralClustering(k, random_state=0), rows
    else:
        import dask.array
        from dask_ml.cluster import SpectralClustering

        model = SpectralClustering(k, gamma=gamma, random_state=0, persist_embedding=True)
        data = dask.array.from_array(rows, (len(rows) // 4, -1))
    seconds, labels = best_time(lambda: np.asarray(model.fit(data).labels_), least=2)
    return seconds, adjusted_rand_score(np.arange(len(rows)) % k, labels)


def spectral():
    yield header("Input", "k", "Ours (s)", "dask-ml (s)", "Speed", "Adjusted Rand: ours, theirs")
    for case, k, gamma in [
        (("rings", 100_000), 2, 50),
        (("rings", 1_000_000), 2, 50),
        (("blobs", 200_000, 16), 20, 0.02),
    ]:
        (ours, score), (theirs, their_score) = side_by_side(_spectral, "peer", case, k, gamma)
        yield row(
            title(case),
            k,
            figure(ours),
            figure(theirs),
            times(theirs / ours),
            f"{score:.3f}, {their_score:.3f}",
        )


def _agglomerative(tool, case, linkage):
    from sklearn import cluster

    import dkmeans

    rows, home = rows_of(*case), dkmeans if tool == "ours" else cluster
    model = home.AgglomerativeClustering(8, linkage=linkage)
    return best_time(lambda: model.fit(rows), least=2)[0]


def agglomerative():
    yield header("Input", "Linkage", "Ours (s)", "scikit-learn (s)", "Speed")
    for case, linkage in [
        (("flights", 8000), "ward"),
        (("flights", 8000), "single"),
        (("fashion_mnist", 4000), "average"),
    ]:
        ours, theirs = side_by_side(_agglomerative, "peer", case, linkage)
        yield row(title(case), linkage, figure(ours), figure(theirs), times(theirs / ours))
    yield row(
        title(("blobs32",)),
        "ward",
        figure(isolated(_agglomerative, "ours", ("blobs32",), "ward")),
        "too large",
        "",
    )
