"""Twenty Lloyd iterations from one start."""

import importlib.util
import os
import subprocess

import numpy as np

from benchmarks import sets
from benchmarks.measure import (
    best_time,
    excess,
    figure,
    header,
    inertia,
    isolated,
    mean_ratio,
    row,
    times,
)

ITERATIONS = 20
SUPERKMEANS = "superkmeans==0.2.0"


def _estimator(kind, **more):
    def fit(rows, start, weights):
        model = kind(len(start), init=start, n_init=1, max_iter=ITERATIONS, tol=0, **more)
        model.fit(rows, sample_weight=weights)
        return model.cluster_centers_, model.n_iter_

    return fit


def _faiss(rows, start, weights):
    import faiss

    model = faiss.Kmeans(
        rows.shape[1],
        len(start),
        niter=ITERATIONS,
        max_points_per_centroid=len(rows),
        min_points_per_centroid=1,
    )
    model.train(rows, weights=weights, init_centroids=start)
    return model.centroids, len(model.obj)


def _superkmeans(rows, start, weights):
    from superkmeans import SuperKMeans

    model = SuperKMeans(
        len(start), rows.shape[1], hierarchical=False, iters=ITERATIONS, sampling_fraction=1.0,
        max_points_per_cluster=len(rows), early_termination=False,
    )  # fmt: skip
    return model.train(rows), ITERATIONS  # It takes no start, and draws its own.


def _fitter(tool):
    if tool in ("faiss", "SuperKMeans"):
        return _faiss if tool == "faiss" else _superkmeans
    module = {"dkmeans": "dkmeans", "intelex": "sklearnex.cluster"}.get(tool, "sklearn.cluster")
    more = {"algorithm": "elkan"} if tool == "Elkan" else {}
    return _estimator(importlib.import_module(module).KMeans, **more)


def _time(tool, name, k, dtype, is_weighted):
    rows, fit = sets.load(name, dtype), _fitter(tool)
    start = sets.start_for(rows, k).astype(np.float64 if dtype == "float64" else np.float32)
    weights = np.random.default_rng(0).random(len(rows), np.float32) if is_weighted else None
    few = np.linspace(0, len(rows) - 1, 2 * k + 1000).astype(int)
    fit(rows[few], start, None if weights is None else weights[few])  # Load libraries first.
    seconds, (centers, done) = best_time(lambda: fit(rows, start, weights))
    return seconds * ITERATIONS / done, inertia(rows, centers) if tool in (
        "dkmeans",
        "scikit-learn",
    ) else None


def _time_apart(tool, *case):
    if tool != "SuperKMeans":
        return isolated(_time, tool, *case)
    # It has no build for Python 3.14, so uv gives it an environment of its own.
    line = [os.environ.get("UV", "uv"), "run", "-q", "--no-project", "-p", "3.13", "--with"]
    script = f"from benchmarks.lloyd import _time; print(_time(*{(tool, *case)})[0])"
    return float(subprocess.check_output([*line, SUPERKMEANS, "python", "-c", script])), None


TOOLS = ["dkmeans", "scikit-learn", "Elkan", "faiss", "intelex", "SuperKMeans"]


def _can_run(tool, name, k, dtype, is_weighted):
    rows = sets.load(name)
    return {
        "Elkan": len(rows) * k < 2**27,  # It keeps a bound for each row and centre.
        "faiss": dtype != "float64",
        "intelex": importlib.util.find_spec("sklearnex") is not None and not is_weighted,
        "SuperKMeans": dtype == "float32" and not is_weighted and rows.shape[1] >= 32,
    }.get(tool, True)


def _table(cases):
    yield header("Input", "k", *TOOLS, "Ratio", "Inertia")
    ratios = []
    for case in cases:
        name, k, dtype, is_weighted = case
        found = {tool: _time_apart(tool, *case) for tool in TOOLS if _can_run(tool, *case)}
        seconds = [found[tool][0] if tool in found else None for tool in TOOLS]
        ratios.append(min(filter(None, seconds[1:])) / seconds[0])
        label = sets.title(name) + f", {dtype}" * (dtype != "float32") + ", weighted" * is_weighted
        yield row(
            label,
            k,
            *map(figure, seconds),
            times(ratios[-1]),
            excess(found["dkmeans"][1], found["scikit-learn"][1]),
        )
    yield f"\nThe ratio to the fastest peer is {mean_ratio(ratios)}."


def main_cases():
    yield from _table([(name, k, "float32", False) for name, k in sets.MAIN_CASES])


def other_cases():
    yield from _table(
        [
            *((name, k, "float32", False) for name, k in sets.MORE_CASES),
            ("patches8x8", 2, "float32", False),
            ("flights_sixth", 16384, "float32", False),
            ("patches8x8", 64, "float64", False),
            ("retina_rgb", 64, "uint8", False),
            ("fashion_mnist", 64, "float16", False),
            ("flights", 64, "float32", True),
            ("patches8x8", 64, "float32", True),
        ]
    )
