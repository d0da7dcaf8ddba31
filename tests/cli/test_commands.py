import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
import zarr
from click.testing import CliRunner
from PIL import Image

import dkmeans
from dkmeans import KMeans
from dkmeans.cli import main
from dkmeans.store.writer import RunWriter
from tests.helpers import assert_same_fit, blobs, command, files_under, run_json, to_zarr

ROWS = blobs(3000, 4, 5)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    to_zarr("x.zarr", ROWS, (700, 4))


def invoke(line, code=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def facts_of(line):
    return json.loads(invoke(f"{line} --json").stdout)


def test_fit_inspect_and_predict():
    expected = KMeans(5, random_state=0).fit(ROWS)
    facts = facts_of("fit x.zarr -k 5 -o run.zarr")
    assert_same_fit(dkmeans.load("run.zarr"), expected)
    assert (facts["k"], facts["rows"], facts["passes"], facts["resumed_from"]) == (5, 3000, 1, None)
    assert (facts["inertia"], facts["iterations"]) == (expected.inertia_, expected.n_iter_)
    assert facts["total_ss"] == pytest.approx(((ROWS - ROWS.mean(axis=0)) ** 2).sum())
    again = invoke("fit x.zarr -k 5 -o run.zarr").stdout
    assert "already finished" in again
    assert f"within (inertia) {expected.inertia_:.7g}" in again
    assert facts_of("inspect run.zarr")["state"] == "finished"
    assert "A finished fit" in invoke("inspect run.zarr").stdout
    assert "3,000 rows x 4 columns of float64" in invoke("inspect x.zarr").stdout
    np.save("new.npy", ROWS[:99])
    assert facts_of("predict run.zarr new.npy x.zarr -o labels.zarr")["rows"] == 3099
    np.testing.assert_array_equal(
        zarr.open_array("labels.zarr/labels")[:], [*expected.labels_[:99], *expected.labels_]
    )
    assert "Predicted labels" in invoke("inspect labels.zarr").stdout


def test_options_reach_the_fit():
    weights = np.arange(3000.0)
    np.save("w.npy", weights), np.save("start.npy", ROWS[:3])
    invoke(
        "fit x.zarr -k 3 -o run.zarr --init start.npy --weight w.npy --scale standard"
        " --feature-weights 1,2,0,4 --max-iter 2"
    )
    expected = KMeans(3, init=ROWS[:3], scale="standard", feature_weights=[1, 2, 0, 4], max_iter=2)
    assert_same_fit(dkmeans.load("run.zarr"), expected.fit(ROWS, sample_weight=weights))
    invoke("fit x.zarr -k 3 -o next.zarr --init run.zarr")
    assert_same_fit(dkmeans.load("next.zarr"), KMeans(3, init=expected).fit(ROWS))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit x.zarr -k 0 -o new.zarr", "greater than or equal to 1"),
        ("fit x.zarr -k 3001 -o new.zarr", "more clusters than rows"),
        ("fit gone.zarr -o new.zarr", "gone.zarr does not exist"),
        ("fit bad.npy -k 1 -o new.zarr", "NaN at row 1, column 0"),
        ("fit run.zarr -o new.zarr", "is a dkmeans run"),
        ("fit x.zarr -o x.zarr --overwrite", "would overwrite the input"),
        ("fit x.zarr -o new.zarr --memory-limit 10MB", "needs at least"),
        ("fit x.zarr -o new.zarr --init kmeans++", "should be one of"),
        ("fit x.zarr -o new.zarr --workers 2 --scheduler x", "not both"),
        ("fit x.zarr -o new.zarr --batch-size 9", "not an option of --method kmeans"),
        ("fit x.zarr -k 5 -o run.zarr --method minibatch", "other settings"),
        ("fit x.zarr -k 4 -o run.zarr", "--overwrite"),
        ("predict x.zarr x.zarr -o new.zarr", "not a dkmeans run"),
        ("predict run.zarr bad.npy -o new.zarr", "NaN at row 1, column 0"),
        ("predict run.zarr run.zarr/sizes -o new.zarr", "Expected a 2D array"),
        ("predict run.zarr x.zarr -o run.zarr --overwrite", "would overwrite the input"),
        ("inspect gone", "does not exist"),
        ("demo -o x.zarr", "holds other files"),
    ],
)
def test_mistakes_exit_2_and_change_nothing(line, message, tmp_path):
    invoke("fit x.zarr -k 5 -o run.zarr")
    np.save("bad.npy", [[0.0] * 4, [np.nan] * 4])
    before = files_under(tmp_path)
    result = invoke(line, code=2)
    assert message in result.stderr
    assert (result.stdout, files_under(tmp_path)) == ("", before)
    assert not (tmp_path / "new.zarr").exists()


def test_other_methods():
    assert (
        facts_of("fit x.zarr -k 5 -o a.zarr --method minibatch --batch-size 64")["method"]
        == "minibatch"
    )
    assert_same_fit(
        dkmeans.load("a.zarr"), dkmeans.MiniBatchKMeans(5, batch_size=64, random_state=0).fit(ROWS)
    )
    assert "smoothed inertia" in invoke("inspect a.zarr").stdout
    invoke("fit x.zarr -k 9 -o b.zarr --algorithm hartigan --ties keep")
    assert_same_fit(
        dkmeans.load("b.zarr"),
        KMeans(9, algorithm="hartigan", ties="keep", random_state=0).fit(ROWS),
    )


