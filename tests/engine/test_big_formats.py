"""Input of several times the budget, from files to labels, in real processes."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

import dkmeans
from tests.engine.budgets import BUDGET, linux_only, ways
from tests.helpers import IS_SOAK, blobs

pytestmark = [linux_only, pytest.mark.slow]
TIMES = 8 if IS_SOAK else 2
STRIPS = 4 * TIMES


def on(usual):
    return pytest.mark.parametrize("within_budget", ways(usual), indirect=True)


@on("workers")
def test_embeddings_to_a_table_of_ids_and_clusters(within_budget, tmp_path):
    rows, ids = blobs(330_000, 384, 8).astype("f4"), [f"doc-{i}" for i in range(330_000)]
    lists = pa.ListArray.from_arrays(np.arange(0, rows.size + 1, 384), rows.ravel())
    (folder := tmp_path / "in").mkdir()
    pq.write_table(pa.table({"id": ids, "embedding": lists}), folder / "0.parquet")
    assert pq.read_metadata(folder / "0.parquet").row_group(0).total_byte_size > BUDGET
    for number in range(1, TIMES):
        (folder / f"{number}.parquet").hardlink_to(folder / "0.parquet")
    run, output = tmp_path / "run.zarr", tmp_path / "labels.parquet"
    within_budget("fit", folder, "-k", 8, "--metric", "cosine", "-o", run)
    within_budget("predict", run, folder, "-o", output)
    written = pq.read_table(output)
    assert written["id"].to_pylist() == ids * TIMES
    np.testing.assert_array_equal(
        written["cluster"], np.tile(dkmeans.load(run).predict(rows), TIMES)
    )


@on("threads")
def test_an_image_with_a_border_to_a_map(within_budget, tmp_path):
    strip = blobs(512 * 8192, 8, 6).astype("f4").T.reshape(8, 512, 8192)
    strip[:, :, :100] = strip[:, :, -100:] = -9999
    path, run = tmp_path / "x.zarr", tmp_path / "run.zarr"
    image = zarr.create_array(
        path, shape=(8, 512 * STRIPS, 8192), chunks=(1, 512, 512), dtype="f4", fill_value=-9999,
        dimension_names=("band", "y", "x"), attributes={"nodata": -9999},
    )  # fmt: skip
    image[:, 512:1024] = strip  # The first strip, and the last, are left absent.
    for chunk in list(path.glob("c/*/1/*")):
        for y in range(2, STRIPS - 1):
            (chunk.parents[1] / str(y)).mkdir(exist_ok=True)
            (chunk.parents[1] / str(y) / chunk.name).hardlink_to(chunk)
    assert image.nbytes > TIMES * BUDGET
    facts = within_budget("fit", path, "-k", 6, "--feature-dim", "band", "-o", run)
    assert facts["rows"] == (STRIPS - 2) * 512 * 7992
    labels = zarr.open_array(run / "labels")
    model = dkmeans.load(run).set_params(nodata=-9999, feature_dim=0)
    assert (labels.shape, labels[:512].max(), labels[-512:].max()) == (image.shape[1:], -1, -1)
    np.testing.assert_array_equal(labels[-1024:-512], model.predict(strip))
