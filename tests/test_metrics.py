import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as theirs
from sklearn.datasets import load_iris

from dkmeans import InputError, KMeans, metrics
from tests.helpers import blobs, r_cases, small_blocks, to_zarr

SCORES = ["silhouette_score", "calinski_harabasz_score", "davies_bouldin_score"]


@settings(max_examples=25)
@given(
    st.integers(12, 700), st.integers(1, 20), st.integers(2, 9), st.sampled_from(["f8", "f4", "i2"])
)
def test_scores_are_those_of_scikit_learn(n_rows, n_columns, k, dtype):
    rows = blobs(n_rows, n_columns, k, seed=n_rows).astype(dtype)
    labels = np.random.default_rng(k).permutation(np.arange(n_rows) % k) * 3 - 1
    labels[0] = 99  # A cluster of one row.
    wide = rows.astype(float)
    for name in [*SCORES, "silhouette_samples"]:
        expected = getattr(theirs, name)(wide, labels)
        np.testing.assert_allclose(getattr(metrics, name)(rows, labels), expected, 1e-6, 1e-7)
    other = KMeans(k, random_state=0, empty="keep").fit_predict(
        rows + np.arange(n_rows)[:, None] / 99
    )
    assert metrics.adjusted_rand_score(labels, other) == pytest.approx(
        theirs.adjusted_rand_score(labels, other)
    )
    np.testing.assert_array_equal(
        metrics.contingency_matrix(labels, other), theirs.cluster.contingency_matrix(labels, other)
    )


def test_silhouettes_are_those_of_r(reference_data, load_set):
    for case, rows, scale in r_cases(reference_data, load_set):
        fit = case["Hartigan-Wong"]
        assert metrics.silhouette_score(rows, fit["labels"], scale=scale) == pytest.approx(
            fit["mean_silhouette"], abs=1e-10
        )


def test_iris_against_its_species():
    iris = load_iris()
    labels = KMeans(3, scale="standard", random_state=0).fit_predict(iris.data)
    species = iris.target_names[iris.target]
    assert round(metrics.adjusted_rand_score(species, labels), 4) == 0.6201
    table = metrics.cross_tabulation(species, labels)
    assert table.index.tolist() == ["setosa", "versicolor", "virginica"]
    assert sorted(table.T.to_numpy().tolist()) == [[0, 11, 36], [0, 39, 14], [50, 0, 0]]


def test_sums_of_squares():
    rows = [(1, 1), (1.5, 2), (3, 4), (5, 7), (3.5, 5), (4.5, 5)]
    sums = metrics.sums_of_squares(rows, list("aaabbb"))
    total = ((rows - np.mean(rows, axis=0)) ** 2).sum()
    assert sums[:4] == pytest.approx((32 / 3, total - 32 / 3, total, 32))
    assert (sums.labels.tolist(), sums.sizes.tolist()) == (["a", "b"], [3, 3])


def test_scores_are_the_same_anywhere(cluster, tmp_path):
    rows = blobs(5000, 5, 4, spread=2) + 1e6
    labels = KMeans(4, random_state=0).fit_predict(rows)

    def scores(x, y):
        found = [float(getattr(metrics, name)(x, y)) for name in SCORES]
        sampled = metrics.silhouette_score(x, y, sample_size=500)
        return [
            *found,
            float(sampled),
            sampled.by_cluster,
            metrics.adjusted_rand_score(y, labels % 2),
        ]

    paths = (
        to_zarr(tmp_path / "x.zarr", rows, (317, 2)),
        to_zarr(tmp_path / "y.zarr", labels, (999,)),
    )
    expected = scores(rows, labels)
    with Client(cluster):
        assert scores(*paths) == expected
        assert scores(da.from_array(rows, (1300, 5)), da.from_array(labels, 700)) == expected
    with small_blocks():
        assert scores(paths[0], labels) == expected


def test_a_sampled_silhouette_covers_a_small_cluster():
    labels = np.repeat([0, 1, 2], [120_000, 50, 79_950])
    rows = np.random.default_rng(0).normal(size=(200_000, 4)) + 6 * np.eye(4)[labels]
    score = metrics.silhouette_score(rows, labels, memory_limit="1GB")
    assert score.sampled
    assert "sampled" in repr(score)
    small = rows[labels == 1]
    apart = [theirs.pairwise_distances(small, rows[labels == i]).sum(axis=1) for i in range(3)]
    within, nearest = apart[1] / 49, np.minimum(apart[0] / 120_000, apart[2] / 79_950)
    assert score.by_cluster[1] == pytest.approx((1 - within / nearest).mean(), abs=0.005)


def test_the_standard_error_is_that_of_the_estimate():
    rows = blobs(8000, 3, 5, spread=2)
    labels = KMeans(5, random_state=0).fit_predict(rows)
    exact = metrics.silhouette_score(rows, labels)
    scores = [
        metrics.silhouette_score(rows, labels, sample_size=600, random_state=i) for i in range(40)
    ]
    actual = np.sqrt(np.mean((np.array(scores) - exact) ** 2))
    assert np.mean([score.standard_error for score in scores]) == pytest.approx(actual, rel=0.4)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0] * 6, "number of labels is 1"),
        (range(6), "number of labels is 6"),
        ([0, 1], "2 values for 6 rows"),
        ([0, 1, 0, 1, 0, np.nan], "A label is nan"),
        (pd.Series(["a", "b", None] * 2), "row 2 is missing"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(InputError, match=message):
        metrics.silhouette_score(blobs(6, 2, 2), labels)
