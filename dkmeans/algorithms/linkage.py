"""The tree of some weighted points, in SciPy's form."""

from collections.abc import Iterable

import numpy as np

from dkmeans.algorithms.pairs import Pairs, by_row
from dkmeans.blocks import Host
from dkmeans.kernels.arrays import Floats, aligned
from dkmeans.kernels.panels import SIDE
from dkmeans.kernels.spanning import span

_ROWS_AT_ONCE = 8 * SIDE
_FEW_COLUMNS = 48  # Up to which measuring each pair twice is quicker than keeping a matrix.
_Merge = tuple[int, int, float]  # A point of each of two clusters, and their height.


def tree_of(points: Floats, weights: Floats, pairs: Pairs, linkage: str, host: Host) -> Floats:
    n, panels = len(points), pairs.panels(points)
    if n < 2:
        return np.zeros((0, 4))
    if linkage == "single" and points.shape[1] <= _FEW_COLUMNS:
        tree = _numbered(_spanning_merges(panels, n, pairs.metric))
    elif linkage in ("single", "complete") or (weights == 1).all():
        from scipy.cluster import hierarchy

        tree = hierarchy.linkage(_distances(panels, n, pairs, host, is_square=False), linkage)
    else:
        distances = _distances(panels, n, pairs, host, is_square=True)
        tree = _numbered(_weighted_merges(distances, weights, linkage == "ward"))
    heights = tree[:, 2]
    heights[:] = (
        pairs.distances(heights) if pairs.metric == "cosine" else heights / pairs.space.unit
    )
    return tree


def _distances(panels: Floats, n: int, pairs: Pairs, host: Host, is_square: bool) -> Floats:
    """The whole matrix, or its upper triangle as SciPy takes it."""
    distances = np.empty((n, n) if is_square else n * (n - 1) // 2)

    def measure(first: int) -> None:
        start, count = 0 if is_square else first, min(_ROWS_AT_ONCE, n - first)
        ours = panels[first // SIDE : (first + _ROWS_AT_ONCE) // SIDE]
        some = by_row(pairs.table(ours, panels[start // SIDE :], np.float64), count, n - start)
        if is_square:
            distances[first : first + count] = some
            return
        for i, line in enumerate(some, first):
            distances[i * (2 * n - i - 1) // 2 :][: n - i - 1] = line[i - first + 1 :]

    host.on_threads(measure, range(0, n, _ROWS_AT_ONCE))
    return distances


def _spanning_merges(panels: Floats, n: int, metric: str) -> list[_Merge]:
    notes, edges = aligned((3, len(panels) * SIDE), np.float64), np.empty((n - 1, 3))
    notes[0] = notes[2, n:] = np.inf
    span(panels, metric == "manhattan", notes, edges)
    edges[:, 2] **= 0.5 if metric == "euclidean" else 1
    return [(int(a), int(b), height) for a, b, height in edges.tolist()]


def _weighted_merges(distances: Floats, weights: Floats, is_ward: bool) -> list[_Merge]:
    """Ward's or average linkage, by a chain of nearest neighbours (Murtagh 1983).

    Distances are updated in place, by Lance and Williams' formula.
    """
    n, scale = len(weights), weights.max()
    weights = np.maximum(weights / scale, 1e-100)
    for i in range(n if is_ward else 0):
        distances[i] *= distances[i] * (2 * weights[i] * weights / (weights[i] + weights))
    np.fill_diagonal(distances, np.inf)
    merges: list[_Merge] = []
    chain, gone = [0], np.zeros(n)
    while len(merges) < n - 1:
        a = chain[-1]
        b = int((distances[a] + gone).argmin())
        if len(chain) == 1 or distances[a, chain[-2]] > distances[a, b]:
            chain.append(b)
            continue
        b, height = chain[-2], distances[a, chain[-2]]
        others, both = weights * is_ward, weights[a] + weights[b]
        summed = (weights[a] + others) * distances[a] + (weights[b] + others) * distances[b]
        updated = np.maximum((summed - others * height) / (both + others), height)
        distances[b] = distances[:, b] = updated
        weights[b], gone[a] = both, np.inf
        merges.append((a, b, (height * scale) ** 0.5 if is_ward else height))
        chain = chain[:-2] or [b]
    return merges


def _numbered(merges: Iterable[_Merge]) -> Floats:
    """The merges by height, each of which makes a node with the next number."""
    ordered = sorted(merges, key=lambda merge: merge[2])
    above, sizes, tree = list(range(2 * len(ordered) + 1)), [1] * (len(ordered) + 1), []

    def top(node: int) -> int:  # SciPy's DisjointSet takes longer than all the distances.
        while above[node] != node:
            above[node] = above[above[node]]
            node = above[node]
        return node

    for a, b, height in ordered:
        a, b = sorted((top(a), top(b)))
        above[a] = above[b] = len(sizes)
        sizes.append(sizes[a] + sizes[b])
        tree.append((a, b, height, sizes[-1]))
    return np.array(tree, np.float64)
