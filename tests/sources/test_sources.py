import dask
import dask.array as da
import numcodecs
import numpy as np
import pandas as pd
import psutil
import pytest
import xarray as xr
import zarr
from sklearn.base import clone

import dkmeans
from dkmeans import InputError, KMeans
from tests.helpers import assert_same_fit, blobs, to_zarr

ROWS = blobs(600, 12, 3, spread=1).astype(np.float32)


def in_group(folder):
    zarr.open_group(folder / "g.zarr").create_array("deep/points", data=ROWS)
    return folder / "g.zarr"


def npy(folder, rows):
    np.save(folder / "rows.npy", rows)
    return folder / "rows.npy"


def part_files(folder):
    for i, part in enumerate(np.split(ROWS, 12)):
        np.save(folder / f"part-{i}.npy", part)
    return str(folder / "part-*.npy")


def with_unknown_and_empty_chunks(_):
    rows = da.from_array(
        np.vstack([ROWS[:250], np.full((300, 12), 999, "f4"), ROWS[250:]]), (100, 12)
    )
    return rows[rows[:, 0] < 999]


FORMS = {
    "zarr 3": lambda f: to_zarr(f / "x.zarr", ROWS, (77, 12)),
    "zarr 2": lambda f: to_zarr(f / "x.zarr", ROWS, (77, 12), zarr_format=2, order="F"),
    "zarr 2, blosc": lambda f: to_zarr(
        f / "x.zarr", ROWS.astype(">f4"), (77, 12), zarr_format=2, compressors=numcodecs.Blosc()
    ),
    "uncompressed": lambda f: to_zarr(f / "x.zarr", ROWS, (77, 12), compressors=None),
    "gzip": lambda f: to_zarr(f / "x.zarr", ROWS, (77, 12), compressors=zarr.codecs.GzipCodec()),
    "big-endian zarr": lambda f: to_zarr(
        f / "x.zarr", ROWS, (77, 12), serializer=zarr.codecs.BytesCodec(endian="big")
    ),
    "transposed": lambda f: to_zarr(
        f / "x.zarr", ROWS, (77, 12), filters=[zarr.codecs.TransposeCodec(order=(1, 0))]
    ),
    "column chunks": lambda f: to_zarr(f / "x.zarr", ROWS, (100, 5)),
    "a chunk a column": lambda f: to_zarr(f / "x.zarr", ROWS, (600, 1)),
    "a chunk larger than the array": lambda f: to_zarr(f / "x.zarr", ROWS, (5000, 20)),
    "shards": lambda f: to_zarr(f / "x.zarr", ROWS, (32, 4), shards=(128, 8)),
    "an array in a group": lambda f: in_group(f) / "deep" / "points",
    "a group's only matrix": in_group,
    "a zarr object in memory": lambda _: zarr.array(ROWS, chunks=(50, 12)),
    "npy": lambda f: npy(f, ROWS),
    "npy by column": lambda f: npy(f, np.asfortranarray(ROWS)),
    "big-endian npy": lambda f: npy(f, ROWS.astype(">f8")),
    "a glob, in natural order": part_files,
    "a list": lambda f: [to_zarr(f / "b.zarr", ROWS[:101]), npy(f, ROWS[101:].astype(float))],
    "dask": lambda _: da.from_array(ROWS, (70, 5)),
    "unknown and empty chunks": with_unknown_and_empty_chunks,
    "xarray": lambda _: xr.DataArray(ROWS).chunk(200),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_bits_and_lazy_results(form, tmp_path):
    data, expected = FORMS[form](tmp_path), KMeans(3, random_state=0).fit(ROWS)
    model = KMeans(3, random_state=0).fit(data)
    assert_same_fit(model, expected)
    assert (model.n_passes_, model.labels_.shape) == (1, (600,))
    for method in ("predict", "transform"):
        result = getattr(model, method)(data)
        assert isinstance(result, da.Array)
        np.testing.assert_array_equal(result.compute(), getattr(expected, method)(ROWS))
    assert model.score(data) == expected.score(ROWS)


@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, np.ndarray.tolist, pd.DataFrame, lambda x: x.repeat(2, 1)[:, ::2]],
)
def test_input_in_memory_gives_arrays(convert):
    model = KMeans(3, random_state=0).fit(convert(ROWS))
    assert_same_fit(model, KMeans(3, random_state=0).fit(ROWS))
    assert isinstance(model.labels_, np.ndarray)
    np.testing.assert_array_equal(model.predict(convert(ROWS)), model.labels_)


