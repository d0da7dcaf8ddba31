import csv
import uuid
from unittest import mock

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr

from dkmeans import InputError, KMeans, SettingsError, StoreError
from dkmeans.store.tables import TableWriter
from tests.helpers import blobs, files_under, small_blocks, squared_distances

ROWS = blobs(1000, 3, 4)
IDS = [f"k{n}" for n in np.random.default_rng(0).permutation(1000)]
TABLE = pd.DataFrame(ROWS, columns=list("xyz")).assign(id=IDS)
READERS = {".parquet": pd.read_parquet, ".csv": pd.read_csv, ".tsv": pd.read_table}


@pytest.fixture(scope="module")
def model():
    return KMeans(4, missing="skip", random_state=0).fit(TABLE)


def uneven_parts(folder, table):
    (folder / "in").mkdir()
    for i, (start, stop) in enumerate(
        zip(cuts := [0, 1, 90, 400, 401, 777, 900], [*cuts[1:], 1000], strict=True)
    ):
        table[start:stop].to_parquet(folder / f"in/part-{i}.parquet")
    return folder / "in"


def read(path):
    if path.suffix == ".zarr":
        columns = xr.open_zarr(path)[["id", "labels", "distance"]].rename(labels="cluster")
        return pd.DataFrame({name: array.values.tolist() for name, array in columns.items()})
    return READERS[path.suffix](path)


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "out.tsv", "out.zarr"])
@pytest.mark.parametrize("on_workers", [False, True])
def test_labels_stand_beside_their_ids_in_order(model, tmp_path, request, name, on_workers):
    if on_workers:
        request.getfixturevalue("client")
    table = TABLE.assign(y=TABLE.y.where(TABLE.index % 97 > 0))
    is_kept = table.y.notna()
    distances = np.sqrt(squared_distances(ROWS, model.cluster_centers_).min(axis=1))
    for data in (uneven_parts(tmp_path, table), dd.from_pandas(table, npartitions=7), table):
        with small_blocks(2**10):
            model.write_labels(data, tmp_path / name, distance=True)
        written = read(tmp_path / name)
        assert (list(written), written["id"].tolist()) == (["id", "cluster", "distance"], IDS)
        np.testing.assert_array_equal(written["cluster"], np.where(is_kept, model.labels_, -1))
        np.testing.assert_allclose(written["distance"], np.where(is_kept, distances, np.nan))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", name]


@pytest.mark.parametrize(
    ("ids", "expected"), [(["7", "-12"], [7, -12]), (["007", "12"], ["007", "12"])]
)
def test_ids_from_text_lose_nothing(model, tmp_path, ids, expected):
    TABLE[:2].assign(id=ids).to_csv(tmp_path / "x.csv", index=False)
    model.write_labels(tmp_path / "x.csv", tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["id"].tolist() == expected


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    ids = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\tx", "-5", 'a,"b"\nc']
    table = pd.DataFrame({"=cmd": ids, "x": np.arange(8.0) ** 2})
    KMeans(2, id_column="=cmd").fit(table).write_labels(table, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == [
            "'=cmd",
            *(f"'{i}" for i in ids[:6]),
            *ids[6:],
        ]


@pytest.mark.parametrize("name", ["out.parquet", "out.csv"])
def test_a_failure_leaves_the_earlier_output_whole(model, tmp_path, name):
    model.write_labels(TABLE, tmp_path / name)
    before = files_under(tmp_path)
    with small_blocks(2**10), pytest.raises(InputError, match="infinity at row 999"):
        model.write_labels(TABLE.replace({ROWS[999, 0]: np.inf}), tmp_path / name)
    join = TableWriter.join
    with (
        mock.patch.object(
            TableWriter, "join", lambda self, runs: join(self, [*runs, (10**6, "lost")])
        ),
        pytest.raises(StoreError, match="lost"),
    ):
        model.write_labels(TABLE[:9], tmp_path / name)
    assert files_under(tmp_path) == before


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_other_files_are_not_replaced_unasked_and_the_input_never(model, tmp_path, suffix):
    mine = tmp_path / f"mine{suffix}"
    getattr(TABLE, f"to_{suffix[1:]}")(mine)
    before = files_under(tmp_path)
    with pytest.raises(StoreError, match="not an earlier output"):
        model.write_labels(TABLE, mine)
    with pytest.raises(StoreError, match="overwrite the input"):
        model.write_labels(mine, mine, overwrite=True)
    with pytest.raises(StoreError, match="input"):
        model.write_labels(tmp_path, tmp_path / f"labels{suffix}")
    with pytest.raises(SettingsError, match="should end in"):
        model.write_labels(TABLE, tmp_path / "labels.npy")
    assert files_under(tmp_path) == before
    model.write_labels(ROWS, mine, overwrite=True)
    assert list(read(mine)) == ["cluster"]


def test_the_rows_nearest_each_centre(model, tmp_path):
    table = TABLE.assign(y=TABLE.y.where(TABLE.index > 0))
    with small_blocks(2**10):
        found = model.nearest_rows(uneven_parts(tmp_path, table), 3)
    squares = squared_distances(ROWS, model.cluster_centers_)
    squares[0] = np.inf
    rows = np.argsort(squares, axis=0)[:3].T.ravel()
    assert (found["row"].tolist(), found["id"].tolist()) == (rows.tolist(), [IDS[i] for i in rows])
    assert (found["cluster"] * 3 + found["rank"]).tolist() == list(range(12))
    np.testing.assert_allclose(found["distance"] ** 2, squares[rows, found["cluster"]])


def test_centres_as_a_table(model):
    table = model.centers_table()
    assert list(table) == ["cluster", "size", "x", "y", "z"]
    np.testing.assert_array_equal(
        table, np.column_stack([range(4), model.cluster_sizes_, model.cluster_centers_])
    )


@pytest.mark.parametrize(
    ("ids", "text"),
    [
        (pa.array([uuid.UUID(int=7).bytes], pa.uuid()), str(uuid.UUID(int=7))),
        (pa.array([b"\xfa\0"]), "fa00"),
        (pa.array(["a"], pa.string_view()), "a"),
    ],
)
def test_ids_of_rarer_types(model, tmp_path, ids, text):
    table = pa.table({"x": [1.0], "y": [2.0], "z": [3.0], "id": ids})
    for name in ("out.csv", "out.zarr"):
        model.write_labels(table, tmp_path / name, distance=True)
        assert read(tmp_path / name)["id"].tolist() == [text]
