"""Draw the docs' pictures: python3 scripts/run python scripts/picture.py"""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs, make_circles, make_moons

import dkmeans

DOCS = Path(__file__).parents[1] / "docs"


def choosing_k():
    centers = [(8 * (i % 4) + i // 4 * 3, 7 * (i // 4) + i % 3) for i in range(12)]
    rows, _ = make_blobs(100_000, centers=centers, cluster_std=1.2, random_state=0)
    choice = dkmeans.choose_k(rows, k_max=20, random_state=0)
    figure = Figure((9.6, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    dkmeans.plots.gap(choice, ax=left)
    dkmeans.plots.clusters(choice, rows, ax=right)
    figure.savefig(DOCS / "choosing-k.png", dpi=110)


def kinds_of_data():
    """Each with its name, k and eps."""
    rng = np.random.default_rng(0)
    blobs, _ = make_blobs(1500, centers=[(0, 0), (7, 0), (3.5, 6)], random_state=0)
    yield "Outliers", np.vstack([blobs, rng.normal((36, 22), 4, (16, 2))]), 3, 1.0
    stripes = rng.normal(size=(1500, 2)) * (3, 0.25) + np.arange(1500)[:, None] % 3 * (0.5, 2)
    yield "Long groups", stripes @ [[0.8, 0.6], [-0.6, 0.8]], 3, 0.45
    yield "Rings", make_circles(1500, factor=0.5, noise=0.05, random_state=0)[0], 2, 0.12
    moons, _ = make_moons(1300, noise=0.05, random_state=0)
    yield "Shapes in noise", np.vstack([moons, rng.uniform((-2, -2), (3, 2.5), (300, 2))]), 2, 0.1


def methods():
    figure = Figure((11, 6.2), layout="constrained")
    for line, (name, rows, k, eps) in zip(figure.subplots(4, 7), kinds_of_data(), strict=True):
        models = {
            "k-means": dkmeans.KMeans(k, random_state=0),
            "k-medians": dkmeans.KMedians(k, random_state=0),
            "k-medoids": dkmeans.KMedoids(k, random_state=0),
            "Mixture": dkmeans.GaussianMixture(k, tol=1e-6, max_iter=500, random_state=0),
            "DBSCAN": dkmeans.DBSCAN(eps, min_samples=10),
            "Spectral": dkmeans.SpectralClustering(k, random_state=0),
            "Single linkage": dkmeans.AgglomerativeClustering(k, linkage="single"),
        }
        line[0].set_ylabel(name)
        for ax, (title, model) in zip(line, models.items(), strict=True):
            labels = model.fit_predict(rows)
            shades = np.where(labels[:, None] < 0, (0.6, 0.6, 0.6, 1), colormaps["tab10"](labels))
            ax.scatter(*rows.T, c=shades, s=4, linewidths=0)
            ax.set(xticks=[], yticks=[], title=title * ax.get_subplotspec().is_first_row())
    figure.savefig(DOCS / "methods" / "methods.png", dpi=90)


choosing_k()
methods()