def test_weights_in_any_form(tmp_path):
    weights = np.random.default_rng(0).integers(0, 5, 600)
    expected = KMeans(3, random_state=0).fit(ROWS, sample_weight=weights)
    for data in (ROWS, to_zarr(tmp_path / "x.zarr", ROWS, (77, 12))):
        for given in (
            weights.tolist(),
            da.from_array(weights, 91),
            npy(tmp_path, weights),
            zarr.array(weights, chunks=50),
        ):
            assert_same_fit(KMeans(3, random_state=0).fit(data, sample_weight=given), expected)


def test_a_lazy_input_is_evaluated_once():
    calls = []

    def block(number):
        calls.append(number)
        return np.split(ROWS, 8)[number]

    lazy = da.concatenate(
        [da.from_delayed(dask.delayed(block)(i), (75, 12), "f4") for i in range(8)]
    )
    model = KMeans(3, init=ROWS[:3], max_iter=10).fit(lazy)
    assert model.n_iter_ > 1
    assert (sorted(calls), model.n_passes_) == (list(range(8)), 1)


def test_a_filtered_dask_frame():
    pytest.importorskip("pyarrow")
    import dask.dataframe as dd

    frame = dd.from_pandas(pd.DataFrame(ROWS[:, :3], columns=list("abc")), npartitions=5)
    frame = frame[frame.a > 0]
    assert_same_fit(
        KMeans(3, random_state=0).fit(frame), KMeans(3, random_state=0).fit(frame.compute())
    )


def test_columns_are_matched_by_name(tmp_path):
    frame = pd.DataFrame(
        np.repeat([[0, 50], [50, 0]], 20, axis=0) + ROWS[:40, :2], columns=["x", "y"]
    )
    model = KMeans(2, random_state=0).fit(frame)
    model.save(tmp_path / "model.zarr")
    loaded = dkmeans.load(tmp_path / "model.zarr")
    np.testing.assert_array_equal(loaded.predict(frame[["y", "x"]]), model.labels_)
    with pytest.raises(InputError, match=r"\['y'\]"):
        loaded.predict(frame.rename(columns={"y": "z"}))


@pytest.mark.parametrize("options", [{}, {"zarr_format": 2}, {"shards": (200, 2)}])
def test_an_absent_chunk_is_named(tmp_path, options):
    rows = 50 + ROWS.reshape(-1, 2)[:1000]
    rows[400:600] = 0
    zarr.create_array(tmp_path / "x.zarr", data=rows, chunks=(100, 2), fill_value=0, **options)
    with pytest.raises(
        InputError, match=r'Chunk (c/4/0|4.0|c/2/0) .*rows 400 to .*absent_chunks="fill"'
    ):
        KMeans(2).fit(tmp_path / "x.zarr")
    filled = KMeans(2, absent_chunks="fill", random_state=0).fit(tmp_path / "x.zarr")
    assert_same_fit(filled, KMeans(2, random_state=0).fit(rows))


def test_a_chunk_absent_from_its_shard_is_named(tmp_path):
    array = zarr.create_array(
        tmp_path / "x.zarr", shape=(600, 12), dtype="f4", chunks=(50, 12), shards=(400, 12)
    )
    array[:500] = ROWS[:500]
    with pytest.raises(InputError, match="rows 500 to 549"):
        KMeans(2).fit(array)


def test_an_absent_chunk_of_nan_is_missing_data(tmp_path):
    path = to_zarr(tmp_path / "x.zarr", ROWS, (100, 12), fill_value=np.nan)
    (tmp_path / "x.zarr/c/3/0").unlink()
    with pytest.raises(InputError, match="NaN at row 300, column 0"):
        KMeans(2).fit(path)


