"""Checkpoints' cost, a billion rows, and what crosses the network in a pass."""

import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks import sets
from benchmarks.measure import figure, header, isolated, row

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def _peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def _checkpointed(path, k):
    from dkmeans import KMeans
    from dkmeans.store.writer import RunWriter

    save, spent = RunWriter.save, []

    def timed(*arguments):
        start = time.perf_counter()
        save(*arguments)
        spent.append(time.perf_counter() - start)

    KMeans(20).fit(np.random.default_rng(0).random((9999, 64), np.float32))
    with (
        tempfile.TemporaryDirectory(dir=sets.FOLDER) as folder,
        mock.patch.object(RunWriter, "save", timed),
    ):
        start, options = time.perf_counter(), {"init": "random", "max_iter": 10, "tol": 0}
        KMeans(k, checkpoint=f"{folder}/run.zarr", memory_limit="500MB", **options).fit(path)
        return time.perf_counter() - start, sum(spent), len(spent)


def checkpoints():
    yield header("k", "Fit", "Checkpoints", "Their time", "Share")
    for k in (64, 1024):
        whole, spent, count = isolated(_checkpointed, sets.patches_zarr(4), k)
        yield row(k, figure(whole), count, figure(spent), f"{spent / whole:.1%}")


def _generated(block_id):
    rng = np.random.default_rng(block_id[0])
    return rng.integers(40, size=(10**6, 4), dtype=np.uint8) + np.uint8(25 * (block_id[0] % 8))


def _billion():
    import dask.array as da

    from dkmeans import KMeans

    rows = da.map_blocks(
        _generated, chunks=((10**6,) * 1000, (4,)), meta=np.zeros((0, 0), np.uint8)
    )
    with tempfile.TemporaryDirectory(dir=sets.FOLDER) as folder:
        start = time.perf_counter()
        model = KMeans(8, memory_limit="1GB", checkpoint=f"{folder}/run.zarr", random_state=0).fit(
            rows
        )
        return time.perf_counter() - start, _peak_megabytes(), int(model.cluster_sizes_.sum())


def billion():
    seconds, peak, n_rows = isolated(_billion)
    yield f"{n_rows:,} rows take {seconds:.0f} s, with a peak of {peak:.0f} MB."


def _one_pass(address, pattern):
    """The figures of a fit's third pass."""
    from distributed import Client
    from distributed.comm import tcp

    from dkmeans.fitting.events import Began
    from dkmeans.fitting.fit import fit
    from dkmeans.fitting.settings import KMeansSettings

    received, sent, marks = [0], [0], {}
    from_frames, to_frames = tcp.from_frames, tcp.to_frames

    async def reading(frames, **options):
        received[0] += sum(memoryview(frame).nbytes for frame in frames)
        return await from_frames(frames, **options)

    async def writing(*arguments, **options):
        frames = await to_frames(*arguments, **options)
        sent[0] += sum(memoryview(frame).nbytes for frame in frames)
        return frames

    def counters(dask_worker):
        return dask_worker.state.executed_count, dask_worker.transfer_outgoing_bytes_total

    def listen(event):
        if isinstance(event, Began) and event.name in ("Pass 3", "Pass 4"):
            before = [received[0], sent[0], time.perf_counter()]
            tasks, moved = np.sum(list(client.run(counters).values()), axis=0)
            after = [received[0], sent[0], time.perf_counter()]
            marks[event.name] = np.array(
                [tasks, moved, *(after if event.name == "Pass 3" else before)]
            )

    start = np.random.default_rng(0).random((64, 16))
    settings = KMeansSettings(n_clusters=64, init=start, max_iter=4, tol=0, memory_limit="600MB")
    with (
        mock.patch.multiple(tcp, from_frames=reading, to_frames=writing),
        Client(address) as client,
    ):
        fit(pattern, None, settings, listen)
    return *(marks["Pass 4"] - marks["Pass 3"]), _peak_megabytes()


def traffic():
    from distributed import Client

    yield header(
        "Workers",
        "Rows",
        "Tasks",
        "kB to the client",
        "kB from it",
        "kB from workers",
        "Seconds",
        "The client's peak MB",
    )
    with tempfile.TemporaryDirectory(dir=sets.FOLDER) as name, ExitStack() as stack:
        folder = Path(name)

        def dask(*arguments):
            line = [sys.executable, "-m", "dask", *arguments, *_LOOPBACK]
            stack.callback(
                stack.enter_context(subprocess.Popen(line, stderr=subprocess.DEVNULL)).kill
            )

        for size in (200, 2000):
            np.save(
                first := folder / f"{size}-0.npy",
                np.random.default_rng(0).random((size, 16), np.float32),
            )
            for number in range(1, 10_000):
                (folder / f"{size}-{number}.npy").hardlink_to(first)
        dask("scheduler", "--port", "0", "--scheduler-file", folder / "address")
        with Client(scheduler_file=str(folder / "address")) as client:
            address = json.loads((folder / "address").read_text())["address"]
            for count in (2, 32):
                for _ in range(count - len(client.nthreads())):
                    dask("worker", address, "--nthreads", "1", "--no-nanny")
                client.wait_for_workers(count)
                for size in (200, 2000):
                    tasks, moved, received, sent, seconds, peak = isolated(
                        _one_pass, address, f"{folder}/{size}-*.npy"
                    )
                    kilobytes = (f"{n / 1000:,.0f}" for n in (received, sent, moved))
                    yield row(
                        count,
                        f"{size * 10_000:,}",
                        int(tasks),
                        *kilobytes,
                        figure(seconds),
                        f"{peak:.0f}",
                    )
