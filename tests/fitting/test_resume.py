import os
from unittest import mock

import numpy as np
import pytest
import xarray as xr
import zarr

import dkmeans
from dkmeans import InputError, KMeans, StoreError
from dkmeans.fitting.events import Began, Iterated
from dkmeans.fitting.fit import fit
from dkmeans.fitting.settings import KMeansSettings, validate
from tests.helpers import assert_same_fit, files_under, small_blocks, to_zarr

ROWS = np.random.default_rng(0).random((20_000, 8))
OPTIONS = {"n_clusters": 50, "init": "random", "max_iter": 20, "random_state": 0}


def interrupt(data, run, after=5, **options):
    passes = []

    def listen(event):
        passes.extend([event] * isinstance(event, Iterated))
        if len(passes) == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(data, None, validate(KMeansSettings, checkpoint=run, **OPTIONS | options), listen)


def resume(data, run, **options):
    return fit(data, None, validate(KMeansSettings, checkpoint=run, **OPTIONS | options))


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run.zarr"


@pytest.mark.parametrize("after", [1, 5, 20, 21])
def test_a_resumed_fit_is_the_unbroken_one(run, tmp_path, after):
    interrupt(ROWS, run, after)
    with pytest.raises(StoreError, match="not finished"):
        dkmeans.load(run)
    with small_blocks(2**18):  # Other chunks, another budget and no seed are no obstacle.
        result = resume(
            to_zarr(tmp_path / "x.zarr", ROWS, (3000, 8)), run, random_state=None, algorithm="elkan"
        )
    assert result.resumed_from == min(after, 20)
    assert_same_fit(dkmeans.load(run), KMeans(**OPTIONS).fit(ROWS))
    assert len(list(run.rglob("*.npz"))) == 1


@pytest.mark.parametrize("after", [2, 6, 11])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_restarts_resume(run, tmp_path, after, is_streamed):
    options = {"n_init": 3, "max_iter": 3}
    with small_blocks(2**18):
        interrupt(
            to_zarr(tmp_path / "x.zarr", ROWS, (3000, 8)) if is_streamed else ROWS,
            run,
            after,
            **options,
        )
    model, expected = (
        KMeans(checkpoint=path, **OPTIONS | options).fit(ROWS) for path in (run, None)
    )
    assert_same_fit(model, expected)
    np.testing.assert_array_equal(model.start_inertias_, expected.start_inertias_)


@pytest.mark.parametrize("is_finished", [False, True])
def test_other_data_or_settings_are_refused(run, is_finished):
    (resume if is_finished else interrupt)(ROWS, run)
    before, altered = files_under(run), ROWS.copy()
    altered[12_345, 6] += 1e-12
    for data, weights in [(altered, None), (ROWS[:-1], None), (ROWS, np.ones(len(ROWS)))]:
        with pytest.raises(StoreError, match="other input"):
            KMeans(checkpoint=run, **OPTIONS).fit(data, sample_weight=weights)
    with pytest.raises(StoreError, match="n_clusters=50, not 49"):
        resume(ROWS, run, n_clusters=49)
    assert files_under(run) == before


def test_a_finished_run_returns_at_once_until_its_input_changes(run, tmp_path):
    path = to_zarr(tmp_path / "x.zarr", ROWS, (3000, 8))
    settings = validate(KMeansSettings, checkpoint=run, **OPTIONS)
    events = []
    first = fit(path, None, settings)
    again = fit(path, None, settings, events.append)
    assert (first.was_finished, again.was_finished, events) == (False, True, [])
    zarr.open_array(path)[:10] = ROWS[:10]
    assert fit(path, None, settings, events.append).was_finished
    assert Began("Survey", 20_000) in events
    zarr.open_array(path)[0, 0] = 0.5
    with pytest.raises(StoreError, match="other input"):
        fit(path, None, settings)


def test_the_old_result_stays_until_the_new_one_is_ready(run):
    old = KMeans(3, random_state=0, checkpoint=run).fit(ROWS)
    interrupt(ROWS, run, overwrite=True)
    assert_same_fit(dkmeans.load(run), old)
    np.testing.assert_array_equal(xr.open_zarr(run).labels, old.labels_)
    assert resume(ROWS, run, overwrite=True).resumed_from == 5
    assert xr.open_zarr(run).sizes["cluster"] == 50


@pytest.mark.parametrize("pattern", ["records/*.json", "work/*/checkpoint-*.npz"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(run, pattern):
    interrupt(ROWS, run)
    newest = max((run / "dkmeans").glob(pattern))
    newest.write_bytes(newest.read_bytes()[:-9])
    assert resume(ROWS, run).resumed_from == 4
    assert_same_fit(dkmeans.load(run), KMeans(**OPTIONS).fit(ROWS))


def test_input_that_changes_during_a_fit_leaves_no_result_and_no_checkpoint(run, tmp_path):
    path = to_zarr(tmp_path / "x.zarr", ROWS, (3000, 8))

    def meddle(event):
        if isinstance(event, Iterated) and event.iteration == 2:
            zarr.open_array(path)[:3000] = ROWS[:3000] / 2

    with small_blocks(2**18), pytest.raises(InputError, match="changed during"):
        fit(path, None, validate(KMeansSettings, checkpoint=run, **OPTIONS), meddle)
    zarr.open_array(path)[:3000] = ROWS[:3000]
    assert resume(path, run).resumed_from is None


def test_input_that_is_only_touched_costs_a_read_and_not_the_fit(run, tmp_path):
    path = to_zarr(tmp_path / "x.zarr", ROWS, (3000, 8))
    settings = validate(KMeansSettings, checkpoint=run, **OPTIONS)
    fit(path, None, settings, lambda _: (tmp_path / "x.zarr/.DS_Store").touch())
    assert_same_fit(dkmeans.load(run), KMeans(**OPTIONS).fit(ROWS))
    (tmp_path / "x.zarr/c/0/0").touch()
    (run / "dkmeans/work/.DS_Store").touch()
    for reads_again in (True, False):
        events = []
        assert fit(path, None, settings, events.append).was_finished
        assert bool(events) == reads_again


def test_an_abandoned_overwrite_leaves_the_old_seed(run):
    old = KMeans(3, checkpoint=run).fit(ROWS)
    interrupt(ROWS, run, overwrite=True)
    assert KMeans(3, checkpoint=run).fit(ROWS).seed_ == old.seed_


def test_bad_input_touches_no_output(run):
    bad = ROWS.copy()
    bad[-1, -1] = np.inf
    for data, options in [
        (bad, {}),
        (ROWS[:9], {}),
        (ROWS, {"memory_limit": "1MB"}),
        (ROWS, {"init": ROWS[:3]}),
    ]:
        with pytest.raises(ValueError, match=r"infinity|more clusters|memory|init has shape"):
            resume(data, run, **options)
        assert not run.exists()


def test_a_folder_is_listed_a_few_times_and_not_once_for_each_file(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for number, rows in enumerate(np.split(ROWS, 40)):
        np.save(folder / f"{number}.npy", rows)
    with mock.patch("os.walk", wraps=os.walk) as walk:
        KMeans(2, checkpoint=tmp_path / "run.zarr").fit(folder)
    assert 0 < sum(call.args[0] == folder for call in walk.call_args_list) < 10
