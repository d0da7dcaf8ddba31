from unittest import mock

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from sklearn import cluster

import dkmeans
from dkmeans import DBSCAN, SettingsError
from dkmeans.algorithms import density
from tests.helpers import blobs


def small_tiles(size=2**12):
    return mock.patch.multiple(density, _CACHED_TILE=size, _SPILLED_TILE=size)


def assert_as_scikit_learn(rows, weights=None, **options):
    ours = DBSCAN(**options).fit(rows, sample_weight=weights)
    algorithm = "brute" if options.get("metric") == "cosine" else "kd_tree"
    theirs = cluster.DBSCAN(algorithm=algorithm, **options).fit(
        rows.astype(float), sample_weight=weights
    )
    cores, labels = theirs.core_sample_indices_, theirs.labels_.copy()
    np.testing.assert_array_equal(ours.core_sample_indices_, cores)
    borders = np.setdiff1d(np.flatnonzero(labels >= 0), cores)
    if len(borders):  # scikit-learn gives these to whichever cluster comes to them first.
        metric = {"manhattan": "cityblock", "cosine": "cosine"}.get(
            options.get("metric"), "sqeuclidean"
        )
        labels[borders] = labels[cores[cdist(rows[borders], rows[cores], metric).argmin(axis=1)]]
    np.testing.assert_array_equal(ours.labels_, labels)
    np.testing.assert_array_equal(ours.cluster_sizes_, np.bincount(labels + 1)[1:])
    return ours


@pytest.mark.parametrize(
    ("name", "eps", "min_samples"),
    [
        ("atom", 12, 5), ("chainlink", 0.15, 5), ("engytime", 0.2, 10), ("hepta", 0.9, 4),
        ("lsun", 0.4, 5), ("target", 0.3, 4),
        ("chameleon_t4_8k", 9, 15), ("chameleon_t7_10k", 10, 12),
    ],
)  # fmt: skip
def test_public_sets(load_set, name, eps, min_samples):
    rows = load_set(f"{name}.csv")
    assert assert_as_scikit_learn(rows, eps=eps, min_samples=min_samples).n_clusters_ > 1
    with small_tiles(2**14):
        assert_as_scikit_learn(rows, eps=eps, min_samples=min_samples)


@settings(max_examples=120)
@given(
    n_rows=st.sampled_from([1, 15, 17, 200, 1100]),
    n_columns=st.sampled_from([1, 2, 3, 5, 9, 17, 20, 70]),
    kind=st.sampled_from(["blobs", "lattice", "heavy", "far"]),
    metric=st.sampled_from(["euclidean", "manhattan"]),
    share=st.sampled_from([0.001, 0.005, 0.02, 0.3]),
    min_samples=st.sampled_from([1, 2, 5, 20]),
    is_weighted=st.booleans(),
    tile_bytes=st.sampled_from([2**13, 2**15, 2**21]),
    seed=st.integers(0, 99),
)
def test_any_rows_on_any_tiles(
    n_rows, n_columns, kind, metric, share, min_samples, is_weighted, tile_bytes, seed
):
    rng, shape = np.random.default_rng(seed), (n_rows, n_columns)
    rows = {
        "blobs": blobs(*shape, 4, seed, spread=2).astype(np.float32),
        "lattice": rng.integers(0, 6, shape).astype(np.uint8),
        "heavy": rng.standard_cauchy(shape) ** 3,
        "far": rng.normal(size=shape) + 1e9 * rng.integers(2, size=(n_rows, 1)),
    }[kind]
    eps = np.quantile(cdist(rows, rows, "cityblock" if metric == "manhattan" else metric), share)
    eps = max(np.ceil(eps), 1) if kind == "lattice" else eps * 1.0001 + 1e-3
    weights = rng.integers(0, 5, n_rows) / 2 + (np.arange(n_rows) == 0) if is_weighted else None
    with small_tiles(tile_bytes * -(-n_columns // 8)):
        assert_as_scikit_learn(rows, weights, eps=eps, min_samples=min_samples, metric=metric)


def test_cosine_and_scaled_columns():
    rows = blobs(1500, 4, 5, spread=3)
    assert assert_as_scikit_learn(rows, eps=0.004, metric="cosine").n_clusters_ > 1
    scaled = DBSCAN(0.3, scale="standard").fit(rows * [1, 1e3, 1e-3, 7])
    expected = DBSCAN(0.3).fit(rows / rows.std(axis=0, ddof=1))
    np.testing.assert_array_equal(scaled.labels_, expected.labels_)
    stored = rows[scaled.core_sample_indices_] * [1, 1e3, 1e-3, 7]
    np.testing.assert_array_equal(scaled.components_, stored)


def test_dense_rows_need_no_neighbour_lists():
    rows = np.random.default_rng(0).random((50_000, 2))
    assert DBSCAN(0.5, memory_limit="1GB").fit(rows).cluster_sizes_.tolist() == [50_000]
    with small_tiles(2**16):  # Copies cannot be parted by position.
        assert DBSCAN().fit(np.zeros((50_000, 2))).cluster_sizes_.tolist() == [50_000]


@pytest.mark.parametrize("chunk_rows", [10_000, 1000, 317])
def test_a_thin_line_stays_whole(chunk_rows):
    rows = np.random.default_rng(0).permutation(10_000)[:, None] * [1.0, 0]
    with small_tiles(2**14):
        model = DBSCAN(1.5, min_samples=3).fit(da.from_array(rows, (chunk_rows, 2)))
    assert not model.labels_.compute().any()


def test_a_run_of_only_noise_opens_and_does_not_predict(tmp_path):
    from dkmeans.report import write_report

    rows, run = blobs(100, 2, 3), tmp_path / "run.zarr"
    DBSCAN(1e-9, checkpoint=run).fit(rows)
    model = dkmeans.load(run)
    assert (model.n_clusters_, len(model.core_sample_indices_)) == (0, 0)
    assert (model.labels_.compute() == -1).all()
    write_report(run, tmp_path / "report.html")
    assert "<dt>Noise</dt><dd>100" in (tmp_path / "report.html").read_text()
    assert not hasattr(model, "predict")


def test_the_k_distance_plot():
    rows = blobs(600, 3, 3)
    ax = dkmeans.plots.k_distance(rows, 7, Figure().add_subplot(), metric="manhattan")
    expected = np.sort(np.sort(cdist(rows, rows, "cityblock"))[:, 6])
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected, rtol=1e-12)
    with pytest.raises(SettingsError, match="at most 600"):
        dkmeans.plots.k_distance(rows, 601)
