import tracemalloc

import dask.array as da
import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st

import dkmeans
from dkmeans import InputError, KMeans, metrics
from dkmeans.report import write_report
from dkmeans.sources import rasters
from dkmeans.sources.grid import boxes, run_at, run_shape
from dkmeans.store import arrays
from tests.helpers import blobs, small_blocks, to_zarr

BANDS = ["red", "green", "blue", "nir"]
STACK = blobs(60 * 50, 4, 3, spread=3).astype("f4").T.reshape(4, 60, 50).copy()
STACK[:, :3] = STACK[2, :, -2:] = -9999
STACK[1, 10:14, :5] = np.nan
IS_VALID = (STACK > -9999).all(axis=0)
IMAGE = xr.DataArray(
    STACK,
    {
        "band": BANDS,
        "y": 500 - 10.0 * np.arange(60),
        "x": np.arange(50),
        "crs": ((), 0, {"crs_wkt": "W"}),
    },
    ("band", "y", "x"),
    name="image",
)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def assert_masked_fit(model):
    expected = KMeans(3, random_state=0).fit(STACK[:, IS_VALID].T)
    labels = np.asarray(model.labels_)
    assert (model.cluster_centers_ == expected.cluster_centers_).all()
    assert (model.inertia_, model.n_skipped_) == (expected.inertia_, (~IS_VALID).sum())
    np.testing.assert_array_equal(labels[IS_VALID], expected.labels_)
    assert (labels[~IS_VALID] == -1).all()


def npy(folder):
    np.save(folder / "x.npy", STACK)
    return folder / "x.npy"


def hdf5(folder, **attributes):
    with h5py.File(folder / "x.h5", "w") as file:
        file.create_dataset(
            "scene/image", data=STACK, chunks=(1, 16, 16), compression="gzip"
        ).attrs.update(attributes)
        file["wavelengths"] = np.arange(4)
    return folder / "x.h5"


def by_xarray(folder, name, data=IMAGE, **options):
    dataset = data if isinstance(data, xr.Dataset) else data.to_dataset()
    (dataset.to_netcdf if name.endswith(".nc") else dataset.to_zarr)(folder / name, **options)
    return folder / name


