"""Everything before the first iteration: survey the input, check it, and draw the sample."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dkmeans.algorithms.distinct import Distinct, first_distinct
from dkmeans.algorithms.draws import sample_numbers
from dkmeans.algorithms.grouping import choose_pruning
from dkmeans.algorithms.sample import NO_WEIGHTS, Problem, sample_size
from dkmeans.algorithms.search import core_size
from dkmeans.algorithms.space import Space, column_factors, space_for
from dkmeans.algorithms.starts import Starts
from dkmeans.algorithms.survey import Findings, Survey
from dkmeans.algorithms.tally import Ledger, column_units
from dkmeans.engine import Engine, Gathered, Site, Stash, local_engine
from dkmeans.errors import SettingsError
from dkmeans.fitting.events import Advanced, Began, Listener
from dkmeans.fitting.needs import USUAL_DIGITS, Shares, divide, pass_needs
from dkmeans.fitting.pools import Pools
from dkmeans.fitting.settings import Settings
from dkmeans.kernels.arrays import Array, Floats, padded
from dkmeans.sources import Source

_PROBE_ROWS = 256  # With given centres, a few rows serve to centre the codes and show k distinct.
_ORIGIN_ROWS = 33
_IGNORED_BYTES = 2**18


@dataclass(frozen=True)
class Prepared:
    engine: Engine
    ledger: Ledger
    shares: Shares
    fingerprint: str
    distinct: Array  # k distinct rows, or all that there are.
    starts: Starts | None  # None if the centres are given.
    pools: Pools | None
    is_sampled: bool  # Whether the input is larger than a sample of it.


def check_settings(settings: Settings, n_rows: int | None, n_columns: int) -> None:
    """Refuse settings that do not suit the input's shape."""
    k = settings.n_clusters
    if n_rows is not None and k > n_rows:
        raise SettingsError(
            f"There are more clusters than rows: n_samples={n_rows} should be >= n_clusters={k}."
        )
    if not isinstance(settings.init, str) and settings.init.shape != (k, n_columns):
        raise SettingsError(
            f"init has shape {settings.init.shape}, but {k} centres of {n_columns} columns are"
            " needed."
        )
    if settings.feature_weights is not None and len(settings.feature_weights) != n_columns:
        raise SettingsError(
            f"feature_weights has {len(settings.feature_weights)} values for {n_columns} columns."
        )


def prepare(
    site: Site, source: Source, weights: Source | None, settings: Settings, tell: Listener | None
) -> Prepared:
    n_rows, n_columns, k = source.n_rows, source.n_columns, settings.n_clusters
    is_given = not settings.needs_sample
    size = min(n_rows, _PROBE_ROWS + 2 * k) if is_given else sample_size(n_rows, n_columns, k)
    shares = divide(site, source, settings, size)
    engine = Engine(
        site, source, weights, shares.needs(USUAL_DIGITS), shares.reserved + shares.for_search
    )
    site.callback(engine.close)
    if tell is not None:
        engine.on_rows = lambda count: tell(Advanced(count))
        tell(Began("Reading", n_rows))
    engine.load_if_it_fits()

    if tell is not None:
        tell(Began("Survey", n_rows))
    survey = Survey(settings.checkpoint is not None, settings.scale is not None)
    numbers = (
        sample_numbers(n_rows, size, settings.random_state or 0)
        if size < n_rows
        else np.arange(n_rows)
    )
    gathered = None
    if size == n_rows and source.is_direct and len(source.parts) == 1 and weights is None:
        found, rows, row_weights = survey.finalise(engine.fold(survey)), source.parts[0], NO_WEIGHTS
    else:
        gathered = Gathered(numbers, source, weights is not None, Stash(shares.for_sample, site))
        found = survey.finalise(engine.fold(survey, gathered))
        rows, row_weights = gathered.rows, gathered.weights
    n_digits = len(column_units(n_rows, found.values, found.weights))
    if n_digits > USUAL_DIGITS and shares.needs(n_digits).partial > _IGNORED_BYTES:
        engine.replan(shares.needs(n_digits))

    def hold(rows: Any, weights: Floats, n_rows: int | None = None) -> Engine:
        pruning = choose_pruning("auto", n_rows or len(rows), n_columns, k, np.inf)
        needs = pass_needs(n_columns, k + k // 8 + 4, pruning, n_digits + 1)
        return local_engine(
            site, rows, n_rows or len(rows), weights, needs, shares.reserved + engine.kept_here
        )

    spots = range(0, size, -(-size // _ORIGIN_ROWS))
    typical = (
        rows[:: spots.step]
        if isinstance(rows, np.ndarray)
        else np.vstack([rows[i : i + 1] for i in spots])
    )
    ledger = Ledger(_space(typical, found, n_rows, settings), n_rows, found.values, found.weights)
    whole, factors = Problem(engine, ledger, hold), ledger.space.factors
    held = None if is_given else hold(rows, row_weights, size)
    sample = replace(whole, rows=held) if held else None
    if isinstance(rows, np.ndarray):
        distinct = rows[first_distinct(rows, row_weights, factors, k)]
    else:
        distinct = hold(rows, row_weights, size).fold(Distinct(k, factors))[1]
    if len(distinct) < k and size < n_rows:
        _, distinct, distinct_weights = engine.fold(Distinct(k, factors))
        if sample is not None and len(distinct) == k:
            sample = _varied_sample(whole, distinct, distinct_weights, settings.random_state or 0)
    starts = Starts(whole, sample, distinct) if sample else None
    return Prepared(
        engine,
        ledger,
        shares,
        _fingerprint(source, found),
        distinct,
        starts,
        Pools(engine, held, gathered, settings.random_state or 0) if held else None,
        sample_size(n_rows, n_columns, k) < n_rows,
    )


def _space(typical: Array, found: Findings, n_rows: int, settings: Settings) -> Space:
    lows, highs = found.values.lows, found.values.highs
    if not isinstance(settings.init, str):
        lows, highs = (
            np.minimum(lows, settings.init.min(axis=0)),
            np.maximum(highs, settings.init.max(axis=0)),
        )
    feature_weights = (
        np.ones(len(lows)) if settings.feature_weights is None else settings.feature_weights
    )
    return space_for(typical, lows, highs, column_factors(n_rows, found.moments, feature_weights))


def _varied_sample(whole: Problem, distinct: Array, weights: Floats, seed: int) -> Problem:
    """A sample for input that is nearly all copies, or nearly all of no weight."""
    rows, row_weights = whole.coreset(
        padded(distinct), core_size(distinct.shape[1], len(distinct)), seed
    )
    return whole.of(np.concatenate([distinct, rows]), np.concatenate([weights, row_weights]))


def _fingerprint(source: Source, found: Findings) -> str:
    return f"{source.n_rows}x{source.n_columns}-" + "".join(f"{word:016x}" for word in found.digest)
