"""Two real processes on one run, on a disk and on S3; and a disk that fails."""

import os
import resource
import signal
import subprocess
import time

import numpy as np
import pytest

import dkmeans
from dkmeans import KMeans
from dkmeans.sources.places import locate, remove
from dkmeans.store.reader import RunReader
from tests.helpers import assert_same_fit, command, to_zarr, wait_until

ROWS = np.random.default_rng(0).random((20_000, 6))
FLAGS = "-k 40 --init random --max-iter 25 --tol 0"
EXPECTED = KMeans(40, init="random", max_iter=25, tol=0, random_state=0).fit(ROWS)


@pytest.fixture(params=["disk", "s3"])
def run(request, tmp_path):
    return f"{tmp_path if request.param == 'disk' else request.getfixturevalue('bucket')}/run.zarr"


@pytest.fixture
def start(tmp_path):
    path, started = to_zarr(tmp_path / "x.zarr", ROWS), []

    def fit(run, *more, lease_seconds=60, **options):
        line = command(
            "fit",
            path,
            *["-k", "40", "--init", "random", "--max-iter", "25", "--tol", "0", "-o"],
            run,
            *more,
        )
        variables = os.environ | {"DASK_DKMEANS__LEASE_SECONDS": str(lease_seconds)}
        started.append(
            subprocess.Popen(
                line,
                env=variables,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
                **options,
            )
        )
        return started[-1]

    yield fit
    for process in started:
        with process:
            process.kill()


def paused_mid_fit(start, run, **options):
    while True:
        process = start(run, **options)
        while process.poll() is None and not RunReader(locate(run)).checkpoint():
            time.sleep(0.001)
        assert not process.poll(), process.stderr.read()
        process.send_signal(signal.SIGSTOP)
        if RunReader(locate(run)).checkpoint():
            return process
        process.kill()  # It was too quick for us.
        process.wait()
        remove(locate(run))


def test_one_wins_and_the_other_exits_75(start, run):
    first = paused_mid_fit(start, run)
    second = start(run)
    assert "held by another process" in second.communicate()[1]
    first.send_signal(signal.SIGCONT)
    assert (first.wait(), second.returncode) == (0, 75)
    assert_same_fit(dkmeans.load(run), EXPECTED)


def test_a_race_from_the_start_has_a_winner(start, run):
    codes = sorted(process.wait() for process in [start(run), start(run)])
    assert codes in ([0, 75], [0, 0])  # The second may come so late that all is finished.
    assert_same_fit(dkmeans.load(run), EXPECTED)


def test_a_dead_holder_makes_no_one_wait(start, run):
    first = paused_mid_fit(start, run, lease_seconds=9999)
    first.kill()
    first.wait()
    assert start(run).wait() == 0
    assert_same_fit(dkmeans.load(run), EXPECTED)


def test_a_holder_paused_past_its_lease_cannot_commit(start, run):
    first = paused_mid_fit(start, run, lease_seconds=1)
    wait_until(lambda: start(run, "--seed", 1, "--overwrite").wait() == 0)
    first.send_signal(signal.SIGCONT)
    errors = first.communicate()[1]
    assert first.returncode == 75, errors
    assert_same_fit(
        dkmeans.load(run), KMeans(40, init="random", max_iter=25, tol=0, random_state=1).fit(ROWS)
    )


@pytest.mark.parametrize("most_bytes", [100, 3000, 12_000, 30_000])
def test_writes_that_fail_leave_the_earlier_result_whole(start, tmp_path, most_bytes):
    run = tmp_path / "run.zarr"
    earlier = KMeans(3, checkpoint=run, random_state=0).fit(ROWS)
    failing = start(
        run,
        "--overwrite",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes,) * 2),
    )
    errors = failing.communicate()[1]
    assert (failing.returncode, "File too large" in errors, "Traceback" in errors) == (
        1,
        True,
        False,
    )
    assert_same_fit(dkmeans.load(run), earlier)
    assert start(run, "--overwrite").wait() == 0
    assert_same_fit(dkmeans.load(run), EXPECTED)
