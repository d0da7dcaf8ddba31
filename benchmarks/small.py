"""Small jobs, where start-up is the cost."""

import importlib
import os
import subprocess
import sys
import tempfile
import timeit

import numpy as np

from benchmarks.measure import best_time, figure, header, isolated, row


def _warm_fit(module, start):
    from sklearn.datasets import load_iris

    rows, kind = load_iris().data, importlib.import_module(module).KMeans
    options = {"init": rows[start], "n_init": 1} if start else {"random_state": 0}
    return min(timeit.repeat(lambda: kind(3, **options).fit(rows), number=50, repeat=20)) / 50


def _command(*arguments, runs=7, **variables):
    def run():
        with tempfile.TemporaryDirectory() as folder:
            for size, name in ((150, "small.npy"), (100_000, "medium.npy")):
                np.save(f"{folder}/{name}", np.random.default_rng(0).random((size, 4)))
            job = [sys.executable, *arguments]
            return best_time(
                lambda: subprocess.run(
                    job, cwd=folder, env=os.environ | variables, check=True, capture_output=True
                ),
                1,
            )[0]

    return min(run() for _ in range(runs))


def table():
    yield header("Job", "dkmeans", "Against", "Its time", "Ours as a share")
    for job, start in (
        ("4 iterations", [0, 50, 100]),
        ("12 iterations", [0, 1, 2]),
        ("default start", None),
    ):
        ours, theirs = (
            isolated(_warm_fit, module, start) for module in ("dkmeans", "sklearn.cluster")
        )
        yield row(
            f"Warm fit of iris, {job}",
            figure(ours),
            "scikit-learn",
            figure(theirs),
            f"{ours / theirs:.2f}",
        )
    fit = ["-m", "dkmeans", "fit", "small.npy", "-k", "3", "-o", "run.zarr"]
    theirs = _command("-c", "import sklearn.cluster")
    for job, arguments in (
        ("`dkmeans --help`", ["-m", "dkmeans", "--help"]),
        ("`dkmeans fit` of 150 x 4", fit),
    ):
        ours = _command(*arguments)
        yield row(
            job, figure(ours), "`import sklearn.cluster`", figure(theirs), f"{ours / theirs:.2f}"
        )
    with tempfile.TemporaryDirectory() as cache:
        first = _command(*fit, runs=1, NUMBA_CACHE_DIR=cache)
    yield f"\nThe first `dkmeans fit` on a machine compiles its kernels, and takes {first:.1f} s."
