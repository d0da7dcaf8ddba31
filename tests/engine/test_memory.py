"""Budgets, and the peak memory of real processes."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import zarr

from dkmeans import BudgetError, KMeans
from dkmeans.engine import memory
from tests.conftest import start_cluster
from tests.engine.budgets import MEASURED, fit_and_peak, linux_only, repeated_zarr
from tests.helpers import IS_SOAK, blobs, to_zarr


def of_32_mb_chunks(path, n_chunks):
    return repeated_zarr(path, blobs(125_000, 64, 16).astype("f4"), n_chunks)


@linux_only
@pytest.mark.slow
def test_8_gb_fits_in_1_gb_and_in_no_more_than_a_tenth_of_it_does(tmp_path):
    peaks = []
    for n_chunks in (25, 250):
        path = of_32_mb_chunks(tmp_path / f"{n_chunks}.zarr", n_chunks)
        run = tmp_path / f"run{n_chunks}.zarr"
        facts, peak = fit_and_peak(path, "-k", 16, "-o", run, "--memory-limit", "1GB")
        assert facts["sizes"] == np.bincount(zarr.open_array(run / "labels")[:]).tolist()
        assert facts["rows"] == n_chunks * 125_000
        peaks.append(peak)
    assert max(peaks) < 1e9
    assert peaks[1] < 1.1 * peaks[0]


@pytest.mark.slow
@pytest.mark.parametrize(("n_workers", "n_chunks"), [(1, 64), (2, 250 if IS_SOAK else 96)])
def test_workers_of_1_gb_are_not_restarted(tmp_path, n_workers, n_chunks):
    from distributed import Client

    path = of_32_mb_chunks(tmp_path / "x.zarr", n_chunks)
    with (
        start_cluster(n_workers=n_workers, threads_per_worker=1, memory_limit="1GB") as cluster,
        Client(cluster) as client,
    ):
        before = client.run(os.getpid)
        model = KMeans(16, random_state=0, checkpoint=tmp_path / "run.zarr").fit(path)
        assert client.run(os.getpid) == before
        assert len(model.labels_) == model.cluster_sizes_.sum() == n_chunks * 125_000


@linux_only
def test_parallel_seeding_at_large_k_stays_in_the_budget(tmp_path):
    path = to_zarr(tmp_path / "x.zarr", blobs(200_000, 2, 50).astype("f4"), (200_000, 2))
    facts, peak = fit_and_peak(
        path,
        "-k",
        2000,
        "--init",
        "k-means||",
        "--max-iter",
        3,
        "-o",
        tmp_path / "run.zarr",
        "--memory-limit",
        "1GB",
    )
    assert min(facts["sizes"]) > 0
    assert peak < 1e9


@linux_only
@pytest.mark.parametrize(
    ("n_columns", "k", "chunks"),
    [(64, 16, (125_000, 64)), (200, 300, (2000, 200)), (40, 8, (500_000, 1)), (1, 5, (10**6, 1))],
)
def test_the_budget_that_a_refusal_names_is_enough_and_is_kept(tmp_path, n_columns, k, chunks):
    rows = blobs(2 * 10**7 // n_columns, n_columns, k).astype("f4")
    arguments = [
        to_zarr(tmp_path / "x.zarr", rows, chunks),
        "-k",
        k,
        "-o",
        tmp_path / "run.zarr",
        "--memory-limit",
    ]
    refused = subprocess.run(
        [sys.executable, "-c", MEASURED, "fit", *map(str, arguments), "20MB"],
        capture_output=True,
        text=True,
    )
    assert refused.returncode == 2
    assert not (tmp_path / "run.zarr").exists()
    needed = int(re.search(r"needs at least (\d+) MB", refused.stderr)[1])
    assert fit_and_peak(*arguments, f"{needed}MB")[1] < needed * 1e6


def test_a_refusal_in_python_names_a_budget_that_works():
    rows = blobs(5000, 300, 3)
    with pytest.raises(BudgetError, match="needs at least") as refusal:
        KMeans(200, memory_limit="1MB").fit(rows)
    assert (
        KMeans(200, memory_limit=re.search(r"at least (\d+ MB)", str(refusal.value))[1])
        .fit(rows)
        .inertia_
        > 0
    )


def test_cgroup_limits(tmp_path):
    files = {
        "proc/self/cgroup": "7:cpu:/x\n4:memory:/slurm/job\n0::/user/step\n",
        "sys/fs/cgroup/memory/slurm/job/memory.limit_in_bytes": "300\n",
        "sys/fs/cgroup/user/step/memory.max": "max\n",
        "sys/fs/cgroup/user/memory.max": "200\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert sorted(memory.cgroup_limits(tmp_path)) == [200, 300]


def test_the_default_budget_respects_the_cgroup(monkeypatch):
    limit = memory.Budget().room().held + 10**8
    monkeypatch.setattr(memory, "cgroup_limits", lambda: [limit])
    assert 0 < memory.Budget().room().free < 2e8
