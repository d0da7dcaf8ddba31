import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dkmeans
from dkmeans import KMeans
from dkmeans.cli import main, progress
from dkmeans.fitting.events import Began
from tests.helpers import assert_same_fit, blobs, to_zarr, wait_until

ROWS = blobs(600, 2, 3)
EXPECTED = KMeans(3, random_state=0).fit(ROWS)
TABLE = pd.DataFrame(
    {
        "customer_id": np.arange(600),
        "x": ROWS[:, 0],
        "y": ROWS[:, 1],
        "w": 1,
        "kind": np.array(list("abc"))[EXPECTED.labels_],
    }
)
FIT = "fit x.csv -k 3 -o run.zarr --id customer_id --weight w --truth kind"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("x.csv", index=False)


def invoke(line, code=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stdout if "--json" in line else result.output


def test_from_a_table_to_tables():
    printed = invoke(FIT)
    assert "Columns used: x, y\nSet aside: customer_id (the id); w (the weights); kind (" in printed
    assert "known classes: 1.0000" in printed
    assert_same_fit(dkmeans.load("run.zarr"), EXPECTED)
    assert "already finished" in invoke(FIT)
    assert "other input" in invoke(f"{FIT} --exclude y", 2)
    TABLE[["y", "x", "customer_id"]].to_csv("new.csv", sep=";", decimal=",", index=False)
    invoke("predict run.zarr new.csv -o labels.parquet --decimal ,")
    assert pd.read_parquet("labels.parquet").to_dict("list") == {
        "customer_id": list(range(600)),
        "cluster": EXPECTED.labels_.tolist(),
    }
    invoke("nearest run.zarr x.csv -n 2 -o nearest.csv")
    assert pd.read_csv("nearest.csv")["cluster"].tolist() == [0, 0, 1, 1, 2, 2]
    assert "Columns used: y, x" in invoke("inspect x.csv --columns y,x")


@pytest.mark.parametrize("start", ["run.zarr", "centres.csv"])
def test_a_refit_keeps_numbers(start):
    invoke(FIT)
    invoke("centers run.zarr -o centres.csv")
    TABLE.assign(x=TABLE.x + 0.5)[["y", "x"]].to_parquet("new.parquet")
    assert "Centres moved by: 0.5 0.5 0.5" in invoke(f"fit new.parquet --init {start} -o new.zarr")
    np.testing.assert_array_equal(dkmeans.load("new.zarr").labels_, EXPECTED.labels_)


def test_predict_reads_an_image_as_its_fit_did():
    image = np.where(np.arange(600)[:, None] < 30, -1, ROWS).T.reshape(2, 20, 30)
    to_zarr("x.zarr", image)
    np.save("truth.npy", EXPECTED.labels_.reshape(20, 30))
    printed = invoke("fit x.zarr -k 3 -o run.zarr --feature-dim 0 --nodata -1 --truth truth.npy")
    assert all(words in printed for words in ("label -1: 30 rows", "1.0000"))
    assert json.loads(invoke("predict run.zarr x.zarr -o map.zarr --json"))["skipped_rows"] == 30


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("x.csv", ["x.csv", "customer_id", "--id"]),
        ("x.csv other.csv --exclude customer_id", ["other.csv", "lacks ['y']"]),
        ("ragged.parquet", ["ragged.parquet, row 2", "1 values"]),
        ("cut.parquet", ["cut.parquet", "cut short"]),
        ("corrupt.zarr", ["corrupt.zarr", "corrupt"]),
        ("none/*.parquet", ["No file matches none/*.parquet"]),
        (
            "x.csv minus.csv --columns x --weight w",
            ["-2.0", "row 4 of minus.csv, column 'w'", "negative"],
        ),
        ("x.csv --columns x --weight ww", ["no column 'ww'"]),
        ("s3://key:hunter2@bucket/x.zarr", ["password"]),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(line, words):
    TABLE.drop(columns="y").to_csv("other.csv", index=False)
    TABLE.assign(w=TABLE.w.where(TABLE.index != 4, -2)).to_csv("minus.csv", index=False)
    pd.DataFrame({"v": [[1.0, 2], [3, 4], [5]]}).to_parquet("ragged.parquet")
    Path("cut.parquet").write_bytes(Path("ragged.parquet").read_bytes()[:-20])
    Path(to_zarr("corrupt.zarr", ROWS), "c/0/0").write_bytes(b"junk")
    printed = invoke(f"fit {line} -k 2 -o run.zarr", 2)
    assert all(part in printed for part in words), printed
    assert "hunter2" not in printed
    assert not Path("run.zarr").exists()


@pytest.mark.parametrize("given", ["x.csv", "x.parquet"])
@pytest.mark.parametrize("written", ["out.csv", "out.parquet"])
def test_other_columns_are_kept_beside_the_labels(given, written):
    table = TABLE.assign(code="007", late=np.where(np.arange(600) % 9, -1.5e-7, np.nan))
    table.to_csv("x.csv", index=False, na_rep="NA")
    table.to_parquet("x.parquet")
    invoke(
        f"fit {given} -k 3 --columns x,y --id customer_id -o run.zarr --labels {written} --keep all"
    )
    read = pd.read_parquet if "parquet" in written else partial(pd.read_csv, dtype={"code": str})
    pd.testing.assert_frame_equal(read(written), table.assign(cluster=EXPECTED.labels_), False)
    assert "not an earlier" in invoke(f"predict run.zarr {given} -o {written} --keep kind", 2)
    invoke(f"predict run.zarr {given} -o {written} --keep kind,x --distance --overwrite")
    assert list(read(written)) == ["customer_id", "kind", "x", "cluster", "distance"]


def test_what_cannot_be_kept_is_refused_before_the_fit():
    for options, words in {
        "--labels out.csv --keep knd": "Did you mean 'kind'",
        "--labels out.zarr --keep kind": "only in a .parquet",
        "--keep kind": "give a path",
        "--labels x.csv": "in or around the input",
    }.items():
        assert words in invoke(f"{FIT} {options}", 2)
        assert not Path("run.zarr").exists()


def test_dbscans_labels_go_beside_their_ids():
    TABLE.assign(x=TABLE.x.mask(TABLE.index == 4)).to_csv("x.csv", index=False)
    line = "fit x.csv --method dbscan --columns x,y --id customer_id --missing skip -o run.zarr"
    invoke(line)
    assert "--labels" in invoke("predict run.zarr x.csv -o out.csv", 2)
    invoke(f"{line} --labels out.csv")
    expected = np.insert(dkmeans.DBSCAN().fit_predict(np.delete(ROWS, 4, 0)), 4, -1)
    assert pd.read_csv("out.csv").to_dict("list") == {
        "customer_id": list(range(600)),
        "cluster": expected.tolist(),
    }


def test_messages_say_what_to_do_next():
    invoke(FIT)
    assert "again with that --truth" in invoke("report run.zarr -o r.html --truth kind", 2)
    assert "from init='auto', not given centres" in invoke(f"{FIT} --init run.zarr", 2)
    missing = invoke("fit y.csv -o other.zarr --workers 2", 2)
    assert ("does not exist" in missing, "Starting the cluster" in missing) == (True, False)


def test_a_long_step_is_never_silent(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LONGEST_SILENCE", 0.01)
    with progress.progress() as listen:
        listen(Began("Finding a start"))
        wait_until(lambda: "Finding a start: 0 s so far" in capsys.readouterr().err)
