"""Mini-batch k-means (Sculley 2010).

Steps are too small for a task each, so they run in one place, on pools of rows that are drawn
evenly from the whole input. A last pass over every row gives the labels and the inertia.
"""

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from dkmeans.algorithms.draws import generator
from dkmeans.algorithms.lloyd import Iteration, Lloyd, State
from dkmeans.algorithms.nearest import BatchAssigner
from dkmeans.algorithms.tally import Clusters
from dkmeans.blocks import Block, RowBlocks
from dkmeans.kernels.arrays import Array, Floats
from dkmeans.kernels.batches import batch_step
from dkmeans.kernels.rows import as_rows

_ROUND_VALUES = 2**19  # Taken from a pool at once.
_ROWS_TO_JUDGE = 16  # For each centre, between looks for dead ones.
_ROWS_TO_SETTLE = 96  # For each centre, in the smoothed inertia's window.
_LEAST_GAIN = 1e-3
_REASONS = (None, "no_improvement", "max_iter")


class Schedule(NamedTuple):
    batch_size: int
    max_no_improvement: int | None
    reassignment_ratio: float
    seed: int
    prior_rows: float  # The rows that each starting centre already stands for.


@dataclass
class _Tracker:
    """Counts steps, and watches the smoothed inertia of a unit of weight."""

    steps: float = 0
    smoothed: float = 0
    lowest: float = np.finfo(float).max
    since_lowest: float = 0
    reason: float = 0  # A place in _REASONS.

    def note(self, cost: float, window: float, tol: float) -> None:
        self.steps += 1
        self.smoothed += (cost - self.smoothed) / min(self.steps, window)
        self.since_lowest += 1
        if self.steps <= window or self.smoothed < self.lowest * (1 - tol):
            self.lowest, self.since_lowest = self.smoothed, 0


