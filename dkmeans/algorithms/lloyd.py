"""Lloyd's algorithm: assign every row, then move each centre to its rows' mean."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dkmeans.algorithms.distinct import first_distinct
from dkmeans.algorithms.draws import WorstServed
from dkmeans.algorithms.grouping import Grouping, Pruning, group_centers
from dkmeans.algorithms.nearest import Assigned, Assigning, Nearest
from dkmeans.algorithms.tally import Clusters, Ledger, Tally, Totals
from dkmeans.blocks import Block, RowBlocks, Stage, Together
from dkmeans.errors import EmptyClusterError
from dkmeans.kernels.arrays import Floats

# Sums of squares are taken about anchors, and lose a bit for each doubling of their size.
_CANCELLATION_LIMIT = 2.0**12


class Iteration(NamedTuple):
    """The figures after one mean update. Scatter weights each cluster's inertia by its size."""

    inertia: float
    scatter: float


class Rules(NamedTuple):
    max_iter: int
    tol: float
    empty: str


@dataclass(frozen=True)
class State:
    """A fit between passes. Once it has stopped, `clusters` describes the rows of `centers`."""

    centers: Floats
    tally: Tally
    grouping: Grouping
    history: tuple[Iteration, ...] = ()
    gain: float = 0.0  # The share of the inertia that the last update removed.
    stop_reason: str | None = None
    clusters: Clusters | None = None
    n_scored: int = 0  # Distances computed by this process, in `n_passes` passes.
    n_passes: int = 0

    @cached_property
    def nearest(self) -> Nearest:
        return Nearest(self.centers, self.tally.ledger.space, self.grouping)

    @property
    def cost(self) -> float:
        """The inertia of a stopped fit, in the space's units."""
        assert self.clusters is not None
        return float(self.clusters.about_centers.sum())


@dataclass(frozen=True)
class Lloyd:
    ledger: Ledger
    pruning: Pruning
    rules: Rules

    def start(self, centers: Floats, anchors: Floats | None = None) -> State:
        tally = Tally(self.ledger, centers if anchors is None else anchors)
        return State(centers, tally, group_centers(centers, self.ledger.space, self.pruning))

    def may_stop(self, state: State) -> bool:
        """Whether the coming pass is likely enough to be the last to write labels in it."""
        return len(state.history) >= self.rules.max_iter or state.gain < 30 * self.rules.tol

    def stage(self, state: State, *riders: Stage[Assigned, Any]) -> Stage[Block, list[Any]]:
        """The pass. Its result has the totals, then those of the `riders`, which see its labels."""
        return Assigning(state.nearest, Together((state.tally, *riders)))

    def finalise(self, state: State, partials: list[Any], rows: RowBlocks) -> State:
        totals: Totals = partials[0]
        clusters = state.tally.finalise(totals, state.centers)
        _, about_anchors, within, before = clusters.figures.sum(axis=1).tolist()
        tally, history, centers, gain, reason = (
            state.tally,
            state.history,
            state.centers,
            state.gain,
            None,
        )
        occupied = clusters.weights > 0
        is_full = occupied.all()
        if not is_full and self.rules.empty == "error":
            raise EmptyClusterError(
                f"Cluster {occupied.argmin()} has no rows at iteration {len(history) + 1}, and"
                " empty='error'."
            )
        if (
            about_anchors > _CANCELLATION_LIMIT * within
            and (clusters.means != tally.anchors)[occupied].any()
        ):
            tally = Tally(self.ledger, clusters.means)  # And make the same pass again.
        elif len(history) >= self.rules.max_iter:
            reason = "max_iter"
        else:
            moved = clusters.means
            if not is_full and self.rules.empty == "relocate":
                moved = self._relocate(moved, np.flatnonzero(~occupied), state.grouping, rows)
            gain = 1 - within / before if before else 0.0
            squares = clusters.about_means
            if np.array_equal(moved, centers):
                reason = "converged"
            elif gain < self.rules.tol and moved is clusters.means:
                reason, squares = (
                    "tol",
                    clusters.about_centers,
                )  # Stay put, so these labels are final.
            else:
                centers = moved
            history = (*history, self._record(squares, clusters))
        n_scored = state.n_scored + totals.n_scored
        return State(
            centers,
            tally,
            state.grouping,
            history,
            gain,
            reason,
            clusters,
            n_scored,
            state.n_passes + 1,
        )

    def _record(self, squares: Floats, clusters: Clusters) -> Iteration:
        ledger = self.ledger
        scatter = ledger.unscaled(float((squares * clusters.weights).sum())) / ledger.weight_scale
        return Iteration(ledger.unscaled(float(squares.sum())), scatter)

    def _relocate(self, means: Floats, empty: Any, grouping: Grouping, rows: RowBlocks) -> Floats:
        space = self.ledger.space
        # More than are needed, since the worst rows may be copies of one another.
        worst = rows.fold(
            Assigning(Nearest(means, space, grouping), WorstServed(2 * len(empty) + 64))
        )
        places = first_distinct(worst.rows, worst.weights, space.factors, len(empty))
        moved = means.copy()
        moved[empty[: len(places)], : space.n_columns] = worst.rows[places]
        return moved

    def run(self, rows: RowBlocks, centers: Floats) -> State:
        """Iterate to the end, with no checkpoints: for fits on a sample."""
        state = self.start(centers)
        while state.stop_reason is None:
            state = self.finalise(state, rows.fold(self.stage(state)), rows)
        return state
