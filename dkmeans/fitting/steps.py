"""Run a method other than k-means: its starts, their checkpoints, and its last pass."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dkmeans.algorithms.draws import derive_seed
from dkmeans.algorithms.lloyd import Iteration
from dkmeans.algorithms.method import Method, Scene, State
from dkmeans.fitting.events import Iterated
from dkmeans.fitting.host import JobHost
from dkmeans.fitting.job import Job
from dkmeans.fitting.last_pass import LastPass
from dkmeans.fitting.model import Model, prefixed, under
from dkmeans.fitting.needs import either, pass_needs
from dkmeans.fitting.settings import Settings

if TYPE_CHECKING:
    from dkmeans.store.arrays import RowWriter
    from dkmeans.store.records import Entry

_NOT_EXTRA = ("centers", "history", "stop_reason", "cost")
_NONE = np.zeros(0)


class Steps:
    """It has the public methods of `Loop`."""

    def __init__(self, job: Job, settings: Settings, method: Method) -> None:
        self.job, self.settings, self.method = job, settings, method
        shape = job.settled.rows.n_rows, job.known.n_columns
        job.site.expect_kernels(method.kernels)
        n_seeds = min(method.n_seeds(shape[0]), shape[0])
        needs = either(method.needs(*shape), pass_needs(shape[1], n_seeds, None))
        seeding = settings.model_copy(update={"n_clusters": n_seeds, "n_init": 1})
        self.prepared = job.prepare(seeding, method.sample_size(*shape), needs)
        self.host = JobHost(job, self.prepared.engine)
        self.scene = Scene(self.host, self.prepared.starts, settings.init)
        self.costs: list[float] = []  # Of the starts that have ended.
        self.state: State = {}
        self.best: State = {}
        self.held: dict[str, Any] = {}  # Labels, and any detail, that are not in a run store.
        self.label_writer: RowWriter | None = None

    def resume(self, checkpoint: Entry) -> int:
        self.costs, arrays = checkpoint.facts["costs"], checkpoint.arrays
        self.state, self.best = under("state.", arrays), under("best.", arrays)
        return int(checkpoint.facts["iteration"])

    def iterate(self) -> None:
        settings, engine = self.settings, self.prepared.engine
        n_starts = settings.n_init if isinstance(settings.init, str) else 1
        while (start := len(self.costs)) < n_starts:
            self._tell(engine.n_rows)
            seed = derive_seed(settings.random_state, start)
            for state in self.method.steps(self.scene, seed, self.state):
                self.state = state
                self.prepared.sample.release()
                if "stop_reason" not in state:
                    self._save()
                    self._tell(engine.n_rows)
            cost = float(self.state.get("cost", 0))
            self.best = self.best if self.costs and min(self.costs) <= cost else self.state
            self.costs, self.state = [*self.costs, cost], {}
            if len(self.costs) < n_starts:
                self._save()

    def _tell(self, n_rows: int) -> None:
        history, listener = self.state.get("history"), self.job.listener
        if listener is not None and history is not None and len(history):
            listener(Iterated(len(self.costs), len(history), float(history[-1])))
        if history is None:
            self.job.tell(self.method.doing)
        else:
            self.job.tell(f"Pass {len(history) + 1}", n_rows)

    def _save(self) -> None:
        if run := self.job.run:
            from dkmeans.store.records import Entry

            facts = {"costs": self.costs, "iteration": len(self.state.get("history", ()))}
            arrays = prefixed("state.", self.state) | prefixed("best.", self.best)
            run.store.save("checkpoint", Entry(facts | run.facts, arrays))

    def write_labels(self) -> None:
        best, labeller = self.best, self.method.own_labeller(self.scene, self.best)
        self.job.tell("Labelling", self.job.settled.whole.n_rows)
        last = LastPass(self.host, self.prepared.ledger, labeller)
        self._solution = replace(
            last.run(self.method.takes_means),
            history=tuple(Iteration(value, 0.0) for value in best.get("history", _NONE).tolist()),
            stop_reason=str(best["stop_reason"]),
            extra={n: a for n, a in best.items() if n not in _NOT_EXTRA and not n.startswith("_")},
        )
        self.held, self.label_writer, self._preview = last.held, last.writer, last.preview

    def model(self) -> Model:
        settings, n_distinct = self.settings, len(self.prepared.distinct)
        is_sampled = self._solution.stop_reason != "exact" and self.settings.method != "kmedoids"
        return Model.of_fit(
            self._solution,
            self.prepared,
            self.job.settled,
            settings,
            self.host.n_reads,
            start_inertias=tuple(self.costs),
            sample_size=self.prepared.sample.n_rows
            if is_sampled and settings.needs_sample
            else None,
            n_distinct=n_distinct if n_distinct < settings.n_clusters else None,
            skipped_share=0.0,
            preview=self._preview,
        )
