import numpy as np
import pytest

import dkmeans
from dkmeans import KMeans
from tests.fitting.test_resume import interrupt
from tests.helpers import assert_same_fit, small_blocks, squared_distances, to_zarr


def plain_lloyd_keeping_ties(rows, centers):
    centers, labels, own = centers.astype(float), None, np.arange(len(rows))
    while True:
        distances = squared_distances(rows, centers)
        nearest = distances.argmin(axis=1)
        if labels is not None:
            nearest = np.where(distances[own, labels] == distances[own, nearest], labels, nearest)
            if (nearest == labels).all():
                return centers, labels
        labels = nearest
        for cluster in np.unique(labels):
            centers[cluster] = rows[labels == cluster].mean(axis=0)


def test_a_tied_row_stays_or_goes():
    rows, start = [[0], [2], [6]], [[0], [3]]
    assert KMeans(2, init=start, ties="keep").fit(rows).labels_.tolist() == [0, 1, 1]
    assert KMeans(2, init=start).fit(rows).labels_.tolist() == [0, 0, 1]


def test_against_a_plain_reference():
    differing = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        rows = np.unique(rng.integers(0, 14, (12, 1 + seed % 2)), axis=0).repeat(2, axis=0)
        start = rng.permutation(rows[::2])[:4]
        centers, labels = plain_lloyd_keeping_ties(rows, start)
        model = KMeans(4, init=start, ties="keep", empty="keep", algorithm="elkan").fit(rows)
        np.testing.assert_array_equal(model.cluster_centers_, centers)
        np.testing.assert_array_equal(model.labels_, labels)
        differing += (model.predict(rows) != labels).any()
    assert differing >= 5


@pytest.mark.parametrize("after", [1, 2])
def test_kept_ties_survive_streaming_and_a_resume(tmp_path, after):
    rows = np.tile([[0, 5], [2, 5], [6, 5], [20, 5], [30, 5]], (3000, 1))
    options = {
        "n_clusters": 3,
        "init": [[0, 5], [3, 5], [26, 5]],
        "ties": "keep",
        "max_iter": 20,
        "random_state": 0,
    }
    expected = KMeans(**options).fit(rows)
    assert expected.cluster_sizes_.tolist() == [3000, 6000, 6000]
    path = to_zarr(tmp_path / "x.zarr", rows, (1001, 2))
    with small_blocks():
        assert_same_fit(KMeans(**options).fit(path), expected)
        interrupt(path, tmp_path / "run.zarr", after, **options)
        KMeans(checkpoint=tmp_path / "run.zarr", **options).fit(path)
    assert_same_fit(dkmeans.load(tmp_path / "run.zarr"), expected)
