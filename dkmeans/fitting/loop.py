"""The one loop: begin starts, run passes, store checkpoints, and write the labels."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dkmeans.algorithms.lloyd import State
from dkmeans.algorithms.measure import Labelling, LabellingInto
from dkmeans.algorithms.nearest import Assigned
from dkmeans.blocks import Stage, Together
from dkmeans.fitting.events import Began, Iterated, Listener
from dkmeans.fitting.methods import Method
from dkmeans.fitting.model import Model
from dkmeans.fitting.opening import Screened
from dkmeans.fitting.prepare import Prepared
from dkmeans.fitting.preview import preview_with
from dkmeans.fitting.progress import Progress
from dkmeans.fitting.settings import Settings
from dkmeans.fitting.sinks import grid_of
from dkmeans.kernels.arrays import padded

if TYPE_CHECKING:
    from dkmeans.fitting.resume import Run
    from dkmeans.store.arrays import RowWriter
    from dkmeans.store.records import Entry


class Loop:
    def __init__(
        self,
        prepared: Prepared,
        method: Method,
        settings: Settings,
        run: Run | None,
        listener: Listener | None,
        screened: Screened,
    ) -> None:
        self.screened = screened
        self.prepared, self.method, self.settings = prepared, method, settings
        self.engine, self.run, self.listener = prepared.engine, run, listener
        self.progress = Progress()
        self.held: dict[str, Any] = {}  # Labels that are not in a run store.
        self.label_writer: RowWriter | None = None
        self._last: State | None = None
        self._has_labels = False
        self._n_scored = self._n_assignments = self._n_earlier = 0

    def _tell(self, name: str, n_rows: int | None = None) -> None:
        if self.listener is not None:
            self.listener(Began(name, n_rows))

    def resume(self, checkpoint: Entry) -> int:
        """Returns the iteration that it had reached."""
        self.progress = Progress.from_entry(checkpoint, self.method.algorithm)
        self._n_earlier = self.progress.iteration
        return self.progress.iteration

    def iterate(self) -> None:
        progress, method = self.progress, self.method
        # Starts share a read. Where none is needed, one at a time keeps its bounds.
        at_once = 1 if self.engine.plan.is_resident else self.prepared.shares.starts_at_once
        while len(progress.inertias) < method.n_starts:
            while len(progress.running) < at_once and progress.n_begun < method.n_starts:
                start = progress.n_begun
                self._tell(
                    "Finding a start" if method.n_starts == 1 else f"Finding start {start + 1}"
                )
                progress.running[start] = method.algorithm.start(
                    self.prepared.ledger.space.allowed(method.centers(start))
                )
            states = self._advance(sorted(progress.running)[:at_once])
            for start, state in states.items():
                progress.update(start, state, method.algorithm.rules.renumbers)
            if self.run is not None:
                self.run.store.save("checkpoint", progress.entry(**self.run.facts))
            for start, state in states.items():
                if self.listener is not None and state.history:
                    self.listener(Iterated(start, len(state.history), state.history[-1].inertia))

    def _advance(self, starts: list[int]) -> dict[int, State]:
        algorithm, engine = self.method.algorithm, self.engine
        states = [self.progress.running[start] for start in starts]
        if algorithm.needs_no_pass(states[0]):
            self._tell(f"Pool {len(states[0].history) + 1}")
            return {starts[0]: algorithm.advance(states[0])}
        # Provisional labels save a read, if this pass turns out to be the last.
        is_worth_it = not (engine.plan.is_resident and engine.plan.has_memos)
        labels = self.method.n_starts == 1 and is_worth_it and algorithm.may_stop(states[0])
        stages = [algorithm.stage(state, *(self._sinks() if labels else ())) for state in states]
        self._n_assignments += len(states)
        self._tell(f"Pass {self._n_earlier + self._n_assignments}", engine.n_rows)
        results = (
            engine.fold(Together(tuple(stages))) if len(stages) > 1 else [engine.fold(stages[0])]
        )
        after = {}
        for start, state, result in zip(starts, states, results, strict=True):
            self._last = after[start] = new = algorithm.finalise(state, result, engine)
            self._n_scored += new.n_scored - state.n_scored
            self._has_labels = labels and new.stop_reason is not None
        return after

    def _sinks(self) -> list[Stage[Assigned, Any]]:
        sinks: list[Stage[Assigned, Any]] = []
        if self.engine.source.left_out:  # Labels then have a pass of their own.
            return sinks
        if self.engine.source.in_memory:
            self.held = self.held or {"labels": np.empty(self.engine.n_rows, np.int32)}
            sinks.append(LabellingInto(self.held["labels"]))
        if self.run is not None:
            self.label_writer = self.run.store.row_writer(grid_of(self.engine.source))
            sinks.append(Labelling(self.label_writer))
        return sinks

    def write_labels(self) -> None:
        """Write the best start's labels, unless its last pass did."""
        best = self.progress.best
        assert best is not None
        if self._has_labels or not (sinks := self._sinks()):
            return
        self._tell("Labelling", self.engine.n_rows)
        state = self._last  # Its grouping is the one that the memos hold.
        if state is None:
            state = self.method.algorithm.start(padded(best.centers))
        state = state._replace(centers=padded(best.centers), extra=best.extra)
        self.engine.fold(self.method.algorithm.assigning(state, *sinks))

    def model(self) -> Model:
        settings, engine, best = self.settings, self.engine, self.progress.best
        assert best is not None
        possible = self._n_assignments * engine.n_rows * settings.n_clusters
        model = Model.of_fit(
            replace(best, stop_reason="few_distinct_rows") if self.method.n_distinct else best,
            self.prepared,
            self.screened,
            settings,
            engine.n_reads,
            start_inertias=tuple(inertia for _, inertia in sorted(self.progress.inertias.items())),
            sample_size=self.prepared.starts.sample.rows.n_rows if settings.needs_sample else None,
            skipped_share=max(1 - self._n_scored / possible, 0) if possible else 0.0,
            n_distinct=self.method.n_distinct,
        )
        if self.run is None:
            return model
        return replace(model, preview=preview_with(self.prepared.glimpse(), model.labeller))