def test_a_held_run_exits_75(tmp_path):
    invoke("fit x.zarr -o run.zarr")
    with closing(RunWriter(tmp_path / "run.zarr")):
        assert "held by another process" in invoke("fit x.zarr -o run.zarr", code=75).stderr


def test_few_distinct_rows_are_reported():
    np.save("few.npy", ROWS[:3].repeat(10, axis=0))
    assert "only 3 distinct rows" in invoke("fit few.npy -k 5 -o run.zarr").stdout


def test_demo():
    assert "dkmeans-demo/run.zarr" in invoke("demo").stdout
    assert facts_of("demo -k 5")["rows"] == 427 * 640
    assert (
        len(
            np.unique(
                np.asarray(Image.open("dkmeans-demo/colours.png"))[:, 640:].reshape(-1, 3), axis=0
            )
        )
        == 5
    )


def test_help_and_fit_load_only_what_they_need():
    script = (
        "import sys; from dkmeans.cli import main; main(standalone_mode=False); print(*sys.modules)"
    )
    for line, unwanted in [
        ("--help", {"numpy", "zarr", "dask"}),
        ("fit x.zarr -o run.zarr", {"sklearn", "distributed", "dask.array"}),
    ]:
        loaded = (
            subprocess.check_output([sys.executable, "-c", script, *line.split()], text=True)
            .splitlines()[-1]
            .split()
        )
        assert "dkmeans.cli" in loaded
        assert not unwanted & set(loaded)


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_a_stopped_run_resumes(tmp_path, number, code):
    rows = np.random.default_rng(0).random((200_000, 8))
    np.save("slow.npy", rows)
    arguments = [
        "fit",
        "slow.npy",
        "-k",
        100,
        "--init",
        "random",
        "--tol",
        0,
        "--max-iter",
        150,
        "-o",
        "run.zarr",
    ]
    with subprocess.Popen(command(*arguments), stderr=subprocess.PIPE, text=True) as process:
        assert any(
            "objective" in line for line in process.stderr
        )  # The first checkpoint is stored.
        process.send_signal(number)
        assert process.wait() == code
        assert "Traceback" not in process.stderr.read()
    assert "unfinished" in invoke("inspect run.zarr").stdout
    assert run_json(*arguments)["resumed_from"] >= 1
    assert_same_fit(
        dkmeans.load("run.zarr"),
        KMeans(100, init="random", tol=0, max_iter=150, random_state=0).fit(rows),
    )


def test_local_workers_listen_on_loopback_and_are_shut_down():
    addresses, children = set(), set()
    with psutil.Popen(
        command("fit", "x.zarr", "-k", 5, "-o", "run.zarr", "--workers", 2)
    ) as process:
        while process.poll() is None:
            try:
                children.update(process.children(recursive=True))
                for member in (process, *children):
                    addresses.update(
                        c.laddr.ip for c in member.net_connections() if c.status == "LISTEN"
                    )
            except psutil.Error:
                pass
            time.sleep(0.05)
    assert (process.returncode, addresses) == (0, {"127.0.0.1"})
    _, alive = psutil.wait_procs(children, timeout=5)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
    assert_same_fit(dkmeans.load("run.zarr"), KMeans(5, random_state=0).fit(ROWS))


def test_joining_a_scheduler(cluster):
    run_json("fit", "x.zarr", "-k", 5, "-o", "run.zarr", "--scheduler", cluster.scheduler_address)
    run_json(
        "predict",
        "run.zarr",
        "x.zarr",
        "-o",
        "labels.zarr",
        "--scheduler",
        cluster.scheduler_address,
    )
    np.testing.assert_array_equal(
        zarr.open_array("labels.zarr/labels")[:], KMeans(5, random_state=0).fit(ROWS).labels_
    )


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar():
    ours, theirs = os.openpty()
    with subprocess.Popen(
        command("fit", "x.zarr", "-o", "run.zarr", "--json"),
        stdout=subprocess.PIPE,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "120"},
    ) as process:
        os.close(theirs)
        shown = b""
        while b"objective" not in shown:
            shown += os.read(ours, 4096)
        assert json.load(process.stdout)["k"] == 8
    os.close(ours)
    assert b"rows/s" in shown


def test_choose_k_then_report():
    expected = dkmeans.choose_k(ROWS, 8, random_state=0)
    np.save("classes.npy", 7 - expected.model.labels_)
    facts = facts_of("choose-k x.zarr --k-max 8 -o run.zarr --truth classes.npy")
    assert (facts["k"], facts["adjusted_rand"]) == (5, 1)
    assert facts["choice"]["table"]["gap"] == expected.gap.gap.tolist()
    assert repr(expected) in invoke("fit x.zarr -k auto --k-max 8 -o run.zarr").stdout
    assert_same_fit(dkmeans.load("run.zarr"), expected.model)
    invoke("report run.zarr -o report.html")
    assert all(words in Path("report.html").read_text() for words in (expected.reason, "1.0000"))
    assert "needs -k auto" in invoke("fit x.zarr -k 3 --k-max 8 -o other.zarr", 2).stderr
    assert "not a dkmeans run" in invoke("report x.zarr -o other.html", 2).stderr
