"""Lloyd's algorithm: assign every row, then move each centre to its rows' mean."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dkmeans.algorithms.distinct import first_distinct
from dkmeans.algorithms.draws import WorstDistinct
from dkmeans.algorithms.grouping import Grouping, Pruning, group_centers
from dkmeans.algorithms.nearest import Assigned, Assigning, Nearest
from dkmeans.algorithms.tally import Clusters, Ledger, Tally, Totals
from dkmeans.algorithms.ties import Keeping, labeller_of, remembered
from dkmeans.blocks import Block, RowBlocks, Stage, Together
from dkmeans.errors import EmptyClusterError
from dkmeans.kernels.arrays import Array, Floats

_LAST_GAIN = 30  # A pass seldom gains less than 1/30 of what the one before did.


class Iteration(NamedTuple):
    """The figures after one mean update. Scatter weights each cluster's inertia by its size."""

    inertia: float
    scatter: float


class Rules(NamedTuple):
    max_iter: int
    tol: float
    empty: str
    ties: str = "lowest"
    renumbers: bool = False  # Whether clusters end up numbered in the order of their centres.


class State(NamedTuple):
    """A fit between passes. Once it has stopped, `clusters` describes the rows of `centers`."""

    centers: Floats
    tally: Tally
    grouping: Grouping
    extra: dict[str, Array]  # Whatever else the algorithm needs after a resume.
    history: tuple[Iteration, ...] = ()
    gain: float = 0.0  # The share of the inertia that the last update removed.
    stop_reason: str | None = None
    clusters: Clusters | None = None
    n_scored: int = 0  # Distances computed since the start or resume, in `n_passes` passes.
    n_passes: int = 0

    @property
    def final(self) -> Clusters:
        assert self.clusters is not None
        return self.clusters

    @property
    def cost(self) -> float:
        """The inertia of a stopped fit, in the space's units."""
        return float(self.final.about_centers.sum())


@dataclass(frozen=True)
class Lloyd:
    """Its public methods are all that the fit loop asks of an algorithm."""

    ledger: Ledger
    pruning: Pruning
    rules: Rules

    def start(self, centers: Floats, anchors: Floats | None = None) -> State:
        tally = Tally(self.ledger, centers if anchors is None else anchors)
        return State(centers, tally, group_centers(centers, self.ledger.space, self.pruning), {})

    def needs_no_pass(self, state: State) -> bool:
        """Whether the next step is `advance`, and not `stage` and `finalise`."""
        return False

    def advance(self, state: State) -> State:
        return state

    def may_stop(self, state: State) -> bool:
        """Whether the coming pass is likely enough to be the last to write labels in it."""
        return (
            len(state.history) >= self.rules.max_iter or state.gain <= _LAST_GAIN * self.rules.tol
        )

    def assigning(self, state: State, *stages: Stage[Assigned, Any]) -> Stage[Block, list[Any]]:
        """A pass in which stages see the labels of the state's next iteration."""
        space, renumbers = self.ledger.space, self.rules.renumbers
        before, then = labeller_of(state.extra, space, renumbers), Together(stages)
        nearest = Nearest(state.centers, space, state.grouping, renumbers)
        return Assigning(nearest, then if before is None else Keeping(before, then))

    def stage(self, state: State, *riders: Stage[Assigned, Any]) -> Stage[Block, list[Any]]:
        """The pass. Its result has the totals, then those of the `riders`."""
        return self.assigning(state, state.tally, *riders)

    def finalise(self, state: State, result: list[Any], rows: RowBlocks) -> State:
        totals: Totals = result[0]
        clusters = state.tally.finalise(totals, state.centers)
        _, _, within, before = clusters.figures.sum(axis=1).tolist()
        centers, tally, _, extra, history, gain, reason, *_ = state
        if self.rules.empty == "error" and not clusters.weights.all():
            raise EmptyClusterError(
                f"Cluster {clusters.weights.argmin()} has no rows at iteration {len(history) + 1}, "
                "and empty='error'."
            )
        if tally.is_too_far(clusters):
            tally = Tally(self.ledger, clusters.means)  # And make the same pass again.
        else:
            gain = 1 - within / before if before else 0.0
            centers, history, reason = self.update(state, clusters, gain, rows)
        if self.rules.ties == "keep":
            extra = extra | remembered(state.centers, result, self.ledger.space)
        n_scored, n_passes = state.n_scored + totals.n_scored, state.n_passes + 1
        return State(
            centers,
            tally,
            state.grouping,
            extra,
            history,
            gain,
            reason,
            clusters,
            n_scored,
            n_passes,
        )

    def update(
        self, state: State, clusters: Clusters, gain: float, rows: RowBlocks
    ) -> tuple[Floats, tuple[Iteration, ...], str | None]:
        """The next centres, the history, and the reason to stop if there is one."""
        if len(state.history) >= self.rules.max_iter:
            return state.centers, state.history, "max_iter"
        moved = self.proposal(state, clusters, gain, rows)
        squares = clusters.about_means
        reason = None
        if not np.count_nonzero(moved != state.centers):
            reason = "converged"
        elif gain < self.rules.tol and moved is clusters.means and self.rules.tol > 0:
            # Stay put, so that this pass's labels are final.
            moved, squares, reason = state.centers, clusters.about_centers, "tol"
        return moved, (*state.history, self.record(squares, clusters.weights)), reason

    def record(self, squares: Floats, weights: Floats) -> Iteration:
        ledger = self.ledger
        scatter = ledger.unscaled(math.fsum((squares * weights).tolist())) / ledger.weight_scale
        return Iteration(ledger.unscaled(math.fsum(squares.tolist())), scatter)

    def proposal(self, state: State, clusters: Clusters, gain: float, rows: RowBlocks) -> Floats:
        """Where the centres should go: the very array of means, if they go there."""
        return self.relocated(clusters.means, clusters, state.grouping, rows)

    def relocated(
        self, centers: Floats, clusters: Clusters, grouping: Grouping, rows: RowBlocks
    ) -> Floats:
        """The centres, with those of empty clusters moved to the worst-served rows."""
        if self.rules.empty != "relocate" or np.count_nonzero(clusters.weights) == len(centers):
            return centers
        space, empty = self.ledger.space, np.flatnonzero(clusters.weights == 0)
        stage = WorstDistinct(len(empty))
        worst = stage.finalise(rows.fold(Assigning(Nearest(centers, space, grouping), stage)))
        places = first_distinct(worst.rows, worst.weights, space.factors, len(empty))
        moved = centers.copy()
        moved[empty[: len(places)], : space.n_columns] = worst.rows[places]
        return moved

    def run(self, rows: RowBlocks, centers: Floats) -> State:
        """Iterate to the end, with no checkpoints: for fits on a sample."""
        state = self.start(centers)
        while state.stop_reason is None:
            state = self.finalise(state, rows.fold(self.stage(state)), rows)
        return state
