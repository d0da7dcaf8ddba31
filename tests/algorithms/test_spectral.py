import itertools

import numpy as np
import pytest
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

from dkmeans import SpectralClustering
from tests.helpers import blobs, rings, true_labels


@pytest.mark.parametrize(
    ("name", "n_landmarks"),
    [("hepta", None), *itertools.product(["chainlink", "atom", "lsun"], [None, 150])],
)
def test_public_shapes(reference_data, load_set, name, n_landmarks):
    truth = true_labels(reference_data, name)
    model = SpectralClustering(len(set(truth)), n_landmarks=n_landmarks, random_state=0)
    assert adjusted_rand_score(truth, model.fit_predict(load_set(f"{name}.csv"))) > 0.99


@pytest.mark.parametrize("n_rows", [1000, 5000, 40_000, 5_000_000])
def test_two_rings(n_rows):
    (rows, truth), (new, new_truth) = rings(n_rows), rings(2000, seed=1)
    model = SpectralClustering(2, random_state=0).fit(rows)
    assert model.stop_reason_ == ("exact" if n_rows == 1000 else "landmarks")
    agreeing = (model.labels_ == truth).mean()
    assert max(agreeing, 1 - agreeing) > 0.9999
    assert adjusted_rand_score(new_truth, model.predict(new)) > 0.995


@pytest.mark.parametrize("affinity", ["nearest_neighbors", "rbf"])
def test_a_connected_graph_is_cut_as_scikit_learn_cuts_it(affinity):
    rows, truth = np.random.default_rng(0).normal(size=(900, 2)), np.arange(900) % 3
    rows += np.array([[0, 0], [5, 0], [2.5, 4.3]])[truth]
    options = {"affinity": affinity, "gamma": 0.5, "random_state": 0}
    theirs = cluster.SpectralClustering(3, **options).fit_predict(rows)
    assert adjusted_rand_score(theirs, SpectralClustering(3, **options).fit_predict(rows)) > 0.98


def test_small_islands_join_the_nearest_large_part():
    rows, truth = rings(1000)
    island = np.random.default_rng(0).normal(size=(12, 2)) / 100 + 3
    labels = SpectralClustering(2, random_state=0).fit_predict(np.vstack([rows, island]))
    assert adjusted_rand_score([*truth, *[1] * 12], labels) == 1


@pytest.mark.parametrize("copies", [30, 300])
def test_copies_stay_together(copies):
    rows = blobs(90, 3, 3, spread=30)
    labels = SpectralClustering(3, random_state=0).fit_predict(np.tile(rows, (copies, 1)))
    expected = cluster.KMeans(3, n_init=5, random_state=0).fit_predict(rows)
    assert adjusted_rand_score(np.tile(expected, copies), labels) == 1


@pytest.mark.parametrize("n_columns", [3, 50])
def test_many_noisy_groups_by_way_of_landmarks(n_columns):
    rng, truth = np.random.default_rng(0), np.arange(60_000) % 8
    corners = np.unpackbits(np.arange(8, dtype=np.uint8)[:, None], axis=1)[:, -3:]
    rows = rng.normal(size=(len(truth), n_columns))
    rows[:, :3] += 8 * corners[truth]
    assert (
        adjusted_rand_score(truth, SpectralClustering(8, random_state=0).fit_predict(rows)) > 0.98
    )
