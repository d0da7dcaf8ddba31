import numpy as np
import pytest
from sklearn import cluster

from dkmeans import KMeans
from dkmeans.fitting.settings import START_NAMES
from tests.helpers import assert_same_fit, blobs


@pytest.mark.parametrize("init", START_NAMES)
def test_each_start_is_seeded_and_fills_every_cluster(init):
    rows = np.random.default_rng(0).random((3000, 3))
    first, again, other = (KMeans(30, init=init, random_state=seed).fit(rows) for seed in (1, 1, 2))
    assert_same_fit(first, again)
    assert first.history_[0] != other.history_[0]
    assert first.cluster_sizes_.min() > 0


@pytest.mark.parametrize("init", START_NAMES)
def test_as_many_clusters_as_rows(init):
    model = KMeans(12, init=init, random_state=0).fit(blobs(12, 2, 2))
    assert (model.inertia_, sorted(model.labels_)) == (0, list(range(12)))


@pytest.mark.parametrize("init", START_NAMES)
@pytest.mark.parametrize("hidden_by", ["copies", "weights"])
def test_rows_that_no_sample_would_hold(init, hidden_by):
    rows, weights = np.zeros((300_000, 2)), None
    places = [11, 70_001, 150_002, 299_999]
    if hidden_by == "weights":
        rows, weights = blobs(300_000, 2, 3), np.zeros(300_000)
        weights[[5, *places]] = 1
    rows[places] = [[1, 1], [2, 2], [3, 3], [4, 4]]
    assert KMeans(5, init=init, random_state=0).fit(rows, sample_weight=weights).inertia_ == 0


@pytest.mark.parametrize("init", ["auto", "k-means||"])
@pytest.mark.parametrize("seed", range(5))
def test_a_grid_of_100_blobs_is_found(init, seed):
    grid = np.mgrid[:10, :10].reshape(2, -1).T * 20.0
    rows = grid.repeat(200, axis=0) + np.random.default_rng(0).normal(size=(20_000, 2))
    assert (KMeans(100, init=init, random_state=seed).fit(rows).cluster_sizes_ == 200).all()


def test_plus_plus_is_as_good_as_scikit_learns():
    rows = blobs(3000, 5, 40, spread=4)
    ours = [
        KMeans(40, init="k-means++", max_iter=1, random_state=s).fit(rows).inertia_
        for s in range(20)
    ]
    theirs = [
        cluster.KMeans(40, n_init=1, max_iter=1, random_state=s).fit(rows).inertia_
        for s in range(20)
    ]
    assert np.mean(ours) < 1.01 * np.mean(theirs)


def test_restarts_differ_and_the_best_is_kept():
    rows = np.random.default_rng(0).random((3000, 2))
    one, ten = (KMeans(40, init="k-means++", n_init=n, random_state=0).fit(rows) for n in (1, 10))
    assert len(set(ten.start_inertias_)) == 10
    assert ten.inertia_ == ten.start_inertias_.min() <= one.inertia_ == ten.start_inertias_[0]
    assert -ten.score(rows) == pytest.approx(ten.inertia_)
    np.testing.assert_array_equal(ten.labels_, ten.predict(rows))


def test_a_warm_start_keeps_cluster_numbers():
    rows = blobs(2200, 3, 5)
    old = KMeans(5, random_state=0).fit(rows[:2000])
    new = KMeans(5, init=old).fit(np.random.default_rng(0).permutation(rows))
    np.testing.assert_array_equal(new.predict(rows[:2000]), old.labels_)
