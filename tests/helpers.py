"""Plain float64 references, and data for the tests."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from unittest import mock

import numpy as np
import zarr

from dkmeans.engine import plan

IS_SOAK = "DKMEANS_SOAK" in os.environ  # scripts/soak sets it, for the largest sizes.


def squared_distances(rows, centers, factors=1.0):
    rows = np.asarray(rows, np.float64)
    return np.stack([(((rows - center) * factors) ** 2).sum(axis=1) for center in centers], axis=1)


def plain_lloyd(rows, centers, iterations, weights=None):
    """Centres after some iterations. An empty cluster keeps its centre."""
    rows, centers = np.asarray(rows, np.float64), np.array(centers, np.float64)
    weights = np.ones(len(rows)) if weights is None else weights
    for _ in range(iterations):
        labels = squared_distances(rows, centers).argmin(axis=1)
        for cluster in np.unique(labels[weights > 0]):
            members = labels == cluster
            centers[cluster] = np.average(rows[members], axis=0, weights=weights[members])
    return centers


def blobs(n_rows, n_columns, n_blobs, seed=0, spread=10.0):
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(n_blobs, n_columns)) * spread
    return means[rng.integers(n_blobs, size=n_rows)] + rng.normal(size=(n_rows, n_columns))


def to_zarr(path, rows, chunks="auto", **options):
    zarr.create_array(
        path, data=rows, chunks=chunks, config={"write_empty_chunks": True}, **options
    )
    return str(path)


def assert_same_fit(model, expected):
    """Bit for bit."""
    assert model.cluster_centers_.tobytes() == expected.cluster_centers_.tobytes()
    assert model.inertia_ == expected.inertia_
    assert model.history_ == expected.history_
    np.testing.assert_array_equal(np.asarray(model.labels_), np.asarray(expected.labels_))


@contextmanager
def small_blocks(block_bytes=2**13, kept_bytes=0):
    """Treat small input as large: many blocks and threads, and little kept between passes."""
    with mock.patch.multiple(
        plan, BLOCK_BYTES=block_bytes, _SPAN_BYTES=4 * block_bytes,
        _KEPT_SHARE=kept_bytes / 2**40, _THREAD_NANOSECONDS=1,
    ):  # fmt: skip
        yield


def command(*arguments):
    return [sys.executable, "-m", "dkmeans", *map(str, arguments)]


def run_json(*arguments):
    done = subprocess.run(command(*arguments, "--json"), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def files_under(folder):
    return {str(path): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


def r_cases(reference_data, load_set):
    for case in r_oracle(reference_data, "kmeans"):
        yield case, *r_rows(case, load_set)


def r_oracle(reference_data, name):
    return json.loads((reference_data / "r_oracle.json").read_text())[name]


def r_rows(case, load_set):
    """The rows of one of R's cases, and the `scale` that they are measured in."""
    rows = load_set(f"r_{case['set'].removesuffix('_scaled')}.csv")
    return rows, "standard" if case["set"].endswith("_scaled") else None


def assert_same_gap(gap, expected):
    """Bit for bit."""
    for name, column in expected.columns().items():
        np.testing.assert_array_equal(gap.columns()[name], column, name)
    np.testing.assert_array_equal(gap.reference_log_w, expected.reference_log_w)
    assert (gap.verdict, gap.notes) == (expected.verdict, expected.notes)


def wait_until(holds, seconds=120):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)


def rings(n_rows, noise=0.05, seed=0):
    """Two rings, one inside the other, and which of them each row is on."""
    rng = np.random.default_rng(seed)
    truth, angles = rng.integers(2, size=n_rows), rng.uniform(0, 2 * np.pi, n_rows)
    rows = np.column_stack([np.cos(angles), np.sin(angles)]) * (0.5 + truth[:, None] / 2)
    return rows + rng.normal(size=rows.shape) * noise, truth


def true_labels(reference_data, name):
    return np.genfromtxt(reference_data / f"{name}.csv", delimiter=",", names=True)["label"]
