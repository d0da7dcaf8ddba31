"""Run a method other than k-means: its starts, their checkpoints, and its last pass."""

import functools
import uuid
from typing import TYPE_CHECKING, Any

import numpy as np

from dkmeans.algorithms.draws import derive_seed, sample_numbers
from dkmeans.algorithms.lloyd import Iteration
from dkmeans.algorithms.method import Method, Scene, State
from dkmeans.algorithms.outcome import Into, Labelling, Outcome, Sink
from dkmeans.algorithms.tally import Clusters, Tally
from dkmeans.blocks import Needs
from dkmeans.engine import Stash
from dkmeans.fitting.events import Iterated
from dkmeans.fitting.host import JobHost
from dkmeans.fitting.job import Job
from dkmeans.fitting.model import Model, Solution, prefixed, under
from dkmeans.fitting.needs import pass_needs
from dkmeans.fitting.outputs import grid_of
from dkmeans.fitting.preview import Preview, preview_of, preview_size
from dkmeans.fitting.settings import Settings
from dkmeans.kernels.arrays import Floats, padded

if TYPE_CHECKING:
    from dkmeans.store.arrays import RowWriter
    from dkmeans.store.records import Entry

_NOT_EXTRA = ("centers", "history", "stop_reason", "cost")


def _either(first: Needs, second: Needs) -> Needs:
    """Enough for passes of both kinds."""
    return first._replace(
        partial=max(first.partial, second.partial),
        shared=max(first.shared, second.shared),
        work_per_row=max(first.work_per_row, second.work_per_row),
    )


class Steps:
    """It has the public methods of `Loop`."""

    def __init__(self, job: Job, settings: Settings, method: Method) -> None:
        self.job, self.settings, self.method = job, settings, method
        shape = job.settled.rows.n_rows, job.known.n_columns
        n_seeds = min(method.n_seeds(shape[0]), shape[0])
        needs = _either(method.needs(*shape), pass_needs(shape[1], n_seeds, None))
        seeding = settings.model_copy(update={"n_clusters": n_seeds, "n_init": 1})
        self.prepared = job.prepare(seeding, method.sample_size(*shape), needs)
        self.host = JobHost(job, self.prepared.engine)
        self.scene = Scene(self.host, self.prepared.starts, settings.init)
        self.costs: list[float] = []  # Of the starts that have ended.
        self.state: State = {}
        self.best: State = {}
        self.held: dict[str, Any] = {}  # Labels, and any detail, that are not in a run store.
        self.label_writer: RowWriter | None = None

    def resume(self, checkpoint: "Entry") -> int:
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
        labeller, run = self.method.own_labeller(self.scene, self.best), self.job.run
        whole, k = self.job.settled.whole, len(labeller.centers)
        self.job.tell("Writing labels", whole.n_rows)
        names = ["labels", *filter(None, [labeller.detail])]
        self._preview: Preview | None = None
        if whole.in_memory:
            self.held = {name: np.empty(whole.n_rows, np.int32) for name in names}
        if run is None and hasattr(labeller, "between"):
            self._solution = self._without_a_pass(labeller, names)
            return
        sinks: list[Sink] = [Into(self.held)] if self.held else []
        if run is not None:
            self.label_writer = run.store.row_writer(
                grid_of(whole), dict.fromkeys(names[1:], np.int32)
            )
            sinks.append(self.label_writer)
        engine, screen = self.host.every_row()
        if (
            needs := _either(engine.needs, pass_needs(engine.n_columns, k, None))
        ).partial > engine.needs.partial:
            engine.replan(needs)
        ledger, centers = self.prepared.ledger, padded(labeller.centers)
        tally = Tally(ledger, centers) if labeller.sums_squares and k else None
        size = min(preview_size(engine.n_columns), engine.n_rows)
        shown = sample_numbers(engine.n_rows, size, 0) if run else np.zeros(0, np.int64)
        outcome = engine.fold(Labelling(labeller, screen, tally, sinks, shown))
        clusters = tally and outcome.totals and tally.finalise(outcome.totals, centers)
        if tally and clusters and tally.is_too_far(clusters):
            tally = Tally(ledger, clusters.means)
            totals = engine.fold(Labelling(labeller, screen, tally, (), shown[:0])).totals
            clusters = totals and tally.finalise(totals, centers)
        self._solution = self._solved(labeller.centers, outcome, clusters or None)
        if outcome.shown:
            _, rows, labels = zip(*sorted(outcome.shown, key=lambda part: part[0]), strict=True)
            self._preview = preview_of(
                np.concatenate(rows), np.concatenate(labels), self._solution.centers, ledger.space
            )

    def _solved(self, centers: Floats, outcome: Outcome, clusters: Clusters | None) -> Solution:
        ledger, costs = self.prepared.ledger, outcome.costs.rounded()
        within, total, between = costs[: len(centers)], 0.0, 0.0
        if clusters is not None:
            takes_means = self.method.takes_means
            centers = clusters.means[:, : centers.shape[1]] if takes_means else centers
            within = ledger.unscaled(
                clusters.about_means if takes_means else clusters.about_centers
            )
            total = ledger.unscaled(clusters.total(ledger.space))
            between = ledger.unscaled(clusters.between(ledger.space))
        return self._solution_of(centers, outcome.sizes, within, total, between, float(costs.sum()))

    def _solution_of(
        self, centers: Floats, sizes: Any, within: Floats, total: float, between: float, cost: float
    ) -> Solution:
        best = self.best
        history = tuple(
            Iteration(value, 0.0) for value in best.get("history", np.zeros(0)).tolist()
        )
        extra = {n: a for n, a in best.items() if n not in _NOT_EXTRA and not n.startswith("_")}
        reason = str(best["stop_reason"])
        return Solution(
            np.array(centers), sizes, within, total, cost, history, reason, extra, between
        )

    def _without_a_pass(self, labeller: Any, names: list[str]) -> Solution:
        """Labels that are known by row number need no rows. Nothing then asks for the means."""
        n_rows, step, k = (
            self.job.settled.whole.n_rows,
            labeller.rows_at_once,
            len(labeller.centers),
        )
        into, sizes = Into(self.held), np.zeros(k + 1, np.int64)
        stash = Stash(self.host.spare / 4 * (not self.held), None)

        def of_window(start: int) -> tuple[Any, Any]:
            columns = labeller.between(start, min(start + step, n_rows))
            if self.held:
                into.chunk((start, columns), None, None)
                return None, columns["labels"]
            return [
                stash.put(columns[name][:, None], np.dtype(np.int32)) for name in names
            ], columns["labels"]

        parts, starts = [], range(0, n_rows, step)
        for at in range(0, len(starts), self.host.threads):
            for part, labels in self.host.on_threads(
                of_window, starts[at : at + self.host.threads]
            ):
                parts.append(part)
                sizes += np.bincount(labels + 1, minlength=k + 1)
        self.held = self.held or {
            name: _lazily([p[i] for p in parts]) for i, name in enumerate(names)
        }
        return self._solution_of(
            np.full(labeller.centers.shape, np.nan), sizes[1:], np.zeros(k), 0, 0, 0
        )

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


def _column(part: Any, n_rows: int) -> Any:
    return np.array(part[0:n_rows][:, 0])


def _lazily(parts: list[Any]) -> Any:
    import dask.array

    name = f"dkmeans-{uuid.uuid4().hex}"
    graph = {(name, i): (functools.partial(_column, *part[:2]),) for i, part in enumerate(parts)}
    return dask.array.Array(graph, name, (tuple(part.n_rows for part in parts),), np.int32)
