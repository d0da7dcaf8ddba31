"""Whole fits with default settings, and labels and distances for a fitted model."""

import importlib.util
import statistics
import time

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

CASES = sets.MAIN_CASES + sets.MORE_CASES
MODULES = {"dkmeans": "dkmeans", "scikit-learn": "sklearn.cluster", "intelex": "sklearnex.cluster"}


def _fit(tool, estimator, name, k):
    """The mean time and inertia over three seeds, or as many as begin within 8 seconds."""
    rows, kind = sets.load(name), getattr(importlib.import_module(MODULES[tool]), estimator)
    kind(20).fit(
        np.random.default_rng(0).random((200_000, 16), np.float32)
    )  # Load libraries first.
    seconds, centers = [], []
    while len(seconds) < 3 and sum(seconds) < 8:
        start = time.perf_counter()
        centers.append(kind(k, random_state=len(seconds)).fit(rows).cluster_centers_)
        seconds.append(time.perf_counter() - start)
    return statistics.mean(seconds), statistics.mean(inertia(rows, found) for found in centers)


def _fits(estimator):
    yield header("Input", "k", "dkmeans", "scikit-learn", "Ratio", "Inertia")
    ratios, shares = [], []
    for name, k in CASES:
        ours, theirs = (
            isolated(_fit, tool, estimator, name, k) for tool in ("dkmeans", "scikit-learn")
        )
        ratios.append(theirs[0] / ours[0])
        shares.append(ours[1] / theirs[1])
        yield row(
            name, k, figure(ours[0]), figure(theirs[0]), times(ratios[-1]), excess(shares[-1], 1)
        )
    yield f"\nThe ratio is {mean_ratio(ratios)}."
    yield (
        f"Inertia is {excess(statistics.mean(shares), 1)} on average, and {excess(max(shares), 1)}"
        " at worst."
    )


def kmeans():
    yield from _fits("KMeans")


def minibatch():
    yield from _fits("MiniBatchKMeans")


def _apply(tool, method, name, k):
    rows = sets.load(name)
    centers = sets.start_for(rows, k) + np.float32(0.01) * rows[:1000].std(
        axis=0
    ) * np.random.default_rng(0).normal(size=(k, 1)).astype("f4")
    if method == "transform":
        rows = rows[: 2**25 // k]
    if tool == "faiss":
        import faiss

        if method == "transform":
            return best_time(
                lambda: np.sqrt(np.abs(faiss.pairwise_distances(rows, centers))),
                seconds=0.5,
                least=4,
            )[0]
        return best_time(lambda: faiss.knn(rows, centers, 1), seconds=0.5, least=4)[0]
    model = (
        importlib.import_module(MODULES[tool])
        .KMeans(k, init=centers, n_init=1, max_iter=1)
        .fit(np.vstack([centers, centers]))
    )
    getattr(model, method)(rows[:1000])
    return best_time(lambda: getattr(model, method)(rows), seconds=0.5, least=4)[0]


def _applied(method, tools):
    yield header("Input", "k", *tools, "Ratio")
    ratios = []
    for name, k in CASES:
        seconds = [isolated(_apply, tool, method, name, k) for tool in tools]
        ratios.append(min(seconds[1:]) / seconds[0])
        yield row(name, k, *map(figure, seconds), times(ratios[-1]))
    yield f"\nThe ratio to the fastest peer is {mean_ratio(ratios)}."


def predict():
    yield from _applied(
        "predict",
        [
            "dkmeans",
            "scikit-learn",
            "faiss",
            *["intelex"] * bool(importlib.util.find_spec("sklearnex")),
        ],
    )


def transform():
    yield from _applied("transform", ["dkmeans", "scikit-learn", "faiss"])
