"""Spectral clustering (Ng, Jordan and Weiss 2001), of the rows or of landmarks that stand for them.

Landmarks are linked by the rows that lie between them, as in an anchor graph (Liu, He and Chang
2010), so that a thinly peopled gap is a cheap cut.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dkmeans.algorithms import landmarks
from dkmeans.algorithms.distinct import row_keys
from dkmeans.algorithms.draws import generator
from dkmeans.algorithms.exact import range_of
from dkmeans.algorithms.method import Method, Scene, State, ended, one_blas_thread
from dkmeans.algorithms.pairs import Pairs, by_row
from dkmeans.algorithms.sample import Problem
from dkmeans.algorithms.search import quick_search
from dkmeans.algorithms.space import Space, space_for
from dkmeans.algorithms.tally import Ledger
from dkmeans.blocks import Needs
from dkmeans.kernels.arrays import Array, Floats, Longs

EXACT_ROWS, LANDMARKS = 4096, 1000
_ANCHORS = 4  # The landmarks that a row links.
_WEAKEST_LINK = 0.01  # So that a landmark among outliers is no island.
_DENSE_NODES = 400
_PANELS_AT_ONCE = 256


@dataclass(frozen=True)
class Spectral(Method):
    n_clusters: int
    affinity: str
    n_neighbors: int
    gamma: float
    n_components: int | None
    n_landmarks: int | None
    doing, takes_means = "Finding and cutting the graph", True

    def _is_exact(self, n_rows: int) -> bool:
        return n_rows <= (self.n_landmarks or max(EXACT_ROWS, 8 * self.n_clusters))

    def n_seeds(self, n_rows: int) -> int:
        if self._is_exact(n_rows):
            return self.n_clusters
        return max(
            self.n_landmarks or min(LANDMARKS, n_rows // 16),
            (1 if self.n_landmarks else 8) * self.n_clusters,
        )

    def sample_size(self, n_rows: int, n_columns: int) -> int:
        is_exact = self._is_exact(n_rows)
        return (
            n_rows if is_exact else landmarks.sample_size(n_rows, n_columns, self.n_seeds(n_rows))
        )

    def needs(self, n_rows: int, n_columns: int) -> Needs:
        nodes = n_rows if self._is_exact(n_rows) else self.n_seeds(n_rows)
        graph = nodes**2 * (24 if self.affinity == "rbf" else 3) + 64 * nodes * self.n_neighbors
        held = self.sample_size(n_rows, n_columns) * 128 + 32 * nodes * (
            n_columns + self.n_clusters
        )
        return Needs(
            0, shared=32 * nodes * n_columns, work_per_row=nodes * (n_columns + 4) / 150,
            between_passes=graph + held, keeps_rows=False,
        )  # fmt: skip

    def labeller(self, centers: Floats, space: Space, extra: State) -> landmarks.ByLandmark:
        return landmarks.ByLandmark(centers, space, extra["landmarks"], extra["groups"], None)

    def steps(self, scene: Scene, seed: int, state: State) -> Iterator[State]:
        n_rows, pairs = scene.rows.n_rows, Pairs(scene.space, "euclidean")
        if self._is_exact(n_rows):
            nodes, masses = _distinct_rows(scene)
            graph = (
                self._of_neighbours(scene, pairs, nodes, masses) if self.affinity != "rbf" else None
            )
        else:
            if not state:
                state = {"landmarks": landmarks.find_landmarks(scene, self.n_seeds(n_rows), seed)}
                yield state
            nodes, masses, graph = _of_anchors(scene, pairs, state["landmarks"])
        if self.affinity == "rbf":
            graph = self._of_kernel(pairs, nodes, masses)
        with one_blas_thread():
            groups = self._cut(scene, graph, nodes, masses, seed)
        groups, centers = landmarks.numbered_groups(groups, nodes, masses)
        reason = "exact" if self._is_exact(n_rows) else "landmarks"
        yield ended(reason, centers, landmarks=nodes, groups=groups)

    def _of_neighbours(self, scene: Scene, pairs: Pairs, nodes: Floats, masses: Floats) -> Any:
        """A row is one of its own neighbours, as in scikit-learn."""
        count = min(self.n_neighbors, len(nodes))
        _, which = _nearest(scene, pairs, nodes, nodes, count)
        graph = _sparse(masses[:, None] * masses[which], which, len(nodes))
        return (graph + graph.T) / 2

    def _of_kernel(self, pairs: Pairs, nodes: Floats, masses: Floats) -> Floats:
        panels = pairs.panels(nodes)
        graph = by_row(pairs.table(panels, panels, np.float64), len(nodes), len(nodes))
        graph /= pairs.space.unit
        graph *= graph
        graph *= -self.gamma
        np.exp(graph, out=graph)
        graph *= masses
        graph *= masses[:, None]
        # Rows are linked to their copies, but not to themselves.
        np.fill_diagonal(graph, np.maximum(masses * (masses - masses.min()), 0))
        return graph

    def _cut(self, scene: Scene, graph: Any, nodes: Floats, masses: Floats, seed: int) -> Array:
        from scipy.sparse import csgraph

        k = self.n_clusters
        if len(nodes) <= k:
            return np.arange(len(nodes))
        is_dense = isinstance(graph, np.ndarray)
        n_parts, parts = (
            (1, np.zeros(len(nodes), int)) if is_dense else csgraph.connected_components(graph)
        )
        if n_parts >= k:
            return _largest_parts(scene, parts, nodes, masses, k)
        count = min(self.n_components or k, len(nodes))
        points = _embedding(graph, parts, count, generator(seed, "eigenvectors"))
        points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-300)
        return _kmeans(scene, np.round(points * 2**30), masses, k, seed)


def _distinct_rows(scene: Scene) -> tuple[Floats, Floats]:
    """Each distinct row that has weight, and the weight of its copies."""
    rows, weights = scene.rows.take(np.arange(scene.rows.n_rows))
    weights = weights / weights.max() if len(weights) else np.ones(len(rows))
    rows, weights = rows[weights > 0], weights[weights > 0]
    _, firsts, which = np.unique(row_keys(rows, scene.space.factors), True, True)
    return rows[firsts].astype(np.float64), np.maximum(np.bincount(which, weights), 1e-100)


def _nearest(
    scene: Scene, pairs: Pairs, rows: Array, others: Array, count: int
) -> tuple[Floats, Longs]:
    def of_some(start: int) -> tuple[Floats, Longs]:
        some = rows[start : start + 4 * _PANELS_AT_ONCE]
        sums, which = pairs.nearest(pairs.panels(some), others, count)
        return sums[: len(some)], which[: len(some)]

    found = scene.host.on_threads(of_some, range(0, len(rows), 4 * _PANELS_AT_ONCE))
    return np.concatenate([f[0] for f in found]), np.concatenate([f[1] for f in found])


def _sparse(values: Floats, columns: Longs, n_columns: int) -> Any:
    from scipy.sparse import csr_array

    starts = np.arange(0, values.size + 1, values.shape[1])
    return csr_array((values.ravel(), columns.ravel(), starts), shape=(len(values), n_columns))


def _of_anchors(scene: Scene, pairs: Pairs, nodes: Floats) -> tuple[Floats, Floats, Any]:
    """The landmarks, their weights, and their graph, by the sample and the landmarks themselves."""
    sample = scene.starts.sample.rows
    count = min(_ANCHORS, len(nodes))
    step = 2**20 // nodes.shape[1] + 1
    found = [(*_nearest(scene, pairs, nodes, nodes, count), np.zeros(len(nodes)))]
    for start in range(0, sample.n_rows, step):
        rows, weights = sample.take(np.arange(start, min(start + step, sample.n_rows)))
        weights = weights * scene.ledger.weight_scale if len(weights) else np.ones(len(rows))
        found.append((*_nearest(scene, pairs, rows, nodes, count), weights))
    squares, which, weights = map(np.concatenate, zip(*found, strict=True))
    weights[: len(nodes)] = (weights.mean() or 1) / 100
    masses = np.maximum(np.bincount(which[:, 0], weights, len(nodes)), weights[0])
    spreads = np.bincount(which[:, 0], weights * squares[:, 0], len(nodes)) / masses
    with np.errstate(all="ignore"):
        links = np.fmax(np.exp((squares[:, :1] - squares) / spreads[which[:, :1]]), _WEAKEST_LINK)
    links[:, 0] = 1
    anchors = _sparse(links * (np.sqrt(weights) / links.sum(axis=1))[:, None], which, len(nodes))
    return nodes, masses, (anchors.T @ anchors).tocsr()


def _largest_parts(scene: Scene, parts: Array, nodes: Floats, masses: Floats, k: int) -> Array:
    """Of a graph in too many parts, the heaviest. Each other joins the one that it is nearest."""
    largest = np.argsort(-np.bincount(parts, masses), kind="stable")[:k]
    is_kept = np.isin(parts, largest)
    if is_kept.all():
        return parts
    pairs = Pairs(scene.space, "euclidean")
    sums, which = _nearest(scene, pairs, nodes[~is_kept], nodes[is_kept], 1)
    order, homes = np.argsort(sums[:, 0], kind="stable"), np.arange(parts.max() + 1)
    others, firsts = np.unique(parts[~is_kept][order], return_index=True)
    homes[others] = parts[is_kept][which[order[firsts], 0]]
    return homes[parts]


def _embedding(graph: Any, parts: Array, count: int, rng: np.random.Generator) -> Floats:
    """The leading eigenvectors of the normalised graph, found part by part: each part has an
    eigenvalue of 1, and an iteration may miss one that is repeated."""
    import scipy.linalg
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import eigsh

    scales = 1 / np.sqrt(np.maximum(graph.sum(axis=1), 1e-300))
    if isinstance(graph, np.ndarray):
        graph *= scales
        graph *= scales[:, None]
    else:
        graph = (diags_array(scales) @ graph @ diags_array(scales)).tocsr()
    found = []
    for part in range(parts.max() + 1):
        members = np.flatnonzero(parts == part)
        size, own = len(members), graph[members][:, members] if parts.any() else graph
        wanted = min(max(count - parts.max(), 1), size)
        if isinstance(own, np.ndarray) or size <= max(_DENSE_NODES, 4 * wanted):
            dense = own if isinstance(own, np.ndarray) else own.toarray()
            values, vectors = scipy.linalg.eigh(dense, subset_by_index=(size - wanted, size - 1))
        else:
            values, vectors = eigsh(
                own.tocsc(), wanted, sigma=1 + 1e-6, v0=rng.normal(size=size), tol=1e-9
            )
        found += [
            (-value, members, vector) for value, vector in zip(values, vectors.T, strict=True)
        ]
    points = np.zeros((len(parts), count))
    for column, (_, members, vector) in enumerate(sorted(found, key=lambda each: each[0])[:count]):
        points[members, column] = vector
    return points


def _kmeans(scene: Scene, points: Floats, masses: Floats, k: int, seed: int) -> Array:
    weights = np.ceil(masses / masses.max() * 2**20)
    values, hold = range_of(points), scene.starts.sample.hold
    assert values is not None
    space = space_for(points, values.lows, values.highs, np.ones(points.shape[1]))
    problem = Problem(
        hold(points, weights), Ledger(space, len(points), values, range_of(weights[:, None])), hold
    )
    return problem.labels(problem.lloyd(quick_search(problem, k, seed), 100, 0).centers, points)
