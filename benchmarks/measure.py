"""Timing, in a process for each tool, and Markdown tables."""

import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np


def isolated(function, *arguments):
    """Run in a new process, so that no other tool's threads are still spinning."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def best_time(job, runs=7, seconds=2, least=1):
    """The shortest of up to `runs` runs, and the last result. After `seconds`, `least` will do."""
    times = []
    while len(times) < least or (len(times) < runs and sum(times) < seconds):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def inertia(rows, centers):
    """In plain float64, for every tool alike."""
    centers = np.asarray(centers, np.float64)
    total = 0.0
    for part in np.array_split(rows, len(rows) * max(len(centers), rows.shape[1]) // 2**22 + 1):
        part = part.astype(np.float64)
        nearest = ((centers**2).sum(axis=1) - 2 * part @ centers.T).argmin(axis=1)
        total += ((part - centers[nearest]) ** 2).sum()
    return total


def figure(value):
    return "" if value is None else f"{float(f'{value:.3g}'):,g}"


def times(ratio):
    return f"{ratio:.1f}x"


def excess(ours, theirs):
    return f"{ours / theirs - 1:+.2%}"


def mean_ratio(ratios):
    return (
        f"{times(statistics.geometric_mean(ratios))} in geometric mean, and {times(min(ratios))} at"
        " worst"
    )


def row(*cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def header(*cells):
    return row(*cells) + "\n" + row(*["---"] * len(cells))
