from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from dkmeans import EmptyClusterError, KMeans, KMedians
from dkmeans.algorithms import middles
from tests.helpers import blobs, small_blocks, to_zarr


def manhattan(rows, centers):
    return np.stack([np.abs(rows - center).sum(axis=1) for center in centers], axis=1)


def plain_kmedians(rows, centers, iterations):
    rows, centers = np.asarray(rows, np.float64), np.array(centers, np.float64)
    for _ in range(iterations):
        labels = manhattan(rows, centers).argmin(axis=1)
        for cluster in np.unique(labels):
            centers[cluster] = np.median(rows[labels == cluster], axis=0)
    return centers, manhattan(rows, centers)


KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "pixels": lambda rng, shape: rng.integers(0, 256, shape).astype(np.uint8),
    "ties": lambda rng, shape: rng.integers(-2, 3, shape).astype(np.float32),
    "decimals": lambda rng, shape: rng.normal(size=shape).round(1),
    "heavy": lambda rng, shape: rng.standard_cauchy(shape) ** 3,
    "magnitudes": lambda rng, shape: 10.0 ** rng.uniform(-30, 30, shape),
    "offset": lambda rng, shape: (rng.normal(size=shape) + 1e6).astype(np.float32),
    "zeros": lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.5),
    "sorted": lambda rng, shape: np.sort(rng.normal(size=shape), axis=0),
}


@settings(max_examples=150)
@given(
    kind=st.sampled_from(list(KINDS)),
    shape=st.tuples(st.sampled_from([9, 150, 2001, 6000]), st.sampled_from([1, 2, 7, 9, 40, 150])),
    k=st.integers(1, 9),
    is_cramped=st.booleans(),
    seed=st.integers(0, 99),
)
@pytest.mark.filterwarnings("ignore::dkmeans.FewDistinctRowsWarning")
def test_it_equals_plain_numpy(kind, shape, k, is_cramped, seed):
    rng = np.random.default_rng(seed)
    rows = KINDS[kind](rng, shape)
    k = min(k, len(np.unique(rows, axis=0)))
    start = rows[rng.choice(len(rows), k, replace=False)]
    room = {"_ALL_BINS": 1, "_MOST_VALUES": 1, "_VALUES_EACH": 2} if is_cramped else {}
    with mock.patch.dict(vars(middles), room):
        model = KMedians(k, init=start, max_iter=4, empty="keep").fit(rows)
    centers, distances = plain_kmedians(rows, start, 4)
    np.testing.assert_array_equal(model.cluster_centers_, centers)
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum(), rel=1e-12)


def test_weights_are_copies(tmp_path):
    rows = blobs(3000, 3, 4, spread=2)
    weights = np.random.default_rng(0).integers(0, 4, len(rows))
    with small_blocks():
        stored = to_zarr(tmp_path / "x.zarr", rows, (200, 3))
        model = KMedians(5, init=rows[:5]).fit(stored, sample_weight=weights)
    centers, distances = plain_kmedians(rows.repeat(weights, axis=0), rows[:5], model.n_iter_)
    np.testing.assert_array_equal(model.cluster_centers_, centers)
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum(), rel=1e-12)
    assert model.history_[-1] == pytest.approx(model.inertia_, rel=1e-12)
    assert model.history_ == sorted(model.history_, reverse=True)


def test_the_default_fit_is_a_fixed_point_that_outliers_do_not_capture():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=3000)
    rows = np.array([[0, 0], [10, 0], [0, 10]])[truth] + rng.normal(size=(3000, 2))
    rows[:6] = rng.normal(size=(6, 2)) * 500
    model = KMedians(3, random_state=0).fit(rows)
    assert adjusted_rand_score(truth, model.labels_) > 0.98
    assert adjusted_rand_score(truth, KMeans(3, random_state=0).fit(rows).labels_) < 0.7
    centers, distances = plain_kmedians(rows, model.cluster_centers_, 1)
    np.testing.assert_array_equal(centers, model.cluster_centers_)
    np.testing.assert_allclose(model.transform(rows), distances, rtol=1e-12)
    assert model.score(rows) == pytest.approx(-model.inertia_, rel=1e-15)


def test_empty_clusters():
    rows, start = np.array([[0.0], [1], [2], [50], [50]]), [[1], [-100], [-200]]
    assert sorted(KMedians(3, init=start).fit(rows).cluster_sizes_) == [1, 2, 2]
    assert KMedians(3, init=start, empty="keep").fit(rows).cluster_sizes_.tolist() == [5, 0, 0]
    with pytest.raises(EmptyClusterError):
        KMedians(3, init=start, empty="error").fit(rows)