def test_damaged_files_are_named(tmp_path):
    path = to_zarr(tmp_path / "x.zarr", ROWS, (100, 12))
    for damage in (b"not zstd", b"", numcodecs.Zstd().encode(ROWS[:99])):
        (tmp_path / "x.zarr/c/3/0").write_bytes(damage)
        with pytest.raises(InputError, match=r"x\.zarr cannot be read"):
            KMeans(2).fit(path)
    file = npy(tmp_path, ROWS)
    file.write_bytes(file.read_bytes()[:-10])
    with pytest.raises(InputError, match=r"rows\.npy is not"):
        KMeans(2).fit(file)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_first_bad_value_is_named(value, word, dtype):
    rows, model = ROWS.astype(dtype), KMeans(3).fit(ROWS)
    rows[417, 9] = rows[590, 1] = value
    for data in (rows, da.from_array(rows, (500, 12))):
        for use in (KMeans(3).fit, model.score, model.predict, model.transform):
            with (
                pytest.raises(InputError, match=f"{word} at row (417, column 9|590, column 1)"),
                dask.config.set(scheduler="sync"),
            ):
                np.asarray(use(data))
    with pytest.raises(InputError, match="row 417, column 9"):
        KMeans(3).fit(da.from_array(rows, (50, 12)))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((0, 3)), "no rows"),
        (da.ones((5, 2))[da.zeros(5) > 1], "no rows"),
        (np.zeros(9), "Expected a 2D array"),
        (np.zeros((4, 6, 6)), r"shape \(4, 6, 6\)"),
        (np.zeros((3, 0)), "0 feature"),
        (np.broadcast_to(0, (2, 2**20 + 1)), "the limit is"),
        (np.full((3, 2), 1e200), r"1e\+200 at row 0"),
        (np.array([["a", "b"]]), "Only numbers"),
        (np.ones((3, 2), complex), "Complex"),
        ([[1, 2], [3]], "Could not read"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 3), r"masked, at \(row, column\) \(1, 0\)"),
        ("no/such.zarr", "does not exist"),
        ("no/such-*.npy", "No file matches"),
        (__file__, "no numeric columns"),
        (str(__file__).rpartition("/")[0], "is not a zarr array"),
    ],
)
def test_bad_input(data, message):
    with pytest.raises(InputError, match=message):
        KMeans(1).fit(data)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], "2 values for 3 rows"),
        ([1, -1, 1], "-1.0 at row 1"),
        ([1, 1, np.nan], "nan at row 2"),
        ([0, 0, 0], "zero"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(InputError, match=message):
        KMeans(1).fit(ROWS[:3], sample_weight=weights)


def test_a_group_of_several_matrices_lists_them(tmp_path):
    zarr.open_group(in_group(tmp_path)).create_array("other", data=ROWS)
    with pytest.raises(InputError, match=r"deep/points \(600, 12\).*other"):
        KMeans(2).fit(tmp_path / "g.zarr")


def test_more_files_than_a_process_may_hold_open(tmp_path):
    resource = pytest.importorskip("resource")
    for i, part in enumerate(np.split(ROWS, 300)):
        np.save(tmp_path / f"{i}.npy", part)
    expected = KMeans(3, random_state=0).fit(ROWS)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 100, limits[1]))
    try:
        assert_same_fit(KMeans(3, random_state=0).fit(str(tmp_path / "*.npy")), expected)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize(("data", "run"), [("g.zarr", "g.zarr/run"), ("*.zarr", "run.zarr")])
def test_a_run_beside_its_input_is_not_taken_for_input(tmp_path, data, run):
    in_group(tmp_path)
    first, again = (KMeans(3, checkpoint=tmp_path / run).fit(tmp_path / data) for _ in range(2))
    assert_same_fit(again, first)


def test_lazy_distances_come_in_bounded_blocks():
    tall = zarr.create_array({}, shape=(10**6, 12), chunks=(10**6, 12), dtype="f4")
    distances = KMeans(500, absent_chunks="fill").fit(ROWS).transform(tall)
    assert np.prod(distances.chunksize) * 8 < 2e8


def test_a_warm_start_keeps_its_columns_and_survives_a_clone():
    frame = pd.DataFrame(blobs(200, 2, 3), columns=["x", "y"])
    old = KMeans(3, random_state=0).fit(frame)
    np.testing.assert_array_equal(
        clone(KMeans(3, init=old)).fit(frame[["y", "x"]]).labels_, old.labels_
    )


def test_many_small_files_with_weights_give_the_fit_of_one_array(tmp_path):
    rows, weights = blobs(6000, 200, 4), np.random.default_rng(0).random(6000)
    (folder := tmp_path / "in").mkdir()
    for number, part in enumerate(np.array_split(rows, 70)):
        np.save(folder / f"{number}.npy", part)
    expected = KMeans(4, random_state=0).fit(rows, sample_weight=weights)
    assert_same_fit(KMeans(4, random_state=0).fit(folder, sample_weight=weights), expected)
