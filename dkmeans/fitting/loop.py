"""The one loop: begin starts, run passes, store checkpoints, and write the labels."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dkmeans.algorithms.draws import derive_seed
from dkmeans.algorithms.lloyd import Lloyd, Rules, State
from dkmeans.algorithms.measure import Labelling, LabellingInto
from dkmeans.algorithms.nearest import Assigned, Assigning, Nearest
from dkmeans.algorithms.second_look import SecondLook
from dkmeans.blocks import Stage, Together
from dkmeans.errors import EmptyClusterError
from dkmeans.fitting.events import Began, Event, Iterated, Listener
from dkmeans.fitting.model import Model
from dkmeans.fitting.prepare import Prepared
from dkmeans.fitting.progress import Progress
from dkmeans.fitting.settings import Settings
from dkmeans.kernels.arrays import Ints, padded

if TYPE_CHECKING:
    from dkmeans.fitting.resume import Run
    from dkmeans.store.arrays import LabelWriter


class Loop:
    def __init__(
        self, prepared: Prepared, settings: Settings, run: "Run | None", listener: Listener | None
    ) -> None:
        self.prepared, self.settings, self.run, self.listener = prepared, settings, run, listener
        self.engine = prepared.engine
        self.is_short = len(prepared.distinct) < settings.n_clusters  # Of distinct rows.
        if self.is_short and settings.empty == "error":
            raise EmptyClusterError(
                f"There are only {len(prepared.distinct)} distinct rows for {settings.n_clusters}"
                " clusters, and empty='error'."
            )
        tol = settings.tol if prepared.is_sampled else 0
        rules = Rules(settings.max_iter, tol, "keep" if self.is_short else settings.empty)
        self.lloyd = Lloyd(prepared.ledger, prepared.shares.pruning, rules)
        self.n_starts = 1 if self.is_short or prepared.starts is None else settings.n_init
        self.progress = Progress()
        self.label_array: Ints | None = None
        self.label_writer: LabelWriter | None = None
        self._last: State | None = None
        self._has_labels = False
        self._n_scored = self._n_assignments = 0

    def _tell(self, event: Event) -> None:
        if self.listener is not None:
            self.listener(event)

    def _begin(self, start: int) -> State:
        starts, settings = self.prepared.starts, self.settings
        if self.is_short:
            distinct = self.prepared.distinct
            centers = padded(distinct[np.arange(settings.n_clusters) % len(distinct)])
        elif starts is None:
            centers = padded(settings.init)
        else:
            self._tell(
                Began("Finding a start" if self.n_starts == 1 else f"Finding start {start + 1}")
            )
            centers = starts.make(settings.init, derive_seed(settings.random_state, start))
            self._free_the_search()
        return self.lloyd.start(centers)

    def _free_the_search(self) -> None:
        """The search borrows the memory that passes read into."""
        if self.prepared.sample_engine is not None:
            self.prepared.sample_engine.forget()

    def iterate(self) -> None:
        progress = self.progress
        # Starts share a read. Where none is needed, one at a time keeps its bounds.
        at_once = 1 if self.engine.plan.is_resident else self.prepared.shares.starts_at_once
        while len(progress.inertias) < self.n_starts:
            while len(progress.running) < at_once and progress.n_begun < self.n_starts:
                start = progress.n_begun
                progress.running[start] = self._begin(start)
            states = self._pass(sorted(progress.running)[:at_once])
            for start, state in states.items():
                progress.update(start, state)
            if self.run is not None:
                self.run.store.save_checkpoint(progress.entry(**self.run.identity))
            for start, state in states.items():
                if self.listener is not None and state.history:
                    self.listener(Iterated(start, len(state.history), state.history[-1].inertia))

    def _second_look(self, start: int, state: State) -> SecondLook | None:
        starts = self.prepared.starts
        if (
            state.history
            or starts is None
            or self.is_short
            or self.settings.init != "auto"
            or not self.prepared.is_sampled
        ):
            return None
        return SecondLook(
            starts.sample, starts.whole, derive_seed(self.settings.random_state, start)
        )

    def _pass(self, starts: list[int]) -> dict[int, State]:
        lloyd, engine = self.lloyd, self.engine
        states = [self.progress.running[start] for start in starts]
        looks = [
            self._second_look(start, state) for start, state in zip(starts, states, strict=True)
        ]
        # Provisional labels save a read, if this pass turns out to be the last.
        labels = self.n_starts == 1 and not engine.plan.is_resident and lloyd.may_stop(states[0])
        stages = [
            lloyd.stage(
                state,
                *([look.stage(len(state.centers))] if look else []),
                *(self._sinks() if labels else []),
            )
            for state, look in zip(states, looks, strict=True)
        ]
        self._n_assignments += len(states)
        self._tell(Began(f"Pass {self._n_assignments}", engine.n_rows))
        results = (
            engine.fold(Together(tuple(stages))) if len(stages) > 1 else [engine.fold(stages[0])]
        )
        after = {}
        for start, state, look, partials in zip(starts, states, looks, results, strict=True):
            self._last = new = lloyd.finalise(state, partials, engine)
            self._n_scored += new.n_scored - state.n_scored
            if look and new.history and new.clusters:
                better = look.better_centers(new.clusters, partials[1])
                self._free_the_search()
                new = (
                    new
                    if better is None
                    else replace(lloyd.start(better), history=new.history, gain=1.0)
                )
            if self.is_short and new.stop_reason:
                new = replace(new, stop_reason="few_distinct_rows")
            after[start] = new
            self._has_labels = labels and new.stop_reason is not None
        return after

    def _sinks(self) -> list[Stage[Assigned, Any]]:
        sinks: list[Stage[Assigned, Any]] = []
        if self.engine.source.in_memory:
            if self.label_array is None:
                self.label_array = np.empty(self.engine.n_rows, np.int32)
            sinks.append(LabellingInto(self.label_array))
        if self.run is not None:
            self.label_writer = self.run.store.label_writer(self.engine.n_rows)
            sinks.append(Labelling(self.label_writer))
        return sinks

    def write_labels(self) -> None:
        """Write the best start's labels, unless its last pass did."""
        best = self.progress.best
        assert best is not None
        if self._has_labels or not (sinks := self._sinks()):
            return
        self._tell(Began("Writing labels", self.engine.n_rows))
        nearest = Nearest(
            padded(best.centers),
            self.prepared.ledger.space,
            self._last.grouping if self._last else None,
        )
        self.engine.fold(Assigning(nearest, Together(tuple(sinks))))

    def model(self) -> Model:
        settings, engine, starts, best = (
            self.settings,
            self.engine,
            self.prepared.starts,
            self.progress.best,
        )
        assert best is not None
        possible = self._n_assignments * engine.n_rows * settings.n_clusters
        return Model(
            solution=best,
            space=self.prepared.ledger.space,
            settings=settings.identity(),
            given_centers=None if isinstance(settings.init, str) else settings.init,
            feature_names=engine.source.feature_names,
            start_inertias=tuple(inertia for _, inertia in sorted(self.progress.inertias.items())),
            n_rows=engine.n_rows,
            n_passes=engine.n_reads,
            sample_size=starts.sample.rows.n_rows if starts else None,
            skipped_share=max(1 - self._n_scored / possible, 0) if possible else 0.0,
            n_distinct=len(self.prepared.distinct) if self.is_short else None,
        )