class _Steps:
    """The steps on one pool. Weights are scaled as the ledger's are."""

    def __init__(self, method: MiniBatch, state: State, pool: RowBlocks) -> None:
        self.ledger, self.rules, self.schedule = method.ledger, method.rules, method.schedule
        self.pool, self.size = pool, min(self.schedule.batch_size, pool.n_rows)
        self.rng = generator(self.schedule.seed, "batches", len(state.history))
        self.centers, n_clusters = state.centers.copy(), len(state.centers)
        self.counts = state.extra.get("counts", np.zeros(n_clusters)) * self.ledger.weight_scale
        self.tracker = _Tracker(*state.extra.get("tracker", ()))
        self.figures = np.zeros((2, n_clusters))  # The weight and the cost of the rows so far.
        self.n_rows = 0
        # A batch of every row has no noise, so its cost would creep down to the last step.
        self.tol = max(self.rules.tol, _LEAST_GAIN * (self.size == self.ledger.n_rows))
        # A pool costs a read, so each serves twice as long as the last, up to an epoch.
        self.n_uses = min(2 ** min(len(state.history), 62), -(-self.ledger.n_rows // pool.n_rows))
        self.assigner = BatchAssigner(self.ledger.space, self.centers, self.size)
        self.window = max(min(_ROWS_TO_SETTLE * n_clusters, 2 * self.ledger.n_rows) / self.size, 8)

    def batches(self) -> Iterator[Block]:
        """The pool's rows in random order, taken a few batches at a time."""
        pool, size, rng = self.pool, self.size, self.rng
        at_once = size * max(min(_ROUND_VALUES // pool.n_columns // size, 16), 1)
        n_rounds = -(-pool.n_rows // at_once)
        # A round has one row from each run of n_rounds. Turning each run hides any period.
        turns = rng.integers(n_rounds, size=at_once)
        for first in range(n_rounds):
            numbers = np.arange(at_once) * n_rounds + (turns + first) % n_rounds
            rows, weights = pool.take(numbers[numbers < pool.n_rows])
            order = rng.permutation(len(rows))
            weights = weights[order] * self.ledger.weight_scale if len(weights) else weights
            block = Block(0, rows.take(order, axis=0), weights)
            yield from (
                block.cut(at, at + size) for at in range(0, max(len(rows) - size, 0) + 1, size)
            )

    def run(self) -> None:
        for batch in chain.from_iterable(self.batches() for _ in range(self.n_uses)):
            if not self.tracker.steps:
                self.counts += self.schedule.prior_rows * (
                    batch.weights.mean() if len(batch.weights) else 1
                )
            self._step(batch)
            if self.tracker.reason:
                return

    def _step(self, batch: Block) -> None:
        tracker, patience = self.tracker, self.schedule.max_no_improvement
        costs, labels = np.empty(len(batch.rows)), self.assigner.labels(self.centers, batch)
        cost = batch_step(
            as_rows(batch.rows), batch.weights, labels, self.ledger.space.factors, self.centers,
            self.assigner.nearest.panel.centers, self.counts, self.figures, costs,
        )  # fmt: skip
        self.centers = self.ledger.space.allowed(self.centers)
        self.n_rows += len(costs)
        tracker.note(cost if cost >= 0 else tracker.smoothed, self.window, self.tol)
        if tracker.steps * self.size >= self.rules.max_iter * self.ledger.n_rows:
            tracker.reason = _REASONS.index("max_iter")
        elif patience and tracker.since_lowest >= patience:
            tracker.reason = _REASONS.index("no_improvement")
        elif tracker.steps % -(-_ROWS_TO_JUDGE * len(self.centers) // self.size) == 0:
            self._revive(batch.rows, costs)

    def _revive(self, rows: Array, costs: Floats) -> None:
        """Move dead centres to rows drawn by cost. A small cluster from the search is meant."""
        ratio = 0 if self.schedule.prior_rows else self.schedule.reassignment_ratio
        dead = np.flatnonzero(self.counts <= ratio * self.counts.mean())
        if len(dead) and self.rules.empty == "relocate":
            chosen = np.argsort(-costs / self.rng.exponential(size=len(costs)), kind="stable")
            dead = dead[: min(np.count_nonzero(costs), len(rows) // 2)]
            self.centers[dead, : rows.shape[1]] = rows[chosen[: len(dead)]]
            self.counts[dead] = 2 * ratio * self.counts.mean()  # Time to prove themselves.


@dataclass(frozen=True)
class MiniBatch(Lloyd):
    schedule: Schedule
    pool: Callable[[int], RowBlocks]  # By number.

    def needs_no_pass(self, state: State) -> bool:
        return not _Tracker(*state.extra.get("tracker", ())).reason

    def advance(self, state: State) -> State:
        """Run the steps of one pool."""
        steps = _Steps(self, state, self.pool(len(state.history)))
        steps.run()
        extra = {
            "counts": steps.counts / self.ledger.weight_scale,
            "tracker": np.array(astuple(steps.tracker), float),
            "n_steps": np.array(int(steps.tracker.steps)),
        }
        weights, costs = steps.figures * (self.ledger.n_rows / steps.n_rows)
        history = (*state.history, self.record(costs, weights))
        return self.start(steps.centers)._replace(extra=extra, history=history)

    def may_stop(self, state: State) -> bool:
        return True

    def update(
        self, state: State, clusters: Clusters, gain: float, rows: RowBlocks
    ) -> tuple[Floats, tuple[Iteration, ...], str | None]:
        """The pass over all rows only measures, unless it finds a cluster empty."""
        moved = self.relocated(state.centers, clusters, state.grouping, rows)
        is_done = np.array_equal(moved, state.centers)
        return moved, state.history, _REASONS[int(state.extra["tracker"][-1])] if is_done else None


@dataclass(frozen=True)
class OneStep(Lloyd):
    """One mini-batch step, with the whole input as its batch."""

    counts: Floats  # The weight that each centre has had so far.

    def finalise(self, state: State, result: list[Any], rows: RowBlocks) -> State:
        after = super().finalise(state, result, rows)
        if len(after.history) > len(state.history):
            return after._replace(
                extra={"counts": self.counts + after.final.weights / self.ledger.weight_scale}
            )
        return after

    def update(
        self, state: State, clusters: Clusters, gain: float, rows: RowBlocks
    ) -> tuple[Floats, tuple[Iteration, ...], str | None]:
        if state.history:
            return state.centers, state.history, "partial_fit"
        weights = clusters.weights / self.ledger.weight_scale
        counts = self.counts + weights
        moved = (
            state.centers
            + (clusters.means - state.centers)
            * (weights / np.where(counts > 0, counts, 1))[:, None]
        )
        # Dead, here, is never to have had a row.
        lifetime = clusters._replace(figures=counts[None])
        return (
            self.relocated(self.ledger.space.allowed(moved), lifetime, state.grouping, rows),
            (self.record(clusters.about_means, clusters.weights),),
            None,
        )
