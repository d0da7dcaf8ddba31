"""Draw the README's picture: python3 scripts/run python scripts/picture.py"""

from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import make_blobs

import dkmeans

centers = [(8 * (i % 4) + i // 4 * 3, 7 * (i // 4) + i % 3) for i in range(12)]
rows, _ = make_blobs(100_000, centers=centers, cluster_std=1.2, random_state=0)
choice = dkmeans.choose_k(rows, k_max=20, random_state=0)
figure = Figure((9.6, 3.4), layout="constrained")
left, right = figure.subplots(1, 2)
dkmeans.plots.gap(choice, ax=left)
dkmeans.plots.clusters(choice, rows, ax=right)
figure.savefig(Path(__file__).parents[1] / "docs" / "choosing-k.png", dpi=110)
