"""Real worker processes."""

import os
import signal
import time

import dask.array as da
import numpy as np
import pytest
import zarr

from dkmeans import BudgetError, InputError, KMeans
from dkmeans.fitting.events import Iterated
from dkmeans.fitting.fit import fit
from dkmeans.fitting.settings import KMeansSettings, validate
from tests.helpers import assert_same_fit, blobs, small_blocks, to_zarr

ROWS = blobs(100_000, 14, 9, spread=0.7).astype(np.float32)


def test_inertia_is_summed_over_the_workers(client):
    model = KMeans(2, random_state=0).fit(da.from_array(np.array([[0], [2], [10], [12]]), (2, 1)))
    assert (sorted(model.cluster_centers_.ravel()), model.inertia_) == ([1, 11], 4)


@pytest.mark.parametrize("form", ["zarr", "streamed", "dask", "unknown chunks"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"init": "k-means||", "scale": "standard", "n_init": 2, "max_iter": 3},
        {"algorithm": "hartigan", "ties": "keep", "max_iter": 3},
    ],
)
def test_workers_give_the_same_bits(client, form, options, tmp_path):
    weights = np.random.default_rng(0).random(len(ROWS)) if options else None
    expected = KMeans(7, random_state=0, **options).fit(ROWS, sample_weight=weights)
    data = da.from_array(
        ROWS, ((13, 20_000, 0, 987, 40_000, 30_000, 9000), (14,) if form != "dask" else (9, 5))
    )
    if form == "unknown chunks":
        data = data[data[:, 0] < 999]
    elif form != "dask":
        data = to_zarr(tmp_path / "x.zarr", ROWS, (7001, 14))
    before = client.run(lambda dask_worker: dask_worker.state.executed_count)
    with small_blocks(2**19, kept_bytes=0 if form == "streamed" else 2**40):
        model = KMeans(7, random_state=0, checkpoint=tmp_path / "run.zarr", **options).fit(
            data, sample_weight=weights
        )
    after = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert all(after[worker] > before[worker] for worker in before)
    assert_same_fit(model, expected)
    assert (model.n_passes_ > 1) == (form == "streamed")
    np.testing.assert_array_equal(model.predict(data).compute(), expected.labels_)
    assert model.score(data, sample_weight=weights) == expected.score(ROWS, sample_weight=weights)


def test_changed_data_is_read_anew_and_nothing_stays_on_the_workers(client, tmp_path):
    path = to_zarr(tmp_path / "x.zarr", ROWS[:1000], (100, 14))
    first = KMeans(1).fit(path)
    zarr.open_array(path)[:] = ROWS[:1000] * 2
    np.testing.assert_array_equal(KMeans(1).fit(path).cluster_centers_, first.cluster_centers_ * 2)
    deadline = time.monotonic() + 20
    while any(client.has_what().values()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(client.has_what().values())


def test_errors_come_back_as_they_are(client, tmp_path):
    rows = ROWS[:1000].copy()
    rows[777, 3] = np.nan
    with pytest.raises(InputError, match="row 777, column 3"):
        KMeans(2).fit(to_zarr(tmp_path / "x.zarr", rows, (100, 14)))
    with pytest.raises(InputError, match="masked"):
        KMeans(2).fit(da.ma.masked_greater(da.from_array(ROWS[:1000], (100, 14)), 2))
    with pytest.raises(BudgetError, match="needs at least"):
        KMeans(2, memory_limit="1MB").fit(tmp_path / "x.zarr")


def test_a_worker_that_dies_takes_only_its_cache(client, tmp_path):
    settings = validate(
        KMeansSettings,
        n_clusters=7,
        init="random",
        max_iter=8,
        tol=0,
        random_state=0,
        algorithm="elkan",
    )
    victim = min(client.run(os.getpid).values())

    def kill_once(event):
        if isinstance(event, Iterated) and event.iteration == 3:
            os.kill(victim, signal.SIGKILL)

    result = fit(to_zarr(tmp_path / "x.zarr", ROWS, (7001, 14)), None, settings, kill_once)
    assert result.model.solution.history == fit(ROWS, None, settings).model.solution.history
    client.wait_for_workers(2, timeout=60)
    assert victim not in client.run(os.getpid).values()
