"""Schedulers and workers in processes of their own, which die, join and differ."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from distributed import Client

import dkmeans
from dkmeans import ClusterError, KMeans
from dkmeans.store.reader import RunReader
from tests.helpers import assert_same_fit, command, to_zarr, wait_until

ROWS = np.random.default_rng(0).random((100_000, 6))
OPTIONS = {"n_clusters": 40, "init": "random", "max_iter": 80, "tol": 0, "random_state": 0}
FIT = "fit x.zarr -k 40 --init random --max-iter 80 --tol 0 -o run.zarr --json --cluster c.yaml"
QUIET = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Machines(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def start(self, line, **options):
        process = self.enter_context(subprocess.Popen(line, cwd=self.folder, text=True, **options))
        self.callback(process.kill)
        return process

    def dask(self, *arguments):
        return self.start(
            [sys.executable, "-m", "dask", *arguments, *QUIET], stderr=subprocess.DEVNULL
        )

    def scheduler(self, wait_seconds=120):
        (file := self.folder / "scheduler.json").unlink(missing_ok=True)
        process = self.dask("scheduler", "--port", "0", "--scheduler-file", str(file))
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        text = f"kind: scheduler\naddress: {self.address}\nwait_seconds: {wait_seconds}"
        (self.folder / "c.yaml").write_text(text)
        return process

    def workers(self, count):
        return [
            self.dask("worker", self.address, "--nthreads", "1", "--no-nanny") for _ in range(count)
        ]

    def fit(self):
        return self.start(command(*FIT.split()), stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def iteration(self):
        checkpoint = RunReader(self.folder / "run.zarr").checkpoint()
        return checkpoint.facts["iteration"] if checkpoint else 0

    def assert_unbroken(self, fit):
        printed, errors = fit.communicate(timeout=120)
        assert fit.returncode == 0, errors
        assert_same_fit(dkmeans.load(self.folder / "run.zarr"), KMeans(**OPTIONS).fit(ROWS))
        return json.loads(printed)


@pytest.fixture
def machines(tmp_path):
    to_zarr(tmp_path / "x.zarr", ROWS, (5000, 6))
    with Machines(tmp_path) as started:
        yield started


def test_workers_die_and_are_all_replaced(machines):
    machines.scheduler()
    workers, fit = machines.workers(2), machines.fit()
    for iteration, worker in zip((5, 10), workers, strict=True):
        wait_until(lambda least=iteration: machines.iteration() >= least)
        worker.kill()
    assert fit.poll() is None
    machines.workers(3)
    assert machines.assert_unbroken(fit)["resumed_from"] is None


def test_the_scheduler_dies_and_the_job_resumes_on_other_workers(machines):
    scheduler = machines.scheduler()
    workers, fit = machines.workers(2), machines.fit()
    wait_until(lambda: machines.iteration() >= 5)
    for process in (scheduler, *workers):
        process.kill()
    errors = fit.communicate(timeout=120)[1]
    assert fit.returncode == 1
    assert "The scheduler was lost" in errors
    assert "Traceback" not in errors
    reached = machines.iteration()
    machines.scheduler()
    machines.workers(1)
    assert machines.assert_unbroken(machines.fit())["resumed_from"] == reached


def test_no_workers_is_an_error_and_sigterm_keeps_the_checkpoint(machines):
    machines.scheduler(wait_seconds=3)
    fit = machines.fit()
    assert "no workers for 3 seconds" in fit.communicate(timeout=60)[1]
    (worker,) = machines.workers(1)
    with Client(machines.address, set_as_default=False) as client:
        client.wait_for_workers(1)
    for code in (143, 1):
        fit, before = machines.fit(), machines.iteration()
        wait_until(lambda before=before: machines.iteration() >= before + 3)
        fit.send_signal(signal.SIGTERM) if code == 143 else worker.kill()
        errors = fit.communicate(timeout=60)[1]
        assert fit.returncode == code, errors
        assert machines.iteration() >= before + 3
    assert "no workers for 3 seconds" in errors


def test_a_missing_scheduler_is_an_error(machines):
    scheduler = machines.scheduler(wait_seconds=1)
    scheduler.kill()
    fit = machines.fit()
    assert "Cannot reach the scheduler" in fit.communicate(timeout=60)[1]
    assert fit.returncode == 1


def test_a_worker_of_another_version_is_named(client, tmp_path):
    worker, path = next(iter(client.nthreads())), to_zarr(tmp_path / "x.zarr", ROWS[:99])

    def set_version(version):
        import dkmeans

        dkmeans.__version__ = version

    client.run(set_version, "0.0.1", workers=[worker])
    try:
        with pytest.raises(ClusterError, match=f"Worker {worker} has dkmeans 0.0.1"):
            KMeans(2, checkpoint=tmp_path / "run.zarr").fit(path)
    finally:
        client.run(set_version, dkmeans.__version__)
    assert not (tmp_path / "run.zarr").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("what", ["input", "output"])
def test_a_worker_that_cannot_see_a_path_is_named(client, tmp_path, monkeypatch, what):
    monkeypatch.chdir(tmp_path)
    to_zarr("x.zarr", ROWS[:99])
    folders = dict.fromkeys(("input", "output"), tmp_path) | {
        what: "/proc/self/cwd"
    }  # Each process's own.
    with pytest.raises(ClusterError, match=f"Worker tcp://.* cannot see the {what}"):
        KMeans(2, checkpoint=f"{folders['output']}/run.zarr").fit(f"{folders['input']}/x.zarr")
    assert os.listdir() == ["x.zarr"]
