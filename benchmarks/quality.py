"""How close default fits come to the best known sums of squares."""

import json
import os
import time
from pathlib import Path

import numpy as np

from benchmarks.measure import figure, header, isolated, row

FOLDER = Path(os.environ.get("DKMEANS_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
SEEDS = range(5)


def _rows(file):
    import pandas as pd

    return np.ascontiguousarray(
        pd.read_csv(FOLDER / file).drop(columns="label", errors="ignore"), float
    )


def _maker(tool):
    if tool == "dkmeans":
        from dkmeans import KMeans

        return lambda k, seed: KMeans(k, random_state=seed)
    from sklearn.cluster import KMeans

    return lambda k, seed: KMeans(k, n_init=10 if "10" in tool else 1, random_state=seed)


def _excesses(tool):
    known, make = json.loads((FOLDER / "best_known.json").read_text()), _maker(tool)
    for size in (100, 10_000):  # Load libraries first.
        make(5, 0).fit(np.random.default_rng(0).random((size, 2)))
    excesses, seconds = [], 0
    for entry in known["entries"] + known["from_true_centres"]:
        rows, start = _rows(entry["file"]), time.perf_counter()
        excesses += [make(entry["k"], seed).fit(rows).inertia_ / entry["sse"] - 1 for seed in SEEDS]
        seconds += time.perf_counter() - start
    return np.mean(excesses), max(excesses), seconds


def table():
    from dkmeans import KMeans

    yield header("", "Mean excess", "Worst excess", "Seconds in all")
    for tool in ("dkmeans", "scikit-learn", "scikit-learn, n_init=10"):
        mean, worst, seconds = isolated(_excesses, tool)
        yield row(tool, f"{mean:.3%}", f"{worst:.2%}", figure(seconds))
    rows = _rows("birch1.csv.gz")
    fits = {
        name: KMeans(100, init="k-means++", algorithm=name, random_state=0).fit(rows)
        for name in ("auto", "hamerly", "elkan")
    }
    shares = [f"{model.skipped_share_:.1%} with `{name}`" for name, model in fits.items()]
    yield f"\nOver a whole fit of birch1 from k-means++, bounds skip {', '.join(shares)}."
