import dask.array as da
import numpy as np
import pytest

import dkmeans
from dkmeans import InputError, KMeans, MiniBatchKMeans, StoreError, gap_statistic
from tests.helpers import assert_same_gap, blobs, small_blocks, to_zarr

ROWS = blobs(6000, 9, 5, spread=1).round()
ROWS[np.random.default_rng(0).random(ROWS.shape) < 0.02] = np.nan
ROWS[1000:2500, 8] = np.nan
KEPT = ~np.isnan(ROWS).any(axis=1)


@pytest.mark.parametrize(
    "model",
    [
        KMeans(5),
        KMeans(5, scale="standard", algorithm="hartigan"),
        KMeans(40, init="random", ties="keep", max_iter=2),
        MiniBatchKMeans(5),
    ],
)
def test_a_fit_is_that_of_the_rows_that_are_left(model, tmp_path):
    weights = np.where(KEPT, np.arange(6000) % 3, np.nan)
    expected = model.set_params(random_state=0).fit(ROWS[KEPT], sample_weight=weights[KEPT])
    centers, labels = expected.cluster_centers_, np.full(6000, -1)
    labels[KEPT] = expected.labels_
    path = to_zarr(tmp_path / "x.zarr", ROWS, (333, 9))
    for number, data in enumerate((ROWS, ROWS, path, path, da.from_array(ROWS, (700, 4)))):
        model.set_params(
            missing="skip", checkpoint=tmp_path / f"{number}.zarr" if number % 2 else None
        )
        with small_blocks():
            model.fit(data, sample_weight=weights)
        np.testing.assert_array_equal(model.cluster_centers_, centers)
        np.testing.assert_array_equal(model.labels_, labels)


def test_on_workers_and_in_a_sweep(client, tmp_path):
    expected, options = KMeans(5, random_state=0).fit(ROWS[KEPT]), {"n_refs": 2, "random_state": 0}
    for data in (to_zarr(tmp_path / "x.zarr", ROWS, (333, 9)), da.from_array(ROWS, (700, 9))):
        model = KMeans(5, missing="skip", random_state=0, checkpoint=tmp_path / "run.zarr").fit(
            data
        )
        np.testing.assert_array_equal(model.labels_.compute()[KEPT], expected.labels_)
        assert_same_gap(
            gap_statistic(data, 3, missing="skip", **options),
            gap_statistic(ROWS[KEPT], 3, **options),
        )
    assert (dkmeans.load(tmp_path / "run.zarr").predict(ROWS) == -1).tolist() == (~KEPT).tolist()


def test_a_missing_row_that_moves_is_other_input(tmp_path):
    model = KMeans(2, missing="skip", checkpoint=tmp_path / "run.zarr").fit([[1], [np.nan], [5]])
    with pytest.raises(StoreError, match="other input"):
        model.fit([[np.nan], [1], [5]])


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4"])
def test_nodata_is_compared_as_it_is_stored(dtype):
    nodata = 0.1 if dtype[0] == "f" else 0
    rows = np.array([[1, 1, 2], [2, nodata, 1], [9, 9, 9]], dtype)
    assert KMeans(2, nodata=nodata).fit_predict(rows).tolist() == [0, -1, 1]


def test_what_is_bad_and_not_missing_is_named_by_its_own_row():
    rows = np.array([[np.nan], [1], [np.inf], [2]])
    with pytest.raises(InputError, match="infinity at row 2"):
        KMeans(2, missing="skip").fit(rows)
    with pytest.raises(InputError, match=r"-1\.0 at row 2"):
        KMeans(1, missing="skip").fit(rows[[0, 1, 3]], sample_weight=[1, 1, -1])
    with pytest.raises(InputError, match="Every row has a missing value"):
        KMeans(1, missing="skip").fit(rows[:1])
