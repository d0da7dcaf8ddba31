"""kill -9 at seeded random moments, then the same command. scripts/soak makes 50 of each kind."""

import multiprocessing
import os
import random
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr

import dkmeans
from dkmeans import StoreError
from dkmeans.fitting.events import Began
from tests.helpers import IS_SOAK, to_zarr

KILLS = 50 if IS_SOAK else 2
N_ROWS = 600_000
COMMANDS = {
    "fit": "fit x.zarr -k 20 --init random --max-iter 25 --tol 0 -o {}/run.zarr",
    "minibatch": "fit x.zarr -k 20 --method minibatch --max-iter 3"
    " --max-no-improvement 9999 -o {}/run.zarr",
    "sweep": "choose-k x.zarr --k-max 4 --n-refs 20 -o {}/run.zarr",
    "labels": "run job.yaml --set out={}",
    "kmedians": "fit x.zarr -k 9 --method kmedians --init random --max-iter 9 -o {}/run.zarr",
    "kmedoids": "fit x.zarr -k 9 --method kmedoids -o {}/run.zarr",
    "mixture": "fit x.zarr -k 9 --method mixture --max-iter 9 --tol 0 -o {}/run.zarr",
    "dbscan": "fit x.zarr --method dbscan --eps 0.03 -o {}/run.zarr",
    "spectral": "fit x.zarr -k 9 --method spectral -o {}/run.zarr",
    "agglomerative": "fit x.zarr -k 9 --method agglomerative -o {}/run.zarr",
}
JOB = """values: {out: x}
input: x.zarr
fit: {n_clusters: 3, init: random, max_iter: 1}
output: {run: "${out}/run.zarr", labels: "${out}/labels.parquet", distance: true}
"""
# Forked from a process that has the libraries loaded, so that no kill is spent on imports.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["tests.jobs.warm"])


def run_command(folder, line, log):
    """In a process of its own, which notes each pass that it begins."""
    from dkmeans.cli import main, progress

    def listen(event):
        if isinstance(event, Began) and event.name.startswith(("Pass", "Pool")):
            with Path(log).open("a") as file:
                file.write("x")

    os.chdir(folder)
    sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    progress._lines = lambda: nullcontext(listen)
    main(line.split())


def start(folder, line, name):
    (folder / f"{name}.log").touch()
    process = PROCESSES.Process(target=run_command, args=(folder, line.format(name), f"{name}.log"))
    process.start()
    return process


def visible(folder):
    """All that a reader of plain zarr or Parquet would take as complete."""
    found = {}
    for name in ("centers", "sizes", "labels", "sweep/gap"):
        if (folder / "run.zarr" / name / "zarr.json").exists():
            found[name] = zarr.open_array(folder / "run.zarr" / name, mode="r")[:].tobytes()
    if (folder / "labels.parquet").exists():
        found["table"] = pd.read_parquet(folder / "labels.parquet").to_numpy().tobytes()
    try:
        model = dkmeans.load(folder / "run.zarr")
    except StoreError:
        return found
    figures = [getattr(model, name, None) for name in ("inertia_", "history_", "lower_bound_")]
    return found | {"model": (*figures, np.asarray(model.labels_).tobytes())}


@pytest.mark.parametrize("kind", COMMANDS)
def test_a_killed_job_ends_as_an_unbroken_one(tmp_path, kind):
    to_zarr(
        tmp_path / "x.zarr", np.random.default_rng(0).random((N_ROWS, 4), np.float32), (50_000, 4)
    )
    (tmp_path / "job.yaml").write_text(JOB)
    line, chance = COMMANDS[kind], random.Random(kind)
    for name in ("first", "whole"):
        process, began = start(tmp_path, line, name), time.monotonic()
        process.join()
        seconds = time.monotonic() - began
    expected, n_passes = visible(tmp_path / "whole"), (tmp_path / "whole.log").stat().st_size
    assert (process.exitcode, len(expected) >= 4) == (0, True)

    n_killed = attempt = 0
    while n_killed < KILLS:
        name, attempt = f"try-{attempt}", attempt + 1
        process = start(tmp_path, line, name)
        time.sleep(chance.uniform(0, seconds))
        process.kill()
        process.join()
        if process.exitcode == 0:
            seconds *= 0.95
            continue
        n_killed += 1
        assert visible(tmp_path / name).items() <= expected.items(), name
        (process := start(tmp_path, line, name)).join()
        assert process.exitcode == 0, name
        assert visible(tmp_path / name) == expected, name
        assert (tmp_path / f"{name}.log").stat().st_size <= n_passes + 1, name