FILLED = {"encoding": {"image": {"_FillValue": -9999.0}}}
FORMS = {
    "numpy": (lambda _: STACK, 0),
    "bands last": (lambda _: np.moveaxis(STACK, 0, -1), -1),
    "bands between": (lambda _: np.moveaxis(STACK, 0, 1), 1),
    "masked": (lambda _: np.ma.masked_equal(STACK, -9999), 0),
    "dask": (lambda _: da.from_array(STACK, (3, 17, 20)), 0),
    "npy": (npy, 0),
    "zarr": (lambda f: to_zarr(f / "x.zarr", STACK, (1, 17, 20)), 0),
    "xarray": (lambda _: IMAGE, "band"),
    "lazy xarray": (lambda _: IMAGE.chunk(y=25), "band"),
    "a dataset": (lambda _: IMAGE.to_dataset("band"), None),
    "a lazy dataset": (lambda _: IMAGE.to_dataset("band").chunk(x=7), None),
    "hdf5": (hdf5, 0),
    "a path in hdf5": (lambda f: hdf5(f) / "scene/image", 0),
    "an hdf5 object": (lambda f: h5py.File(hdf5(f))["scene/image"], 0),
    "netcdf": (lambda f: by_xarray(f, "x.nc"), "band"),
    "netcdf variables": (lambda f: by_xarray(f, "x.nc", IMAGE.to_dataset("band")), None),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_map(form, tmp_path):
    make, axis = FORMS[form]
    data = make(tmp_path)
    with small_blocks(2**12):
        model = KMeans(3, feature_dim=axis, nodata=-9999, random_state=0).fit(data)
    assert_masked_fit(model)
    np.testing.assert_array_equal(model.predict(data), model.labels_)
    assert np.isnan(np.asarray(model.transform(data))).all(axis=2).tolist() == (~IS_VALID).tolist()
    assert model.score(data) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize(
    "make",
    [
        lambda f: to_zarr(f / "x.zarr", STACK, attributes={"nodata": -9999}),
        lambda f: by_xarray(f, "x.zarr", **FILLED),
        lambda f: by_xarray(f, "x.zarr", zarr_format=2, **FILLED) / "image",
        lambda f: by_xarray(f, "x.nc", **FILLED),
        lambda f: xr.open_zarr(by_xarray(f, "x.zarr", **FILLED))["image"],
        lambda f: hdf5(f, _FillValue=-9999),
    ],
)
def test_a_declared_nodata_value_is_honoured(make, tmp_path):
    assert_masked_fit(KMeans(3, feature_dim=0, random_state=0).fit(make(tmp_path)))


def test_a_map_keeps_its_coordinates(client, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "_CHUNK_ROWS", 370)
    path = by_xarray(tmp_path, "x.zarr", IMAGE.chunk(y=16, x=16), **FILLED)
    run = tmp_path / "run.zarr"
    model = KMeans(3, feature_dim="band", random_state=0, checkpoint=run).fit(path)
    assert_masked_fit(dkmeans.load(run))
    model.write_labels(path, tmp_path / "labels.zarr", distance=True)
    in_memory = model.set_params(nodata=-9999).predict(IMAGE.sel(band=BANDS[::-1]))
    assert (in_memory.dims, sorted(in_memory.coords)) == (("y", "x"), ["crs", "x", "y"])
    for store in ("run.zarr", "labels.zarr"):
        stored = xr.open_zarr(tmp_path / store)
        xr.testing.assert_equal(stored["labels"], in_memory)
        assert stored["feature"].values.tolist() == BANDS
        assert stored[stored["labels"].attrs["grid_mapping"]].attrs == {"crs_wkt": "W"}
    assert float((stored["distance"] ** 2).sum()) == pytest.approx(model.inertia_)
    write_report(run, tmp_path / "report.html")
    assert "The labels as a map" in (tmp_path / "report.html").read_text()
    KMeans(2, checkpoint=run, overwrite=True).fit(blobs(9, 2, 2))
    assert sorted(xr.open_zarr(run).variables) == ["centers", "labels", "sizes"]


def test_large_chunks_chosen_bands_and_more_axes(tmp_path, monkeypatch):
    monkeypatch.setattr(rasters, "_LARGE_CHUNK_BYTES", 1)
    stack = IMAGE.expand_dims(time=np.array(["2020", "2021"], "M8[ns]")).chunk(band=3, y=16, x=16)
    options = {"columns": ["nir", "green"], "nodata": -9999, "checkpoint": tmp_path / "run.zarr"}
    model = KMeans(3, feature_dim="band", random_state=0, **options).fit(
        by_xarray(tmp_path, "x.zarr", stack)
    )
    rows = np.tile(STACK[[3, 1]].reshape(2, -1).T, (2, 1))
    expected = KMeans(3, nodata=-9999, random_state=0).fit(rows)
    np.testing.assert_array_equal(model.labels_, expected.labels_.reshape(2, 60, 50))
    xr.testing.assert_equal(
        xr.open_zarr(tmp_path / "run.zarr")["time"].reset_coords(drop=True),
        stack["time"].reset_coords(drop=True),
    )


def test_weights_and_labels_may_be_maps():
    weights = np.random.default_rng(0).random((60, 50))
    options = {"feature_dim": 0, "nodata": -9999}
    model = KMeans(3, random_state=0, **options).fit(STACK, sample_weight=weights)
    rows = STACK[:, IS_VALID].T
    assert (
        model.inertia_
        == KMeans(3, random_state=0).fit(rows, sample_weight=weights[IS_VALID]).inertia_
    )
    assert metrics.silhouette_score(STACK, model.labels_, **options) == metrics.silhouette_score(
        rows, model.labels_[IS_VALID]
    )


def test_absent_chunks_of_nodata_are_missing(tmp_path):
    zarr.create_array(tmp_path / "x.zarr", data=STACK, chunks=(4, 3, 50), fill_value=-9999)
    with pytest.raises(InputError, match="absent"):
        KMeans(3, feature_dim=0, missing="skip").fit(tmp_path / "x.zarr")
    assert_masked_fit(
        KMeans(3, feature_dim=0, nodata=-9999, random_state=0).fit(tmp_path / "x.zarr")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"axes \('band', 'y', 'x'\).*--feature-dim"),
        ({"feature_dim": "bands"}, "feature_dim is 'bands'"),
        ({"feature_dim": 3}, "feature_dim is 3"),
        ({"feature_dim": 0}, "NaN at .*y=10, x=0, column 'green'"),
        ({"feature_dim": 0, "columns": ["pink"]}, r"lacks \['pink'\]"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        KMeans(2, **options).fit(IMAGE)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=4), st.data())
