"""What goes with DBSCAN: its core rows, and the distances by which eps is chosen."""

from dataclasses import replace
from typing import Any

import numpy as np

from dkmeans.algorithms.density import NearestFew
from dkmeans.algorithms.draws import sample_numbers
from dkmeans.algorithms.pairs import Pairs
from dkmeans.blocks import Block, Needs
from dkmeans.engine import Budget, Site
from dkmeans.errors import SettingsError
from dkmeans.fitting.apply import open_like, settings_of, single_pass_engine
from dkmeans.fitting.events import Listener
from dkmeans.fitting.job import Job
from dkmeans.fitting.model import Model
from dkmeans.fitting.prepare import check_settings
from dkmeans.fitting.preview import Preview, preview_of, preview_size
from dkmeans.fitting.settings import Settings
from dkmeans.kernels.arrays import Array, Floats, Longs
from dkmeans.sources import known_of

_MEASURED_ROWS = 1000
_MOST_NEIGHBOURS = 10_000


def rows_at(model: Model, data: Any, numbers: Longs, settings: Settings) -> Array:
    """Rows as they are stored, by their numbers in the input."""
    with Site(Budget(settings.memory_limit), settings.n_threads) as site:
        source, _ = site.settle(open_like(model, data, settings), None)
        if not len(numbers):
            return np.zeros((0, source.n_columns), source.dtype)
        return single_pass_engine(site, model, replace(source, screen=None), None).take(numbers)[0]


def preview_of_labelled(model: Model, data: Any, labels: Any) -> Preview:
    """Some of the rows that were fitted, with the labels that they got."""
    settings = settings_of(model)
    numbers = sample_numbers(labels.size, min(preview_size(model.space.n_columns), labels.size), 0)
    known = known_of(open_like(model, data, settings))
    if known.n_rows not in (0, labels.size):
        raise SettingsError("DBSCAN can be drawn only with the rows that it was fitted to.")
    block = Block(0, rows_at(model, data, numbers, settings), np.zeros(0))
    block, kept = (
        known.screen.apply(block) if known.screen else (block, np.ones(len(numbers), bool))
    )
    flat = (labels.data if hasattr(labels, "dims") else labels).reshape(-1)
    return preview_of(
        block.rows, np.asarray(flat[numbers[kept]]), np.zeros((0, known.n_columns)), model.space
    )


def k_distances(data: Any, settings: Any, listener: Listener | None = None) -> Floats:
    """For some rows, in ascending order, the least eps that would make each a core row."""
    with Job(data, None, settings, listener) as job:
        n_rows = job.settled.rows.n_rows
        n_columns = job.known.n_columns
        count = settings.min_samples
        check_settings(settings, n_rows, n_columns)
        if count > (most := min(n_rows, _MOST_NEIGHBOURS)):
            raise SettingsError(f"min_samples should be at most {most:,} here, not {count:,}.")
        size = min(n_rows, _MEASURED_ROWS)
        needs = Needs(16 * size * count, 16 * size * n_columns, work_per_row=size * n_columns / 20)
        prepared = job.prepare(settings, size, needs)
        pairs = Pairs(prepared.ledger.space, settings.metric)
        points = pairs.panels(prepared.sample.take(sample_numbers(size, size, 0))[0])
        job.tell("Measuring", n_rows)
        sums = prepared.engine.fold(NearestFew(pairs, points, count))
    return np.sort(pairs.distances(sums[:size, -1]))
