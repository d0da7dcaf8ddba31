"""Run a sweep: the data here, and the references fanned out, with each piece stored as it ends."""

import math
from collections.abc import Iterator
from contextlib import closing

import numpy as np
from threadpoolctl import threadpool_limits

from dkmeans.algorithms.draws import derive_seed
from dkmeans.algorithms.sample import Problem
from dkmeans.algorithms.tally import Clusters
from dkmeans.engine import fan_out
from dkmeans.errors import SettingsError
from dkmeans.fitting.events import Advanced
from dkmeans.fitting.job import Job
from dkmeans.fitting.needs import assign_nanoseconds
from dkmeans.fitting.prepare import Prepared, check_settings
from dkmeans.fitting.sample import Sample
from dkmeans.fitting.settings import KMeansSettings, Settings
from dkmeans.fitting.sweep_settings import SweepSettings
from dkmeans.kernels.arrays import Floats
from dkmeans.sweep.outline import Outline, axes_sample_size, outline
from dkmeans.sweep.pieces import (
    DATA,
    Design,
    Done,
    Piece,
    References,
    log_cost,
    refined,
    shape_scores,
    to_refine,
)
from dkmeans.sweep.results import gap_of
from dkmeans.sweep.state import Sweep

_PROBE_FACTORS = (2, 4, 8)
_MAX_PROBE = 512
_PROBE_ROWS_EACH = 12
# Below this much in a pass, most of a piece's time is Python's, which threads only fight over.
_THREAD_NANOSECONDS = 2e4


def seeded(job: Job, settings: Settings) -> Settings:
    """The settings with a seed: their own, or that of the stored sweep, or a new one."""
    stored = job.run and job.run.store.sweep()
    return settings.seeded(stored.facts["settings"]["random_state"] if stored else None)


def run_sweep(job: Job, settings: Settings, asked: SweepSettings) -> Sweep:
    """Finish the sweep that is asked for. `settings` have their seed."""
    run, identity = job.run, asked.identity(settings)
    stored = run.store.sweep() if run else None
    if run and stored and run.is_ours(stored, identity, "a sweep"):
        is_finished = stored.facts["asked"] == asked.model_dump()
        if is_finished and run.is_untouched(stored):
            return Sweep.from_entry(stored)
    n_rows, n_columns = job.settled.rows.n_rows, job.known.n_columns
    check_settings(settings, None, n_columns)
    design = _design(n_rows, n_columns, asked, settings.random_state or 0)
    # One cluster, so that nothing which the survey decides follows from k_max. References are
    # on no sphere, so with cosine, the unit rows too are measured about their plain means.
    reading = KMeansSettings(n_clusters=1, **settings.reading()).model_copy(
        update={"metric": "euclidean"}
    )
    prepared = job.prepare(reading, axes_sample_size(n_rows, n_columns))
    sweep = Sweep({"settings": identity, "fingerprint": prepared.fingerprint})
    if run is not None:
        run.identify(prepared.fingerprint)
        if stored and run.is_ours(stored, identity, "a sweep"):
            sweep = Sweep.from_entry(stored)
    with threadpool_limits(1), closing(prepared.engine):  # BLAS rounds by its thread count.
        _Driver(job, prepared, design, asked, sweep, settings.scale is not None).finish()
    if run is not None:
        sweep.facts["stamp"] = run.final_stamp()
    sweep.facts["asked"] = asked.model_dump()
    if run is not None:
        run.store.begin()
        run.store.show_sweep(gap_of(sweep, asked).columns())
        run.store.save("sweep", sweep.entry())
    return sweep


def _design(n_rows: int, n_columns: int, asked: SweepSettings, seed: int) -> Design:
    size = min(asked.sample_size, n_rows) if isinstance(asked.sample_size, int) else n_rows
    if asked.ks[-1] >= size:
        what = "rows" if size == n_rows else "rows of sample_size"
        raise SettingsError(f"k_max={asked.k_max} should be below the {size:,} {what}.")
    return Design(size, n_columns, asked.sample_size == "auto", asked.ks[-1], seed)


