import decimal
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dkmeans import InputError, KMeans, choose_k, metrics
from dkmeans.sources import Reading, open_source, read_pieces
from tests.helpers import assert_same_fit, blobs, small_blocks

ROWS = blobs(900, 4, 3, spread=2).round(3)
FRAME = pd.DataFrame(ROWS, columns=list("abcd"))
FULL = FRAME.assign(ID=np.arange(900), town="Oslo", day=pd.Timestamp("2020-01-01"))


def saved(folder, table=FULL, name="x.parquet", **options):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), folder / name, **options)
    return folder / name


def in_parts(folder, name="part-{}.parquet"):
    for i in range(12):
        saved(folder, FULL[75 * i : 75 * i + 75].iloc[:, :: 1 - 2 * (i % 2)], "t/" + name.format(i))
    (folder / "t/_SUCCESS").touch()
    (folder / "t/README.md").write_text("notes")
    return folder / "t"


def lists(kind):
    return pa.table({"id": np.arange(900), "emb": pa.array(ROWS.tolist(), kind)})


def decimals(precision, scale):
    kind = pa.decimal128(precision, scale)
    return pa.table({n: pa.array([decimal.Decimal(str(v)) for v in FRAME[n]], kind) for n in FRAME})


def as_text(folder, name, **options):
    FULL.to_csv(folder / name, **options)
    return folder / name


