import dask.array as da
import numpy as np
import pytest
from sklearn import cluster

import dkmeans
from dkmeans import KMeans, MiniBatchKMeans
from dkmeans.fitting.events import Iterated
from dkmeans.fitting.fit import fit
from dkmeans.fitting.settings import MiniBatchSettings
from tests.helpers import assert_same_fit, blobs, small_blocks, squared_distances, to_zarr

ROWS = blobs(200_000, 4, 10, spread=2)
SEVERAL_POOLS = {"n_clusters": 6, "max_iter": 1, "max_no_improvement": None, "random_state": 0}


def test_labels_and_inertia_cover_every_row():
    model = MiniBatchKMeans(10, random_state=0).fit(ROWS)
    distances = squared_distances(ROWS, model.cluster_centers_)
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum())
    assert model.history_[-1].inertia == pytest.approx(model.inertia_, rel=0.05)
    assert model.stop_reason_ == "no_improvement"
    assert model.inertia_ < 1.01 * KMeans(10, random_state=0).fit(ROWS).inertia_


@pytest.mark.parametrize("init", ["auto", "k-means++"])
def test_sorted_input_does_no_harm(init):
    rows = np.arange(20.0).repeat(20_000)[:, None] * 50 + np.random.default_rng(0).normal(
        size=(400_000, 2)
    )
    assert (MiniBatchKMeans(20, init=init, random_state=0).fit(rows).cluster_sizes_ == 20_000).all()


@pytest.mark.parametrize("k", range(10, 21))
@pytest.mark.parametrize("init", ["auto", "box"])
def test_every_label_is_used(k, init):
    rows = np.random.default_rng(0).random((20, 3))
    assert set(MiniBatchKMeans(k, init=init, random_state=0).fit(rows).labels_) == set(range(k))


def test_dead_centres_are_revived_during_the_steps():
    start = np.vstack([ROWS[:5], np.full((5, 4), 1e3)])
    revived, kept = (
        MiniBatchKMeans(10, init=start, empty=empty, random_state=0).fit(ROWS)
        for empty in ("relocate", "keep")
    )
    assert revived.history_[-1].inertia < 0.8 * kept.history_[-1].inertia
    assert (revived.cluster_sizes_.min() > 1000, kept.cluster_sizes_.min()) == (True, 0)


def test_weights_count():
    rows, weights = np.tile([[0.0], [1], [10], [11]], (2000, 1)), np.tile([3, 1, 0, 2], 2000)
    model = MiniBatchKMeans(2, random_state=0).fit(rows, sample_weight=weights)
    assert sorted(model.cluster_centers_.ravel()) == pytest.approx([0.25, 11], abs=0.02)


def test_the_same_bits_on_any_chunking_and_on_workers(tmp_path, request):
    expected = MiniBatchKMeans(**SEVERAL_POOLS).fit(ROWS)
    assert (expected.n_iter_, expected.n_steps_, expected.stop_reason_) == (3, 196, "max_iter")
    path = to_zarr(tmp_path / "x.zarr", ROWS, (7001, 3))
    with small_blocks(2**19):
        assert_same_fit(MiniBatchKMeans(**SEVERAL_POOLS).fit(path), expected)
        request.getfixturevalue("client")
        for data in (path, da.from_array(ROWS, (30_000, 4))):
            assert_same_fit(MiniBatchKMeans(**SEVERAL_POOLS).fit(data), expected)


@pytest.mark.parametrize("after", [1, 2, 3])
def test_resume(tmp_path, after):
    def stop(event):
        if isinstance(event, Iterated) and event.iteration == after:
            raise KeyboardInterrupt

    settings = MiniBatchSettings(checkpoint=tmp_path / "run.zarr", **SEVERAL_POOLS)
    with pytest.raises(KeyboardInterrupt):
        fit(ROWS, None, settings, stop)
    assert fit(ROWS, None, settings).resumed_from == after
    loaded = dkmeans.load(tmp_path / "run.zarr")
    assert isinstance(loaded, MiniBatchKMeans)
    assert_same_fit(loaded, MiniBatchKMeans(**SEVERAL_POOLS).fit(ROWS))


def test_partial_fit_follows_scikit_learn_through_a_save(tmp_path):
    ours = MiniBatchKMeans(5, init=ROWS[:5])
    theirs = cluster.MiniBatchKMeans(5, init=ROWS[:5], n_init=1, reassignment_ratio=0)
    for number, (start, stop) in enumerate([(0, 500), (500, 503), (503, 2000), (2000, 2001)]):
        batch = ROWS[start:stop]
        weights = np.arange(len(batch)) + 1.0 if number == 2 else None
        (
            ours.partial_fit(batch, sample_weight=weights),
            theirs.partial_fit(batch, sample_weight=weights),
        )
        np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
        np.testing.assert_array_equal(ours.labels_, theirs.labels_)
        assert (ours.inertia_, ours.n_steps_) == (pytest.approx(theirs.inertia_), number + 1)
        ours.save(tmp_path / "model.zarr")
        ours = dkmeans.load(tmp_path / "model.zarr")


def test_partial_fit_keeps_the_first_batchs_scale():
    model = (
        MiniBatchKMeans(3, scale="standard", random_state=0)
        .partial_fit(ROWS[:500])
        .partial_fit(ROWS[500:600] * 9)
    )
    expected = squared_distances(
        ROWS[:9], model.cluster_centers_, 1 / ROWS[:500].std(axis=0, ddof=1)
    )
    np.testing.assert_allclose(model.transform(ROWS[:9]) ** 2, expected)