class _Driver:
    def __init__(
        self,
        job: Job,
        prepared: Prepared,
        design: Design,
        asked: SweepSettings,
        sweep: Sweep,
        is_scaled: bool,
    ) -> None:
        self.job, self.prepared, self.design = job, prepared, design
        self.asked, self.sweep, self.ladder = asked, sweep, asked.ladder
        sizes = {design.search_rows(k) for k in self.ladder}
        self._make_room(sum(sizes))
        job.tell("Finding the box", prepared.engine.n_rows)
        self.outline: Outline = outline(prepared, asked.reference, sizes, design.seed, is_scaled)
        self.references = References(design, self.outline.sides)

    def _make_room(self, sample_rows: int) -> None:
        engine, room, design = self.prepared.engine, self.job.site.room, self.design
        axes_rows = self.prepared.sample.n_rows
        for_axes = 3 * 8 * engine.n_columns * (axes_rows + min(engine.n_columns, axes_rows))
        for_search = design.least_bytes(max(self._probes().ks, default=design.k_max))
        needed = 2 * sample_rows * (engine.source.row_bytes + 16) + max(for_search, for_axes)
        if needed + engine.reserved > room.free:
            raise room.refusal(needed + engine.reserved, "for the program, and the sweep's samples")
        engine.replan(engine.needs._replace(memo_per_row=0, between_passes=needed))

    def _probes(self, number: int = DATA) -> Piece:
        k_max = self.design.k_max
        most = min(self.design.search_rows(k_max) // _PROBE_ROWS_EACH, _MAX_PROBE)
        ks = [factor * k_max for factor in _PROBE_FACTORS if factor * k_max <= most]
        return Piece(number, ks, None, is_probe=True)

    def _save(self) -> None:
        if run := self.job.run:
            run.store.begin()
            run.store.show_sweep(None)
            run.store.save("sweep", self.sweep.entry())

    def finish(self) -> None:
        sweep, found, design = self.sweep, self.outline, self.design
        sweep.facts |= {
            "asked": None,
            "n_rows": self.prepared.engine.n_rows,
            "sample_size": design.compared_rows(design.k_max),
            "remarks": found.remarks,
            "dimensions": float(np.square(found.sides / found.sides.max()).sum()),
        }
        shown = self.references.rows(1)[0 : len(found.shown)][:, np.argsort(-found.sides)[:2]]
        reference = np.zeros_like(found.shown)
        reference[:, : shown.shape[1]] = shown * math.exp(found.log_scale / 2)
        sweep.arrays |= {"shown": found.shown, "shown_reference": reference}
        if (piece := sweep.piece(DATA, self.ladder)).ks:
            self._fit_data(piece)
            self._save()
        probe = self._probes()
        self.job.tell("Looking beyond the range")
        beyond = np.array([self._log_cost(fitted) for _, fitted in self._climb(probe)])
        self.prepared.engine.close()
        gaps = np.nan_to_num(self._fit_references() + found.log_scale - beyond)
        sweep.facts["beyond"] = list(map(list, zip(probe.ks, gaps.tolist(), strict=True)))

    def _climb(self, piece: Piece) -> Iterator[tuple[Problem, Clusters]]:
        rows_of, space = self.outline.samples.__getitem__, self.prepared.ledger.space
        return self.design.climbs(self.job.site, piece, rows_of, space)

    def _log_cost(self, clusters: Clusters) -> float:
        return log_cost(clusters) - 2 * math.log(self.prepared.ledger.space.unit)

    def _advance(self, count: int) -> None:
        if self.job.listener is not None:
            self.job.listener(Advanced(count))

    def _fit_data(self, piece: Piece) -> None:
        prepared, design = self.prepared, self.design
        self.job.tell("Fitting the data", len(piece.ks), "fits")
        found = []
        for problem, clusters in self._climb(piece):
            found.append(clusters)
            scores = shape_scores(self.job.site, problem, clusters.means, design.seed)
            for name, score in zip(("silhouette", "davies_bouldin"), scores, strict=True):
                self.sweep.extend(name, score)
            self._advance(1)
        last = found[-1]
        if places := to_refine(design, piece):
            self.job.tell("Refining on the compared rows")
            engine, starts = prepared.engine, [clusters.means for clusters in found[:places]]
            if design.n_rows < engine.n_rows:
                seed = derive_seed(design.seed, "compared")
                engine = Sample(engine, design.n_rows, seed, prepared.shares).engine()
            with closing(engine):
                found[:places] = refined(engine, prepared.ledger, starts, prepared.sample.n_digits)
        costs = np.array(list(map(self._log_cost, found)))
        self.sweep.add(Done(piece, costs, last), self.outline.log_weight)

    def _fit_references(self) -> Floats:
        """Fit those that are not done, and return the first one's log costs beyond the range."""
        design, sweep, site = self.design, self.sweep, self.job.site
        pieces = [sweep.piece(DATA + 1 + i, self.ladder) for i in range(self.asked.n_refs)]
        pieces = [piece for piece in (self._probes(DATA + 1), *pieces) if piece.ks]
        self.job.tell("Fitting references", len(pieces), "pieces")
        work = design.compared_rows(design.k_max) * assign_nanoseconds(
            design.n_columns, design.k_max
        )
        threads = min(max(int(work / _THREAD_NANOSECONDS), 2), site.threads)
        least = design.least_bytes(max((piece.ks[-1] for piece in pieces), default=1))
        beyond = np.zeros(0)
        with closing(fan_out(site, self.references.fit, pieces, least, threads)) as batches:
            for batch in batches:
                for done in batch:
                    if done.piece.is_probe:
                        beyond = done.log_costs
                    else:
                        sweep.add(done, self.outline.log_weight + self.outline.log_scale)
                self._save()
                self._advance(len(batch))
        return beyond
