import subprocess
import time
from unittest import mock

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from distributed import Client

import dkmeans
from dkmeans import KMeans, StoreError, choose_k, gap_statistic
from dkmeans.store.reader import RunReader
from dkmeans.sweep.pieces import References
from dkmeans.sweep.results import stored_gap
from tests.helpers import (
    assert_same_fit,
    assert_same_gap,
    blobs,
    command,
    run_json,
    small_blocks,
    to_zarr,
)

ROWS = blobs(30_000, 4, 4, spread=4)
OPTIONS = {"k_max": 5, "n_refs": 4, "random_state": 0}


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run.zarr"


@pytest.fixture
def fitted():
    """The references' pieces that are fitted, as (number, ks)."""
    pieces, fit = [], References.fit

    def counting(self, site, piece):
        pieces.extend([(piece.number, list(piece.ks))] * (not piece.is_probe))
        return fit(self, site, piece)

    with mock.patch.object(References, "fit", counting):
        yield pieces


@pytest.mark.parametrize("size", ["auto", 25_000, None])
def test_the_table_is_the_same_anywhere(cluster, tmp_path, size):
    options, path = OPTIONS | {"sample_size": size}, to_zarr(tmp_path / "x.zarr", ROWS, (3170, 3))
    with Client(cluster):
        on_workers = [gap_statistic(x, **options) for x in (path, da.from_array(ROWS, (7000, 4)))]
    expected = gap_statistic(ROWS, n_threads=1, **options)
    with small_blocks(2**17):
        streamed = gap_statistic(path, n_threads=3, **options)
    for gap in (*on_workers, streamed):
        assert_same_gap(gap, expected)


def test_more_references_and_a_longer_range_reuse_what_is_there(run, fitted):
    gap_statistic(ROWS, checkpoint=run, **OPTIONS)
    fitted.clear()
    more = OPTIONS | {"k_max": 7, "n_refs": 5}
    gap = gap_statistic(ROWS, checkpoint=run, **more)
    assert sorted(fitted) == [*((i, [6, 7]) for i in range(1, 5)), (5, [1, 2, 3, 4, 5, 6, 7])]
    fitted.clear()
    fewer = gap_statistic(ROWS, checkpoint=run, **OPTIONS | {"random_state": None})
    assert not fitted
    assert_same_gap(gap, gap_statistic(ROWS, **more))
    assert_same_gap(fewer, gap_statistic(ROWS, **OPTIONS))
    np.testing.assert_array_equal(xr.open_zarr(run, group="sweep")["gap"], fewer.gap)


def test_a_killed_sweep_redoes_only_what_was_unfinished(run, tmp_path, fitted):
    path = to_zarr(tmp_path / "x.zarr", ROWS)
    line = ["choose-k", path, "--k-max", 5, "--n-refs", 150, "-o", run]

    def n_done():
        sweep = RunReader(run).sweep()
        return len(sweep.arrays["sets"]) - 1 if sweep else 0

    with subprocess.Popen(command(*line)) as process:
        while n_done() < 3 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    done = n_done()
    assert 3 <= done < 150
    assert run_json("inspect", run)["state"] == "unfinished"
    resumed = choose_k(path, 5, n_refs=150, checkpoint=run)
    assert len(fitted) == 150 - done
    assert_same_gap(resumed.gap, gap_statistic(ROWS, 5, n_refs=150, random_state=0))
    assert_same_gap(stored_gap(RunReader(run)), resumed.gap)
    assert_same_fit(dkmeans.load(run), KMeans(4, random_state=0).fit(ROWS))
    assert run_json(*line)["already_finished"]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [(ROWS[1:], {}, "other input"), (ROWS, {"reference": "box"}, "reference='pca', not 'box'")],
)
def test_another_sweep_needs_overwrite(run, rows, options, message):
    gap_statistic(ROWS, checkpoint=run, **OPTIONS)
    with pytest.raises(StoreError, match=message):
        gap_statistic(rows, checkpoint=run, **OPTIONS | options)
    replaced = gap_statistic(rows, checkpoint=run, overwrite=True, **OPTIONS | options)
    assert_same_gap(replaced, gap_statistic(rows, **OPTIONS | options))


def test_a_choice_replaces_its_own_fit_and_no_other(run, tmp_path):
    assert choose_k(ROWS, checkpoint=run, **OPTIONS | {"k_max": 3}).k <= 3
    choose_k(ROWS, checkpoint=run, **OPTIONS)
    assert dkmeans.load(run).n_clusters == 4
    KMeans(9, random_state=0, checkpoint=tmp_path / "nine.zarr").fit(ROWS)
    with pytest.raises(StoreError, match="given, not chosen"):
        choose_k(ROWS, checkpoint=tmp_path / "nine.zarr", **OPTIONS)
