"""A default fit of a zstd zarr array that is eight times the budget, labels written."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import zarr

from benchmarks import sets
from benchmarks.measure import best_time, figure, header, isolated, row


def _bare_read(path):
    """The faster of zarr's own concurrency, and a chunk for each of our threads."""
    array = zarr.open_array(path, mode="r")

    def read(step, threads):
        with ThreadPoolExecutor(threads) as pool:
            return sum(
                pool.map(
                    lambda start: len(array[start : start + step]), range(0, array.shape[0], step)
                )
            )

    plans = [(array.chunks[0], 2), (array.chunks[0], 4), (8 * array.chunks[0], 1)]
    return min(best_time(lambda plan=plan: read(*plan), runs=2)[0] for plan in plans)


def _fit(path, limit):
    from dkmeans import KMeans

    with tempfile.TemporaryDirectory() as folder:
        KMeans(20, checkpoint=f"{folder}/warm").fit(np.random.default_rng(0).random((200_000, 16)))
        start = time.perf_counter()
        model = KMeans(64, memory_limit=limit, checkpoint=f"{folder}/run", random_state=0).fit(path)
        return time.perf_counter() - start, model.n_passes_


def table():
    yield header("Input", "Budget", "Reads", "Fit", "One bare read", "Fit / that many bare reads")
    for copies, limit in ((8, 261_000_000), (32, 10**9), (8, 8 * 10**9)):
        path = sets.patches_zarr(copies)
        bare = isolated(_bare_read, path)
        seconds, reads = isolated(_fit, path, limit)
        size = f"{zarr.open_array(path, mode='r').nbytes / 1e9:.1f} GB"
        yield row(
            size,
            f"{limit / 1e9:g} GB",
            reads,
            figure(seconds),
            figure(bare),
            f"{seconds / reads / bare:.2f}",
        )
