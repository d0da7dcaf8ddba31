import subprocess
import urllib.request
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import s3fs
import xarray as xr
import zarr

import dkmeans
from dkmeans import InputError, KMeans, RunHeldError, StoreError
from dkmeans.fitting.events import Iterated
from dkmeans.fitting.fit import fit
from dkmeans.fitting.settings import KMeansSettings
from dkmeans.sources.places import locate
from dkmeans.store.writer import RunWriter
from tests.helpers import assert_same_fit, blobs, command, to_zarr
from tests.s3 import SECRET

ROWS = blobs(3000, 4, 5, spread=1)
TABLE = pd.DataFrame(ROWS, columns=list("abcd")).assign(id=np.arange(3000)[::-1])


@pytest.fixture
def files(bucket):
    return s3fs.S3FileSystem(use_listings_cache=False)


def test_from_s3_to_s3_on_workers(bucket, files, s3_server):
    for i in range(3):
        TABLE[1000 * i : 1000 * i + 1000].to_parquet(f"{bucket}/in/part-{i}.parquet")
    printed = ""
    for line in (
        f"fit {bucket}/in -k auto --k-max 7 --n-refs 3 -o {bucket}/run.zarr --workers 2",
        f"predict {bucket}/run.zarr {bucket}/in/*.parquet -o {bucket}/labels.parquet --workers 2",
        f"report {bucket}/run.zarr -o {bucket}/report.html",
    ):
        done = subprocess.run(command(*line.split()), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        printed += done.stdout + done.stderr
    expected = dkmeans.choose_k(ROWS, 7, n_refs=3, random_state=0).model
    assert_same_fit(dkmeans.load(f"{bucket}/run.zarr"), expected)
    np.testing.assert_array_equal(xr.open_zarr(f"{bucket}/run.zarr")["labels"], expected.labels_)
    assert pd.read_parquet(f"{bucket}/labels.parquet").to_dict("list") == {
        "id": TABLE.id.tolist(),
        "cluster": expected.labels_.tolist(),
    }
    assert [name.rpartition("/")[2] for name in files.ls(bucket)].count("report.html") == 1
    assert len(files.ls(bucket)) == 4
    assert SECRET not in printed
    assert not any(SECRET.encode() in content for content in files.cat(files.find(bucket)).values())
    assert int(urllib.request.urlopen(f"{s3_server}/failures").read()) > 0


def test_each_format_is_read(bucket, files):
    TABLE.to_csv(f"{bucket}/x.csv.gz", index=False)
    with files.open(f"{bucket}/x.npy", "wb") as file:
        np.save(file, ROWS)
    to_zarr(f"{bucket}/x.zarr", ROWS, (700, 3))
    expected = KMeans(5, random_state=0).fit(ROWS)
    for data in (
        *(f"{bucket}/x.{kind}" for kind in ("csv.gz", "npy", "zarr")),
        zarr.open_array(f"{bucket}/x.zarr"),
    ):
        assert_same_fit(KMeans(5, random_state=0).fit(data), expected)
    files.rm(f"{bucket}/x.zarr/c/1/0")
    for name, message in (("x.zarr", "c/1/0 .* is absent"), ("y.zarr", "does not exist")):
        with pytest.raises(InputError, match=message):
            KMeans(5).fit(f"{bucket}/{name}")


def test_a_run_resumes_and_is_replaced(bucket, files):
    path, run = to_zarr(f"{bucket}/x.zarr", ROWS, (1000, 4)), f"{bucket}/run.zarr"
    options = {"n_clusters": 9, "init": "random", "max_iter": 5, "random_state": 0}
    settings = KMeansSettings(checkpoint=run, **options)

    def stop(event):
        if isinstance(event, Iterated) and event.iteration == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(path, None, settings, stop)
    assert fit(path, None, settings).resumed_from == 3
    assert fit(path, None, settings).was_finished
    assert_same_fit(dkmeans.load(run), KMeans(**options).fit(ROWS))
    zarr.open_array(path)[0] = 99
    with pytest.raises(StoreError, match="other input"):
        fit(path, None, settings)
    model = KMeans(2, random_state=0, checkpoint=run, overwrite=True).fit(ROWS[:50])
    assert_same_fit(dkmeans.load(run), model)
    assert len([name for name in files.find(run) if name.endswith(".npz")]) == 1
    with closing(RunWriter(locate(run))), pytest.raises(RunHeldError):
        model.fit(ROWS[:50])
    for output, message in (
        (path, "overwrite the input"),
        (f"{bucket}/x.zarr/c", "overwrite the input"),
    ):
        with pytest.raises(StoreError, match=message):
            KMeans(2, checkpoint=output, overwrite=True).fit(path)
    with pytest.raises(StoreError, match="not a dkmeans run"):
        KMeans(2, checkpoint=path, overwrite=True).fit(ROWS)


def test_dbscan_keeps_its_tiles_in_a_run_there(bucket, files):
    model = dkmeans.DBSCAN(0.5, checkpoint=f"{bucket}/run.zarr").fit(ROWS)
    np.testing.assert_array_equal(model.labels_, dkmeans.DBSCAN(0.5).fit_predict(ROWS))
    assert not [name for name in files.find(bucket) if "shelves" in name]
