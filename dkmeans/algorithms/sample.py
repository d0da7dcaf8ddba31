"""The samples on which starts are found. Their sizes follow from rows, columns and k alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dkmeans.algorithms.draws import Drawn, WorstNumbered, WorstServed, derive_seed, sample_numbers
from dkmeans.algorithms.exact import range_of
from dkmeans.algorithms.grouping import choose_pruning
from dkmeans.algorithms.lloyd import Iteration, Lloyd, Rules, State
from dkmeans.algorithms.measure import fill_labels
from dkmeans.algorithms.nearest import Assigning, Nearest
from dkmeans.algorithms.tally import Clusters, Ledger
from dkmeans.blocks import Block, RowBlocks
from dkmeans.kernels.arrays import Array, Floats, Ints

NO_WEIGHTS = np.zeros(0)
_SLOW_GAIN = 0.01
_STRIDE = 1.8
_AT_STAKE = 5  # Times the sum of squares between clusters.


def sample_size(n_rows: int, n_columns: int, n_clusters: int) -> int:
    """Enough rows that a sample's centres are about 1e-4 from the whole input's, if they fit."""
    wanted = max(min(4096 * n_clusters, 2**26 // n_columns, 2**21), min(2**16, 2**24 // n_columns))
    # Larger input is dearer to read again, so it earns a larger sample.
    wanted = min(
        int(wanted * min(max(n_rows / wanted / 32, 1), 4)), max(2**26 // n_columns, wanted)
    )
    size = max(wanted, 256 * n_clusters)
    return size if 1.25 * size < n_rows else n_rows


def is_sampled(n_rows: int, n_columns: int, n_clusters: int) -> bool:
    return sample_size(n_rows, n_columns, n_clusters) < n_rows


class _Hasty(Lloyd):
    """Steps past the means while progress is slow. Any stride below 2 still lowers the inertia."""

    def update(
        self, state: State, clusters: Clusters, gain: float, rows: RowBlocks
    ) -> tuple[Floats, tuple[Iteration, ...], str | None]:
        if gain < self.rules.tol and len(state.centers) > 1:
            # Among many noisy columns, all that centres can gain is a sliver of the inertia.
            at_stake = _AT_STAKE * clusters.between(self.ledger.space)
            gain *= max(clusters.about_means.sum() / at_stake, 1) if at_stake else 1
        return super().update(state, clusters, gain, rows)

    def proposal(self, state: State, clusters: Clusters, gain: float, rows: RowBlocks) -> Floats:
        moved = super().proposal(state, clusters, gain, rows)
        if moved is clusters.means and self.rules.tol <= gain < _SLOW_GAIN:
            return self.ledger.space.allowed(state.centers + _STRIDE * (moved - state.centers))
        return moved


@dataclass(frozen=True)
class Problem:
    """Rows to cluster: the input, or a sample that stands for it."""

    rows: RowBlocks
    ledger: Ledger
    hold: Callable[[Array, Floats], RowBlocks]  # Makes row blocks of arrays.
    is_sparse: bool = False

    def of(self, rows: Array, weights: Floats) -> Problem:
        """The problem on some of these rows, with other weights."""
        found = range_of(weights[:, None]) if len(weights) else None
        return replace(
            self, rows=self.hold(rows, weights), ledger=replace(self.ledger, weights=found)
        )

    def of_points(self, points: Array, weights: Floats) -> Problem:
        """The problem on points that need not be rows, such as means."""
        values = range_of(points)
        assert values is not None
        return replace(self, ledger=replace(self.ledger, values=values)).of(points, weights)

    def lloyd(self, centers: Floats, max_iter: int, tol: float, empty: str = "relocate") -> State:
        pruning = choose_pruning(
            "lloyd" if self.is_sparse else "auto",
            self.rows.n_rows,
            self.rows.n_columns,
            len(centers),
            np.inf,
        )
        centers = self.ledger.space.allowed(centers)
        return _Hasty(self.ledger, pruning, Rules(max_iter, tol, empty)).run(self.rows, centers)

    def labels(self, centers: Floats, rows: Array) -> Ints:
        out = np.empty(len(rows), np.int32)
        fill_labels(Nearest(centers, self.ledger.space), Block(0, rows, NO_WEIGHTS), out)
        return out

    def draw(self, nearest: Nearest, count: int, seed: int) -> Drawn:
        stage = WorstServed(count, seed)
        return stage.finalise(self.rows.fold(Assigning(nearest, stage)))

    def uniform(self, size: int, seed: int) -> tuple[Array, Floats]:
        """`size` rows, or all if there are no more, and their weights."""
        n_rows = self.rows.n_rows
        return self.rows.take(
            sample_numbers(n_rows, size, seed) if size < n_rows else np.arange(n_rows)
        )

    def coreset(self, centers: Floats, size: int, seed: int) -> tuple[Array, Floats]:
        """Weighted rows that stand for all: half drawn evenly, half by their cost at `centers`."""
        nearest = Nearest(centers, self.ledger.space)
        stage = WorstNumbered(size // 2 + 1, derive_seed(seed, "costly"))
        drawn = stage.finalise(self.rows.fold(Assigning(nearest, stage)))
        rows, weights = self.uniform(size // 2, derive_seed(seed, "even"))
        weights = weights_beside(rows, weights, drawn, nearest, self.rows.n_rows)
        if len(costly := drawn.numbers[:-1]):
            in_order = np.sort(costly)
            taken = self.rows.take(in_order)[0][np.searchsorted(in_order, costly)]
            rows = np.concatenate([rows, taken])
        return rows, weights


def squares_to(nearest: Nearest, rows: Array) -> Floats:
    parts = nearest.assign(Block(0, rows, NO_WEIGHTS), None)
    return np.concatenate([part.squared_distances() for part in parts])


def weights_beside(
    even: Array, weights: Floats, drawn: Drawn, nearest: Nearest, n_rows: int
) -> Floats:
    """Weights by which evenly drawn rows, then all but the last of `drawn`, stand for `n_rows`."""
    weights = np.concatenate([weights if len(weights) else np.ones(len(even)), drawn.weights[:-1]])
    costs = weights * np.concatenate([squares_to(nearest, even), drawn.squared_distances[:-1]])
    # A row's weight is shared among the draws that might have found it.
    return shortened(weights / (len(even) / n_rows + chance_of_draw(drawn, costs)))


def chance_of_draw(drawn: Drawn, costs: Floats) -> Floats:
    """How likely rows of these costs were to be among all but the last of the drawn rows."""
    return (
        np.minimum(costs / drawn.priorities[-1], 1)
        if len(drawn.priorities)
        else np.zeros(len(costs))
    )


def shortened(weights: Floats) -> Floats:
    """Rounded to 8 bits, since the digits of exact sums grow with those of the weights."""
    mantissas, exponents = np.frexp(weights)
    rounded: Floats = np.ldexp(np.rint(mantissas * 256), exponents - 8)
    return rounded
