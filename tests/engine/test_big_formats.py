"""Input of eight times the budget, from files to labels, in real processes."""

import os
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from distributed import Client

import dkmeans
from tests.conftest import start_cluster
from tests.engine.test_memory import fit_and_peak, linux_only
from tests.helpers import blobs

BUDGET = 500_000_000
pytestmark = [linux_only, pytest.mark.slow]


def peak_here():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def on(usual, other):
    """scripts/soak runs both."""
    ways = [usual, other] if "DKMEANS_SOAK" in os.environ else [usual]
    return pytest.mark.parametrize("within_budget", ways, indirect=True)


@pytest.fixture
def within_budget(request):
    """Runs a command, and checks the peak memory of it and of any workers."""
    dkmeans.KMeans(2, metric="cosine", missing="skip").fit(blobs(99, 20, 2))  # Compile first.
    with ExitStack() as stack:
        options = ["--memory-limit", BUDGET]
        if request.param == "workers":
            cluster = stack.enter_context(start_cluster(n_workers=2, threads_per_worker=1))
            options += ["--scheduler", cluster.scheduler_address]

        def run(command, *arguments):
            facts, peak = fit_and_peak(*arguments, *options, command=command)
            assert peak < BUDGET
            if request.param == "workers":
                with Client(cluster) as client:
                    assert max(client.run(peak_here).values()) < BUDGET
            return facts

        yield run


@on("workers", "threads")
def test_embeddings_to_a_table_of_ids_and_clusters(within_budget, tmp_path):
    rows, ids = blobs(330_000, 384, 8).astype("f4"), [f"doc-{i}" for i in range(330_000)]
    lists = pa.ListArray.from_arrays(np.arange(0, rows.size + 1, 384), rows.ravel())
    (folder := tmp_path / "in").mkdir()
    pq.write_table(pa.table({"id": ids, "embedding": lists}), folder / "0.parquet")
    assert pq.read_metadata(folder / "0.parquet").row_group(0).total_byte_size > BUDGET
    for number in range(1, 8):
        (folder / f"{number}.parquet").hardlink_to(folder / "0.parquet")
    run, output = tmp_path / "run.zarr", tmp_path / "labels.parquet"
    within_budget("fit", folder, "-k", 8, "--metric", "cosine", "-o", run)
    within_budget("predict", run, folder, "-o", output)
    written = pq.read_table(output)
    assert written["id"].to_pylist() == ids * 8
    np.testing.assert_array_equal(written["cluster"], np.tile(dkmeans.load(run).predict(rows), 8))


@on("threads", "workers")
def test_an_image_with_a_border_to_a_map(within_budget, tmp_path):
    strip = blobs(512 * 8192, 8, 6).astype("f4").T.reshape(8, 512, 8192)
    strip[:, :, :100] = strip[:, :, -100:] = -9999
    path, run = tmp_path / "x.zarr", tmp_path / "run.zarr"
    image = zarr.create_array(
        path, shape=(8, 512 * 32, 8192), chunks=(1, 512, 512), dtype="f4", fill_value=-9999,
        dimension_names=("band", "y", "x"), attributes={"nodata": -9999},
    )  # fmt: skip
    image[:, 512:1024] = strip  # The first strip, and the last, are left absent.
    for chunk in list(path.glob("c/*/1/*")):
        for y in range(2, 31):
            (chunk.parents[1] / str(y)).mkdir(exist_ok=True)
            (chunk.parents[1] / str(y) / chunk.name).hardlink_to(chunk)
    assert image.nbytes > 8 * BUDGET
    facts = within_budget("fit", path, "-k", 6, "--feature-dim", "band", "-o", run)
    assert facts["rows"] == 30 * 512 * 7992
    labels, model = (
        zarr.open_array(run / "labels"),
        dkmeans.load(run).set_params(nodata=-9999, feature_dim=0),
    )
    assert (labels.shape, labels[:512].max(), labels[-512:].max()) == ((16384, 8192), -1, -1)
    np.testing.assert_array_equal(labels[-1024:-512], model.predict(strip))