def test_runs_of_rows_are_boxes(shape, data):
    numbers = np.arange(np.prod(shape)).reshape(shape)
    start = data.draw(st.integers(0, numbers.size - 1))
    stop = data.draw(st.integers(start + 1, numbers.size))
    assert [n for box in boxes(shape, start, stop) for n in numbers[box].flat] == [
        *range(start, stop)
    ]
    chunks = run_shape(shape, stop)
    corner = np.array(np.unravel_index(start, shape)) // chunks * chunks
    chunk = numbers[tuple(map(slice, corner, corner + chunks, strict=True))]
    assert chunk.ravel().tolist() == [*range(*run_at(shape, chunks, start))]


def test_another_array_in_the_same_file_is_other_input(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["a"], file["b"] = blobs(20, 2, 2), blobs(30, 2, 2)
    model = KMeans(2, checkpoint=tmp_path / "run.zarr", overwrite=True)
    assert [len(model.fit(tmp_path / "x.h5" / name).labels_) for name in "ab"] == [20, 30]


def test_other_coordinates_are_other_input(tmp_path):
    model = KMeans(2, feature_dim=0, nodata=-9999, checkpoint=tmp_path / "run.zarr", overwrite=True)
    model.fit(IMAGE).fit(IMAGE.assign_coords(x=IMAGE.x + 5000))
    assert xr.open_zarr(tmp_path / "run.zarr").x[0] == 5000


def test_a_turned_map_of_weights_is_refused():
    with pytest.raises(InputError, match=r"shape \(50, 60\), but"):
        KMeans(2, feature_dim=0, nodata=-9999).fit(STACK, sample_weight=np.ones((50, 60)))


def test_stacked_pixels_and_numbered_bands():
    image = IMAGE.assign_coords(band=[2, 3, 4, 8])
    model = KMeans(3, nodata=-9999, random_state=0).fit(image.stack(pixel=("y", "x")).T)
    labels = model.set_params(feature_dim="band").predict(image.sel(band=[8, 4, 3, 2]))
    np.testing.assert_array_equal(labels.values.ravel(), model.labels_)


def test_netcdf_cells_that_were_never_written_are_missing(tmp_path):
    with netCDF4.Dataset(tmp_path / "x.nc", "w") as file:
        file.createDimension("n", 9), file.createDimension("c", 2)
        file.createVariable("v", "f4", ("n", "c"))[:6] = blobs(6, 2, 2)
    assert KMeans(2).fit(tmp_path / "x.nc").n_skipped_ == 3


def test_workers_read_netcdf_and_the_client_does_not(tmp_path, client):
    rows = blobs(2_000_000, 4, 3)
    xr.DataArray(rows, name="x").to_netcdf(tmp_path / "x.nc")
    expected = KMeans(3, random_state=0).fit(rows)
    tracemalloc.start()
    try:
        model = KMeans(3, random_state=0).fit(tmp_path / "x.nc")
        assert tracemalloc.get_traced_memory()[1] < rows.nbytes / 2
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
