"""k-medoids: PAM on every row, or CLARA (Kaufman and Rousseeuw 1990), which is PAM on samples."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dkmeans.algorithms import pam
from dkmeans.algorithms.draws import derive_seed, generator, sample_numbers
from dkmeans.algorithms.manhattan import Manhattan
from dkmeans.algorithms.measure import Costs, Labeller
from dkmeans.algorithms.method import Method, Scene, State, ended
from dkmeans.algorithms.nearest import position_order
from dkmeans.algorithms.pairs import Pairs
from dkmeans.algorithms.space import Space
from dkmeans.algorithms.survey import refuse_faults
from dkmeans.blocks import Block, Needs
from dkmeans.errors import InputError, SettingsError
from dkmeans.kernels.arrays import Array, Floats, Ints, Longs
from dkmeans.kernels.swaps import swap_medoids

MAX_PAM_ROWS = 100_000
# The most rows for PAM by default, and the rows in a sample. A Python function is slow.
_SIZES, _SIZES_FOR_A_FUNCTION = (10_000, 2048), (1000, 256)
_VALUES_AT_ONCE = 2**20
_Take = Callable[[Longs], tuple[Array, Floats]]


class _Euclidean(Labeller):
    """For cosine, whose rows have length 1, the distance is half the square."""

    sums_squares = False

    def _as_asked(self, distances: Floats) -> Floats:
        return distances**2 / 2 if self.space.is_spherical else distances

    def distances(self, block: Block, labels: Ints) -> Floats:
        return self._as_asked(super().distances(block, labels))

    def fill_distances(self, block: Block, out: Floats) -> None:
        super().fill_distances(block, out)
        out[:] = self._as_asked(out)


def _checked(distances: Array) -> Array:
    if not ((distances >= 0) & (distances < np.inf)).all():
        bad = distances[~((distances >= 0) & (distances < np.inf))][0]
        raise InputError(f"Distances must be finite and not negative, but one is {bad}.")
    return distances


def _by_function(function: Callable[[Array, Array], float], medoids: Array, rows: Array) -> Array:
    from scipy.spatial.distance import cdist

    return _checked(cdist(rows.astype(np.float64), medoids.astype(np.float64), function))


def _by_column(columns: Longs, rows: Array) -> Array:
    return _checked(rows[:, columns].astype(np.float64))


class _Tabled(Labeller):
    """Distances come from the user: `table` gives those from some rows to every medoid."""

    takes_sparse = sums_squares = False

    def __init__(self, centers: Floats, space: Space, table: Callable[[Array], Array]) -> None:
        super().__init__(centers, space)
        self.table = table

    def measure(self, block: Block, kept: Array | None = None) -> dict[str, Array]:
        refuse_faults(block)
        tables = (
            self.table(p.rows) for p in block.pieces(_VALUES_AT_ONCE // len(self.centers) + 1)
        )
        found = [(table.argmin(axis=1), table.min(axis=1)) for table in tables]
        labels, costs = map(np.concatenate, zip(*found, strict=True))
        return {"labels": labels.astype(np.int32), "cost": costs}

    def fill(self, block: Block, out: Ints) -> None:
        out[:] = self.measure(block)["labels"]

    def distances(self, block: Block, labels: Ints) -> Floats:
        return self.measure(block)["cost"]

    def fill_distances(self, block: Block, out: Floats) -> None:
        refuse_faults(block)
        out[:] = self.table(block.rows)


def _holding(scene: Scene, sets: list[Longs]) -> _Take:
    """Read the rows of several sets at once, to be taken a set at a time."""
    held = np.unique(np.concatenate(sets))
    rows, weights = scene.rows.take(held)

    def take(numbers: Longs) -> tuple[Array, Floats]:
        places = np.searchsorted(held, numbers)
        return rows[places], weights[places] if len(weights) else weights

    return take


@dataclass(frozen=True)
class Medoids(Method):
    n_clusters: int
    solver: str
    max_iter: int
    clara_samples: int
    clara_size: int | None
    metric: Any = "euclidean"
    doing = "Swapping medoids"
    kernels = (swap_medoids,)

    def n_seeds(self, n_rows: int) -> int:
        return self.n_clusters

    def sample_size(self, n_rows: int, n_columns: int) -> int:
        return min(n_rows, 2 * self.n_clusters + 32)

    def _rows_at_once(self, n_rows: int) -> int:
        """All rows for PAM, or those of a sample."""
        most, usual = _SIZES_FOR_A_FUNCTION if callable(self.metric) else _SIZES
        size = min(max(self.clara_size or max(usual, 4 * self.n_clusters), self.n_clusters), n_rows)
        size = (
            n_rows if self.solver == "pam" or (self.solver == "auto" and n_rows <= most) else size
        )
        if size > MAX_PAM_ROWS:
            raise SettingsError(
                f"PAM compares every pair of rows, and takes at most {MAX_PAM_ROWS:,}, not"
                f" {size:,}. Use clara, with smaller samples or fewer clusters."
            )
        return size

    def _pam_bytes(self, size: int, n_columns: int) -> int:
        is_given = callable(self.metric) or self.metric == "precomputed"
        of_rows = 8 * size**2 if is_given else 24 * size * n_columns
        return of_rows + 12 * size * self.n_clusters + min(pam.WORKING_BYTES, 8 * size**2)

    def needs(self, n_rows: int, n_columns: int) -> Needs:
        if self.metric == "precomputed" and n_rows != n_columns:
            raise InputError(
                f"A precomputed matrix must be square, but it has shape ({n_rows}, {n_columns})."
            )
        size, k = self._rows_at_once(n_rows), self.n_clusters
        n_sets = 1 if size == n_rows else self.clara_samples
        held = 4 * size * (size if self.metric == "precomputed" else 2 * n_columns)
        return Needs(
            0,
            shared=32 * n_sets * k * n_columns,
            work_per_row=n_sets * (10 + n_columns * (1 + k / 40)),
            between_passes=self._pam_bytes(size, n_columns) + (n_sets - 1) * 2 * held,
            keeps_rows=size == n_rows,
        )

    def labeller(self, centers: Floats, space: Space, extra: State) -> Labeller:
        if callable(self.metric):
            return _Tabled(centers, space, functools.partial(_by_function, self.metric, centers))
        if self.metric == "precomputed":
            return _Tabled(centers, space, functools.partial(_by_column, extra["medoid_rows"]))
        return (Manhattan if self.metric == "manhattan" else _Euclidean)(centers, space)

    def steps(self, scene: Scene, seed: int, state: State) -> Iterator[State]:
        size = self._rows_at_once(scene.rows.n_rows)
        if size == scene.rows.n_rows:
            return self._on_every_row(scene, seed, state)
        return self._on_samples(scene, seed, state, size)

    def _taken(
        self, scene: Scene, take: _Take, numbers: Longs, seed: int
    ) -> tuple[Longs, Array, Floats]:
        """Numbers, rows and weights in a random order, since eager swaps are slow on sorted rows.

        Of a precomputed matrix, the rows have only the columns of the same numbers.
        """
        order = generator(seed, "order").permutation(len(numbers))
        if self.metric != "precomputed":
            rows, weights = take(numbers)
            rows = rows[order]
        else:
            rows, weighed = np.empty((len(numbers),) * 2, np.float32), []
            places, step = np.argsort(order), 4 * _VALUES_AT_ONCE // scene.rows.n_columns + 1
            for at in range(0, len(numbers), step):
                some, of_some = take(numbers[at : at + step])
                scaled = np.ldexp(_by_column(numbers[order], some), 60 - scene.ledger.values.top)
                rows[places[at : at + step]] = scaled
                weighed.append(of_some)
            weights = np.concatenate(weighed)
        weights = weights[order] if len(weights) and weights.any() else weights[:0]
        # A row of no weight is as good as absent, so it is no medoid while others can be.
        if self.n_clusters <= np.count_nonzero(weights) < len(weights):
            kept = weights > 0
            rows = rows[np.ix_(kept, kept)] if self.metric == "precomputed" else rows[kept]
            order, weights = order[kept], weights[kept]
        return numbers[order], rows, weights

    def _matrix(self, space: Space, rows: Array, mapper: pam.Mapper, room: float) -> pam.Matrix:
        if self.metric == "precomputed":
            return pam.given_matrix(rows)
        if callable(self.metric):
            distances = _by_function(self.metric, rows, rows)
            distances = np.ldexp(distances, 60 - math.frexp(distances.max())[1], out=distances)
            return pam.given_matrix(distances.astype(np.float32))
        return pam.matrix_of(Pairs(space, self.metric), rows, mapper, room)

    def _on_every_row(self, scene: Scene, seed: int, state: State) -> Iterator[State]:
        n_rows, k, rng = scene.rows.n_rows, self.n_clusters, generator(seed, "medoids")
        numbers, rows, weights = self._taken(scene, scene.rows.take, np.arange(n_rows), seed)
        room = 0.8 * (scene.host.spare - self._pam_bytes(n_rows, scene.rows.n_columns))
        matrix = self._matrix(scene.space, rows, scene.host.on_threads, room)
        if not state:
            chosen = pam.first_medoids(matrix, weights, k, self.max_iter, rng)
            state = {"chosen": chosen, "history": np.zeros(0)}
        swapper, history = pam.Swapper(matrix, weights, state["chosen"]), state["history"].tolist()
        while True:
            before, is_done = swapper.medoids.rows.copy(), swapper.sweep()
            # A resumed sweep knows less of the last one, so only sweeps that swap are counted.
            if not (history and np.array_equal(before, swapper.medoids.rows)):
                history.append(swapper.cost)
            if is_done or len(history) >= self.max_iter:
                break
            yield {"chosen": swapper.medoids.rows.copy(), "history": np.array(history)}
        ascending = np.sort(numbers[swapper.medoids.rows])
        reason = "no_better_swap" if is_done and len(history) < self.max_iter else "max_iter"
        relative = np.array(history) / (history[-1] or 1)
        yield self._ended(scene, reason, ascending[None], relative)

    def _solve(self, space: Space, seed: int, sample: tuple[Longs, Array, Floats]) -> Longs:
        numbers, rows, weights = sample
        matrix = self._matrix(space, rows, pam.in_turn, pam.WORKING_BYTES / 2)
        rng = generator(seed, int(numbers[0]))
        return np.sort(
            numbers[pam.best_medoids(matrix, weights, self.n_clusters, self.max_iter, rng)]
        )

    def _on_samples(self, scene: Scene, seed: int, state: State, size: int) -> Iterator[State]:
        if not state:
            seeds = [derive_seed(seed, number) for number in range(self.clara_samples)]
            drawn = [sample_numbers(scene.rows.n_rows, size, each) for each in seeds]
            # One read serves all the samples, unless each row is as long as the input.
            take = scene.rows.take if self.metric == "precomputed" else _holding(scene, drawn)
            samples = [self._taken(scene, take, *pair) for pair in zip(drawn, seeds, strict=True)]
            solve = functools.partial(self._solve, scene.space, seed)
            needed = self._pam_bytes(size, scene.rows.n_columns)
            state = {
                "sets": np.array(scene.host.spread("Searching samples", solve, samples, needed))
            }
            yield state
        yield self._ended(scene, "best_sample", state["sets"], np.ones(1))

    def _ended(self, scene: Scene, reason: str, sets: Longs, relative_costs: Floats) -> State:
        """Score each set of medoids on every row, in one pass, and keep the best."""
        take = _holding(scene, list(sets))
        tried = [(take(numbers)[0].astype(np.float64), numbers) for numbers in sets]
        labellers = [self.labeller(c, scene.space, {"medoid_rows": n}) for c, n in tried]
        costs = scene.rows.fold(Costs(labellers)).rounded()
        (centers, numbers), cost = tried[costs.argmin()], costs.min()
        order = np.arange(len(numbers)) if self.metric == "precomputed" else position_order(centers)
        numbers = scene.host.input_numbers(numbers)[order]
        history = relative_costs * cost
        return ended(reason, centers[order], medoid_rows=numbers, cost=cost, history=history)
