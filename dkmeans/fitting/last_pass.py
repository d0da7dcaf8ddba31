"""Label the rows of a fit by a method other than k-means, and total its clusters."""

import functools
import uuid
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dkmeans.algorithms.draws import sample_numbers
from dkmeans.algorithms.measure import Labeller
from dkmeans.algorithms.outcome import Into, Labelling, Outcome, Sink
from dkmeans.algorithms.tally import Clusters, Ledger, Tally
from dkmeans.engine import Stash
from dkmeans.fitting.host import JobHost
from dkmeans.fitting.model import Solution
from dkmeans.fitting.needs import either, pass_needs
from dkmeans.fitting.preview import Preview, preview_of, preview_size
from dkmeans.fitting.sinks import grid_of
from dkmeans.kernels.arrays import padded

if TYPE_CHECKING:
    from dkmeans.store.arrays import RowWriter


class LastPass:
    """`run` gives the clusters' figures. The labels are then `held`, or with the `writer`."""

    def __init__(self, host: JobHost, ledger: Ledger, labeller: Labeller) -> None:
        self.host, self.ledger, self.labeller = host, ledger, labeller
        self.names = ["labels", *filter(None, [labeller.detail])]
        self.whole, self.k = host.job.settled.whole, len(labeller.centers)
        self.held: dict[str, Any] = {}
        if self.whole.in_memory:
            self.held = {name: np.empty(self.whole.n_rows, np.int32) for name in self.names}
        self.writer: RowWriter | None = None
        self.preview: Preview | None = None

    def run(self, takes_means: bool) -> Solution:
        centers, ledger = self.labeller.centers, self.ledger
        blank = Solution(np.array(centers), np.zeros(0, int), np.zeros(self.k), 0, 0, (), "", {}, 0)
        if self.host.job.run is None and hasattr(self.labeller, "between"):
            # Labels that are known by row number need no rows, and nothing asks for the means.
            return replace(blank, centers=centers * np.nan, sizes=self._by_number(self.labeller))
        outcome, clusters = self._fold()
        costs = outcome.costs.rounded()
        found = replace(blank, sizes=outcome.sizes, within=costs[: self.k], cost=float(costs.sum()))
        if clusters is not None:
            within = clusters.about_means if takes_means else clusters.about_centers
            found = replace(
                found,
                centers=np.array(clusters.means[:, : centers.shape[1]] if takes_means else centers),
                within=ledger.unscaled(within),
                total=ledger.unscaled(clusters.total(ledger.space)),
                between=ledger.unscaled(clusters.between(ledger.space)),
            )
        if outcome.shown:
            _, *shown = zip(*sorted(outcome.shown, key=lambda part: part[0]), strict=True)
            rows, labels = map(np.concatenate, shown)
            self.preview = preview_of(rows, labels, found.centers, ledger.space)
        return found

    def _fold(self) -> tuple[Outcome, Clusters | None]:
        labeller, run = self.labeller, self.host.job.run
        sinks: list[Sink] = [Into(self.held)] if self.held else []
        if run is not None:
            details = dict.fromkeys(self.names[1:], np.int32)
            sinks.append(writer := run.store.row_writer(grid_of(self.whole), details))
            self.writer = writer
        engine, screen = self.host.every_row()
        needs = either(engine.needs, pass_needs(engine.n_columns, self.k, None))
        if needs.partial > engine.needs.partial:
            engine.replan(needs)
        centers = padded(labeller.centers)
        tally = Tally(self.ledger, centers) if labeller.sums_squares and self.k else None
        size = min(preview_size(engine.n_columns), engine.n_rows)
        shown = sample_numbers(engine.n_rows, size, 0) if run else np.zeros(0, np.int64)
        outcome = engine.fold(Labelling(labeller, screen, tally, sinks, shown))
        if tally is None or outcome.totals is None:
            return outcome, None
        clusters = tally.finalise(outcome.totals, centers)
        if tally.is_too_far(clusters):
            tally = Tally(self.ledger, clusters.means)
            totals = engine.fold(Labelling(labeller, screen, tally, (), shown[:0])).totals
            assert totals is not None
            clusters = tally.finalise(totals, centers)
        return outcome, clusters

    def _by_number(self, labeller: Any) -> Any:
        """Hold every row's label, in memory or in a stash. Returns the clusters' sizes."""
        n_rows, step, host = self.whole.n_rows, labeller.rows_at_once, self.host
        stash, sizes = Stash(host.spare / 4 * (not self.held), None), np.zeros(self.k + 1, np.int64)

        def of_window(start: int) -> tuple[Any, Any]:
            columns = labeller.between(start, min(start + step, n_rows))
            Into(self.held).chunk((start, columns if self.held else {}), None, None)
            names = () if self.held else self.names
            kept = [stash.put(columns[name][:, None], np.dtype(np.int32)) for name in names]
            return kept, columns["labels"]

        parts, starts = [], range(0, n_rows, step)
        for at in range(0, len(starts), host.threads):
            for part, labels in host.on_threads(of_window, starts[at : at + host.threads]):
                parts.append(part)
                sizes += np.bincount(labels + 1, minlength=len(sizes))
        if not self.held:
            self.held = dict(zip(self.names, map(_lazily, zip(*parts, strict=True)), strict=True))
        return sizes[1:]


def _column(part: Any, n_rows: int) -> Any:
    return np.array(part[0:n_rows][:, 0])


def _lazily(parts: tuple[Any, ...]) -> Any:
    import dask.array

    name = f"dkmeans-{uuid.uuid4().hex}"
    graph = {(name, i): (functools.partial(_column, *part[:2]),) for i, part in enumerate(parts)}
    return dask.array.Array(graph, name, (tuple(part.n_rows for part in parts),), np.int32)
