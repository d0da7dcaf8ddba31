"""Every other method on more than its budget, killed on the way, in real processes."""

import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest
import zarr
from sklearn.metrics import adjusted_rand_score

import dkmeans
from dkmeans.fitting.apply import ESTIMATOR_NAMES
from dkmeans.store.reader import RunReader
from tests.engine.budgets import BUDGET, linux_only, peak_of, repeated_zarr, ways
from tests.helpers import IS_SOAK, command, wait_until

pytestmark = [linux_only, pytest.mark.slow]
TIMES = 4 if IS_SOAK else 1.5
CASES = {
    "kmedians": ("-k 6", "threads"),
    "kmedoids": ("-k 6", "workers"),
    "mixture": ("-k 6 --covariance-type diag", "threads"),
    "dbscan": ("--eps 20", "workers"),
    "spectral": ("-k 6", "threads"),
    "agglomerative": ("-k 6", "workers"),
}


@pytest.mark.parametrize(
    ("method", "within_budget"),
    [(method, way) for method, (_, usual) in CASES.items() for way in ways(usual)],
    indirect=["within_budget"],
)
def test_a_fit_is_killed_and_resumed_within_its_budget(method, within_budget, tmp_path):
    rng, truth = np.random.default_rng(0), np.arange(2**15) % 6
    rows = rng.normal(size=(6, 64))[truth] * 10 + rng.normal(size=(2**15, 64))
    getattr(dkmeans, ESTIMATOR_NAMES[method])(6).fit(rows[:11_000])  # Compile first.
    path, run = repeated_zarr(tmp_path / "x.zarr", rows, int(30 * TIMES)), tmp_path / "run.zarr"
    assert zarr.open_array(path).nbytes > TIMES * BUDGET
    line = ["fit", path, "--method", method, *CASES[method][0].split(), "-o", run]

    with subprocess.Popen(command(*line, *within_budget.options)) as first:
        wait_until(lambda: first.poll() is not None or RunReader(run).checkpoint())
        psutil.Process(first.pid).suspend()
        peak = peak_of(first.pid)
        first.kill()
    assert peak < BUDGET

    assert within_budget(*line)["resumed_from"] is not None
    labels = zarr.open_array(run / "labels")[:].reshape(-1, len(rows))
    assert (labels == labels[0]).all()
    assert adjusted_rand_score(truth, labels[0]) == 1
    assert not Path(run, "dkmeans/shelves").exists()
