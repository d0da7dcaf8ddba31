"""From files to stored labels on two worker processes, against dask-ml and Spark."""

import os
import shutil
import tempfile
import time
import warnings
from contextlib import contextmanager

import numpy as np
import zarr

from benchmarks import sets
from benchmarks.measure import excess, figure, header, inertia, isolated, row, times

K = 64
COPIES = 4


@contextmanager
def _two_workers():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "6GB"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        yield


def _warm_up():
    import dask.array as da

    from dkmeans import KMeans

    KMeans(20).fit(da.random.default_rng(0).random((200_000, 16), chunks=(50_000, 16)))


def _dkmeans(path, output):
    from dkmeans import KMeans

    with _two_workers():
        _warm_up()
        start = time.perf_counter()
        model = KMeans(K, checkpoint=output, random_state=0).fit(path)
        return time.perf_counter() - start, model.cluster_centers_


def _dask_ml(path, output):
    import dask.array as da
    from dask_ml.cluster import KMeans

    warnings.filterwarnings("ignore", "Sending large graph")
    with _two_workers():
        KMeans(2, init_max_iter=1, max_iter=1).fit(
            da.random.random((1000, 4), chunks=(250, 4)).astype("f4")
        )
        start = time.perf_counter()
        rows = da.from_zarr(path, chunks=(2**17, 64)).persist()
        # Spark's default of 20 iterations; dask-ml's own 300 would take hours.
        model = KMeans(K, max_iter=20, init_max_iter=5, random_state=0).fit(rows)
        model.labels_.to_zarr(output)
        return time.perf_counter() - start, model.cluster_centers_


def _spark(path, output):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    import pyarrow as pa
    import pyarrow.parquet as pq
    from pyspark.ml.clustering import KMeans
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql import SparkSession

    rows = zarr.open_array(path, mode="r")[:]
    table = pa.table({"row": pa.FixedSizeListArray.from_arrays(rows.ravel(), 64)})
    pq.write_table(table, f"{output}.parquet", row_group_size=2**17, use_dictionary=False)
    builder = SparkSession.builder.master("local[2]").config("spark.driver.memory", "12g")
    builder.config("spark.ui.enabled", "false").config("spark.ui.showConsoleProgress", "false")
    builder.config("spark.driver.bindAddress", "127.0.0.1").config("spark.driver.host", "127.0.0.1")
    with builder.getOrCreate() as spark:
        spark.sparkContext.setLogLevel("ERROR")
        frame = spark.read.parquet(f"{output}.parquet").select(
            array_to_vector("row").alias("features")
        )
        KMeans(k=2, maxIter=2).fit(frame.limit(5000))
        start = time.perf_counter()
        model = KMeans(k=K, seed=0).fit(frame.cache())
        model.transform(frame).select("prediction").write.parquet(output)
        return time.perf_counter() - start, np.array(model.clusterCenters())


def _pass_seconds(path, on_workers):
    """The median time of a pass over rows that are held in memory."""
    from dkmeans.fitting.events import Iterated
    from dkmeans.fitting.fit import fit
    from dkmeans.fitting.settings import KMeansSettings

    def run():
        ends = []
        settings = KMeansSettings(n_clusters=K, init="random", max_iter=40, tol=0, random_state=0)
        fit(
            path,
            None,
            settings,
            lambda event: isinstance(event, Iterated) and ends.append(time.perf_counter()),
        )
        return float(np.median(np.diff(ends)))

    if not on_workers:
        return run()
    with _two_workers():
        return run()


def table():
    path = str(sets.patches_zarr(COPIES))
    rows = zarr.open_array(path, mode="r")[:]
    yield header("Tool", "Seconds", "Ratio", "Our inertia against it")
    found = {}
    for name, job in (("dkmeans", _dkmeans), ("dask-ml", _dask_ml), ("Spark MLlib", _spark)):
        if job is _spark and not shutil.which("java"):
            continue
        with tempfile.TemporaryDirectory() as folder:
            seconds, centers = isolated(job, path, f"{folder}/labels")
        found[name] = seconds, inertia(rows, centers)
        against = [
            times(seconds / found["dkmeans"][0]),
            excess(found["dkmeans"][1], found[name][1]),
        ]
        yield row(name, figure(seconds), *(against if name != "dkmeans" else ["", ""]))
    threads, workers = (isolated(_pass_seconds, path, on_workers) for on_workers in (False, True))
    yield (
        f"\nWith these rows in memory, a pass takes {threads * 1e3:.0f} ms on threads and"
        f" {workers * 1e3:.0f} ms on the workers."
    )