FORMS = {
    "parquet": saved,
    "small row groups": lambda f: saved(f, row_group_size=37),
    "a folder": in_parts,
    "a glob": lambda f: str(in_parts(f) / "part-*"),
    "a recursive glob": lambda f: str(in_parts(f, "p=1/q={}/x.parquet") / "p=*/**/*"),
    "no suffixes": lambda f: in_parts(f, "0000{}_0"),
    "hive": lambda f: in_parts(f, "month={}/data.parquet"),
    "a list, in its own order": lambda f: [
        saved(f, FULL[:100], "z.pq"),
        saved(f, FULL[:0], "y.pq"),
        saved(f, FULL[100:]),
    ],
    "a saved index": lambda f: saved(f, FRAME.set_index(np.arange(900)[::-1] ** 2)),
    "lists": lambda f: saved(f, lists(pa.list_(pa.float64()))),
    "fixed-size lists": lambda f: saved(f, lists(pa.list_(pa.float64(), 4)), row_group_size=250),
    "a list beside a number": lambda f: saved(f, {"a": ROWS[:, 0], "rest": ROWS[:, 1:].tolist()}),
    "decimals": lambda f: saved(f, decimals(9, 3)),
    "long decimals": lambda f: saved(f, decimals(38, 20)),
    "csv": lambda f: as_text(f, "x.csv"),
    "tsv, gzipped": lambda f: as_text(f, "x.tsv.gz", sep="\t", index=False),
    "pandas": lambda _: FULL,
    "pandas, with other dtypes": lambda _: FULL.astype({"a": object, "b": "Float64", "c": str}),
    "arrow": lambda _: pa.table(FULL),
    "arrow batches": lambda _: pa.table(FULL).to_batches()[0],
    "dask": lambda _: dd.from_pandas(FULL, npartitions=7),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_bits(form, tmp_path):
    data, expected = FORMS[form](tmp_path), KMeans(3, random_state=0).fit(ROWS)
    with small_blocks(2**11):
        model = KMeans(3, random_state=0).fit(data)
    assert_same_fit(model, expected)
    assert_same_fit(pickle.loads(pickle.dumps(model)), expected)
    labels = model.predict(data)
    assert isinstance(labels, np.ndarray if form.startswith(("pandas", "arrow")) else da.Array)
    np.testing.assert_array_equal(np.asarray(labels), expected.labels_)
    assert model.score(data) == expected.score(ROWS)


@pytest.mark.parametrize("form", ["hive", "fixed-size lists", "csv", "dask"])
def test_tables_on_workers(client, form, tmp_path):
    data, expected = FORMS[form](tmp_path), KMeans(3, random_state=0).fit(ROWS)
    model = KMeans(3, random_state=0, missing="skip").fit(data)
    assert_same_fit(model, expected)
    np.testing.assert_array_equal(model.predict(data).compute(), expected.labels_)


def test_a_row_group_is_read_in_any_order(tmp_path):
    rows = np.random.default_rng(0).random((3000, 300), np.float32)
    emb = pa.FixedSizeListArray.from_arrays(rows.ravel(), 300)
    source = open_source(saved(tmp_path, {"emb": emb}))
    assert source.dtype == np.float32
    for start, stop in ((0, 10), (10, 999), (2000, 2001), (5, 3000), (2001, 2500), (999, 1000)):
        np.testing.assert_array_equal(
            read_pieces(source.pieces(start, stop), source.dtype), rows[start:stop]
        )


def test_only_the_columns_used_are_read(tmp_path):
    path = saved(tmp_path, use_dictionary=False)
    chunk = pq.read_metadata(path).row_group(0).column(2)
    with path.open("r+b") as file:
        file.seek(chunk.data_page_offset)
        file.write(bytes(chunk.total_compressed_size))
    assert_same_fit(
        KMeans(3, columns=["b", "a"], random_state=0).fit(path),
        KMeans(3, random_state=0).fit(ROWS[:, [1, 0]]),
    )
    with pytest.raises(InputError, match=r"x\.parquet is not a whole Parquet file"):
        KMeans(3).fit(path)


def test_which_columns_are_set_aside_and_why(tmp_path):
    table = FULL.assign(zip="01234", flag=True, w=1.0).set_index(
        pd.Index(np.arange(900) ** 2, name="n")
    )
    path = saved(tmp_path, table, "t/year=2020/x.parquet").parents[1]
    source = open_source(path, Reading(exclude=("d",), roles=(("w", "the weights"),)))
    assert source.feature_names == ("a", "b", "c", "flag")
    unit = pd.read_parquet(path)["day"].dt.unit
    assert source.table.chosen.set_aside == {
        "d": "excluded", "ID": "the id", "town": "text", "day": f"timestamp[{unit}]",
        "zip": "text", "w": "the weights", "n": "a saved index", "year": "a Hive key",
    }  # fmt: skip


@pytest.mark.parametrize("name", ["customer_id", "userId", "Unnamed: 0", "ticket"])
def test_a_key_stops_the_fit_until_it_is_placed(name):
    keys = np.arange(900) + 7 if name == "ticket" else np.random.default_rng(0).permutation(900)
    table, expected = FRAME.assign(**{name: keys}), KMeans(3, random_state=0).fit(ROWS)
    with pytest.raises(InputError, match=f"'{name}'.*looks like a key.*--id.*--exclude.*--columns"):
        KMeans(3).fit(table)
    for options in ({"id_column": name}, {"exclude": name}, {"columns": list("abcd")}):
        assert_same_fit(KMeans(3, random_state=0, **options).fit(table), expected)
    assert KMeans(3, columns=["a", name]).fit(table).n_features_in_ == 2


def test_names_that_only_end_like_a_key_are_data():
    assert (
        KMeans(2).fit(FRAME.set_axis(["paid", "humid", "key", "width"], axis=1)).n_features_in_ == 4
    )


@pytest.mark.parametrize("form", ["parquet", "csv", "pandas", "dask"])
def test_weights_and_classes_from_columns(form, tmp_path):
    weights = np.arange(900) % 4
    expected = KMeans(3, random_state=0).fit(ROWS, sample_weight=weights)
    table = FRAME.assign(w=weights, kind=np.array(["x", "y", "z"])[expected.labels_])
    table.to_csv(tmp_path / "x.csv", index=False)
    data = {"parquet": saved(tmp_path, table), "csv": tmp_path / "x.csv", "pandas": table}.get(form)
    data = dd.from_pandas(table, npartitions=3) if data is None else data
    model = KMeans(3, random_state=0).fit(data, sample_weight="w")
    assert_same_fit(model, expected)
    assert model.score(data, sample_weight="w") == expected.score(ROWS, sample_weight=weights)
    assert metrics.silhouette_score(data, "kind", exclude="w") == metrics.silhouette_score(
        ROWS, expected.labels_
    )


def test_the_sweep_takes_a_table(tmp_path):
    tables = (choose_k(x, 5, n_refs=3, random_state=0).table for x in (in_parts(tmp_path), ROWS))
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_predict_matches_by_name(tmp_path):
    model = KMeans(3, random_state=0).fit(
        saved(tmp_path, {"a": ROWS[:, 0], "v": ROWS[:, 1:].tolist()})
    )
    assert model.feature_names_in_.tolist() == ["a", "v[0]", "v[1]", "v[2]"]
    new = pa.table({"other_id": np.arange(900), "v": ROWS[:, 1:].tolist(), "a": ROWS[:, 0]})
    np.testing.assert_array_equal(model.predict(new), model.labels_)
    with pytest.raises(InputError, match=r"\['v'\], which the table lacks"):
        model.predict(new.drop_columns("v"))


def test_names_may_be_numbers():
    table = FRAME.set_axis([2020, 2021, 2022, 2023], axis=1)
    model = KMeans(3, random_state=0).fit(table)
    np.testing.assert_array_equal(model.predict(table.iloc[:, ::-1]), model.labels_)


def test_a_stream_and_a_dask_series_of_weights():
    frame = dd.from_pandas(FRAME, npartitions=3)
    model = KMeans(3, random_state=0).fit(frame, sample_weight=frame.a.abs())
    assert_same_fit(
        model,
        KMeans(3, random_state=0).fit(pa.table(FRAME).to_reader(), sample_weight=FRAME.a.abs()),
    )


def ragged(folder):
    return saved(folder, {"emb": [row[: 3 + (i != 123)] for i, row in enumerate(ROWS.tolist())]})


def cut_short(folder):
    path = in_parts(folder) / "part-3.parquet"
    path.write_bytes(path.read_bytes()[:-99])
    return path.parent


def with_value(folder, column, value):
    part = FULL[300:375].astype({column: type(value)})
    part.loc[305, column] = value
    saved(in_parts(folder), part, "part-4.parquet")
    return folder / "t"


def delta(folder):
    (in_parts(folder) / "_delta_log").mkdir()
    return folder / "t"


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (ragged, {}, r"x\.parquet, row 123 .*'emb'.* 3 values, where others have 4"),
        (cut_short, {}, r"part-3\.parquet is not a whole Parquet file"),
        (
            lambda f: [saved(f), saved(f, FULL.drop(columns="b"), "y.pq")],
            {},
            r"y\.pq has other columns.*lacks \['b'\]",
        ),
        (lambda f: [saved(f), as_text(f, "y.csv")], {}, "different formats"),
        (
            lambda f: with_value(f, "c", np.nan),
            {},
            r"NaN at row 305.*row 5 of .*part-4\.parquet, column 'c'",
        ),
        (lambda f: with_value(f, "c", "oops"), {}, r"part-4\.parquet has other types"),
        (
            lambda f: FRAME.astype(object).replace({ROWS[77, 1]: "oops"}),
            {},
            "row 77 .*'b': 'oops' is not a number",
        ),
        (lambda f: str(f / "*.parquet"), {}, "No file matches"),
        (delta, {}, "Delta"),
        (saved, {"columns": ["a", "twon"]}, "no column 'twon'.*Did you mean 'town'"),
        (saved, {"columns": ["a", "day"]}, "'day'.* is timestamp"),
        (saved, {"columns": ["a"], "id_column": "a"}, "both clustered and the id"),
        (lambda f: FRAME.set_axis(list("abca"), axis=1), {}, "'a' is named twice"),
        (lambda f: FULL[["ID", "town"]], {}, "no numeric columns"),
        (lambda f: ROWS, {"columns": ["a"]}, "no names"),
    ],
)
def test_bad_tables_are_named(tmp_path, make, options, message):
    with pytest.raises(InputError, match=message):
        KMeans(3, **options).fit(make(tmp_path))
