"""k-medians: assign rows by Manhattan distance, then move each centre to its columns' medians."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.distinct import first_distinct
from dkmeans.algorithms.draws import generator
from dkmeans.algorithms.manhattan import Manhattan
from dkmeans.algorithms.method import Method, Scene, State, ended
from dkmeans.algorithms.middles import MedianFinder, partial_bytes
from dkmeans.algorithms.nearest import position_order
from dkmeans.algorithms.pairs import Pairs
from dkmeans.algorithms.pam import best_medoids, matrix_of
from dkmeans.algorithms.sample import Problem
from dkmeans.algorithms.search import core_size
from dkmeans.algorithms.space import Space
from dkmeans.blocks import Block, Memo, Needs
from dkmeans.errors import EmptyClusterError
from dkmeans.kernels.arrays import Array, Floats, round_up
from dkmeans.kernels.target import LANES
from dkmeans.kernels.windows import count_windows

_MOST_MEDOIDS = 512
_ON_THE_SAMPLE = 50  # Iterations.


@dataclass(frozen=True)
class _Furthest:
    """The stage that collects the distinct rows that add most to the cost, with those costs."""

    labeller: Manhattan
    count: int

    def chunk(self, block: Block, so_far: Floats | None, memo: Memo | None) -> Floats:
        found = np.zeros((0, 1 + block.rows.shape[1])) if so_far is None else so_far
        for piece in block.pieces(2**17 // block.rows.shape[1] + 1):
            costs = self.labeller.measure(piece)["cost"]
            costs *= piece.weights if len(piece.weights) else 1
            is_far = costs >= (-found[-1, 0] if len(found) == self.count else 5e-324)
            found = self.combine(found, np.column_stack([-costs[is_far], piece.rows[is_far]]))
        return found

    def combine(self, first: Floats, second: Floats) -> Floats:
        both = np.concatenate([first, second]) + 0.0
        both = both[position_order(both)]
        return both[first_distinct(both[:, 1:], both[:0], self.labeller.space.factors, self.count)]


@dataclass(frozen=True)
class Medians(Method):
    n_clusters: int
    max_iter: int
    tol: float
    empty: str
    kernels = (count_windows,)

    def n_seeds(self, n_rows: int) -> int:
        return self.n_clusters

    def needs(self, n_rows: int, n_columns: int) -> Needs:
        n_cells = self.n_clusters * round_up(n_columns, LANES)
        partial = partial_bytes(n_cells) // 2
        return Needs(
            partial,
            shared=128 * n_cells,
            memo_per_row=8,
            work_per_row=3 + n_columns / 3 + self.n_clusters * (n_columns + 4) / 80,
            between_passes=4 * self._core_rows() ** 2 + 4 * partial + 256 * n_cells,
        )

    def labeller(self, centers: Floats, space: Space, extra: State) -> Manhattan:
        return Manhattan(centers, space)

    def steps(self, scene: Scene, seed: int, state: State) -> Iterator[State]:
        if not state:
            state = {"centers": self._start(scene, seed), "history": np.zeros(0)}
            yield state
        is_sampled = self.sample_size(scene.rows.n_rows, scene.rows.n_columns) < scene.rows.n_rows
        tol, renumbers = self.tol * is_sampled, isinstance(scene.init, str)
        room = scene.host.spare / 8 / scene.host.threads
        yield from self._iterate(scene.starts.whole, state, self.max_iter, tol, renumbers, room)

    def _core_rows(self) -> int:
        return min(max(1024, 16 * self.n_clusters), 8 * _MOST_MEDOIDS)

    def _start(self, scene: Scene, seed: int) -> Array:
        """By default, medoids of a few rows: k-means' own search would give outliers centres."""
        starts, k, n_columns = scene.starts, self.n_clusters, scene.rows.n_columns
        if len(starts.distinct) < k:
            return starts.distinct[np.arange(k) % len(starts.distinct)].astype(np.float64)
        if not isinstance(scene.init, str):
            return scene.init
        size = min(self._core_rows(), 2 * core_size(n_columns, k))
        rows, weights = starts.sample.uniform(size, seed)
        is_varied = len(first_distinct(rows, weights, scene.space.factors, k)) == k
        if scene.init != "auto" or k > _MOST_MEDOIDS or not is_varied:
            name = "k-means++" if scene.init == "auto" else scene.init
            return starts.make(name, k, seed)[:, :n_columns]
        matrix = matrix_of(Pairs(scene.space, "manhattan"), rows, scene.host.on_threads)
        chosen = best_medoids(matrix, weights, k, self.max_iter, generator(seed, "medoids"))
        state = {"centers": rows[chosen].astype(np.float64), "history": np.zeros(0)}
        if starts.sample.rows.n_rows < scene.rows.n_rows:
            *_, state = self._iterate(starts.sample, state, _ON_THE_SAMPLE, 1e-4, False, 0)
        return state["centers"]

    def _iterate(
        self,
        problem: Problem,
        state: State,
        max_iter: int,
        tol: float,
        renumbers: bool,
        room: float,
    ) -> Iterator[State]:
        """The history has the cost at which each iteration began."""
        ledger, centers, history = problem.ledger, state["centers"], state["history"].tolist()
        finder = MedianFinder(problem.rows, ledger, self.n_clusters, room)
        while True:
            if renumbers:  # Each time, since the lowest number wins a tie.
                finder.renumber(order := position_order(centers))
                centers = centers[order]
            medians, weights, cost = finder.find(Manhattan(centers, ledger.space))
            cost = cost / ledger.space.unit / ledger.weight_scale
            if len(history) >= max_iter:
                yield ended("max_iter", centers, history=history, cost=cost)
                return
            is_slow = bool(history) and history[-1] - cost < tol * cost and tol > 0
            history.append(cost)
            if not weights.all():
                medians = self._refilled(
                    problem, medians, np.flatnonzero(weights == 0), len(history)
                )
            if (is_still := np.array_equal(medians, centers)) or (is_slow and weights.all()):
                yield ended("converged" if is_still else "tol", centers, history=history, cost=cost)
                return
            centers = medians
            yield {"centers": centers, "history": np.array(history)}

    def _refilled(self, problem: Problem, centers: Floats, empty: Array, iteration: int) -> Floats:
        if self.empty == "error":
            raise EmptyClusterError(
                f"Cluster {empty[0]} has no rows at iteration {iteration}, and empty='error'."
            )
        if self.empty == "relocate":
            far = problem.rows.fold(_Furthest(Manhattan(centers, problem.ledger.space), len(empty)))
            centers = centers.copy()
            centers[empty[: len(far)]] = far[:, 1:]
        return centers
