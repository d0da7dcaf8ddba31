"""Everything before the first iteration: survey the input, check it, and draw the sample."""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from dkmeans.algorithms.distinct import Distinct, first_distinct
from dkmeans.algorithms.draws import derive_seed, sample_numbers
from dkmeans.algorithms.sample import Problem, sample_size
from dkmeans.algorithms.search import core_size
from dkmeans.algorithms.space import Space, column_factors, space_for
from dkmeans.algorithms.sparse_starts import SparseStarts
from dkmeans.algorithms.starts import Starts
from dkmeans.algorithms.survey import Findings, Survey
from dkmeans.algorithms.tally import Ledger, column_units
from dkmeans.blocks import Needs
from dkmeans.engine import Engine, Site
from dkmeans.errors import SettingsError
from dkmeans.fitting.events import Advanced, Began, Listener
from dkmeans.fitting.needs import USUAL_DIGITS, Shares, divide
from dkmeans.fitting.preview import preview_size
from dkmeans.fitting.sample import Sample
from dkmeans.fitting.settings import Settings
from dkmeans.kernels.arrays import Array, Floats, padded
from dkmeans.sources import Source

ORIGIN_ROWS = 33
_IGNORED_BYTES = 2**18


@dataclass(frozen=True)
class Prepared:
    engine: Engine
    ledger: Ledger
    shares: Shares
    fingerprint: str
    distinct: Array  # k distinct rows, or all that there are.
    starts: Starts
    sample: Sample

    def glimpse(self) -> Array:
        """A few rows from all over the input."""
        size = min(preview_size(self.engine.n_columns), self.sample.n_rows)
        return np.asarray(self.sample.take(sample_numbers(self.sample.n_rows, size, 0))[0])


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
    has_zeros = not (isinstance(settings.init, str) or settings.init.any(axis=1).all())
    if settings.metric == "cosine" and has_zeros:
        raise SettingsError("init has a centre of only zeros, which has no direction.")
    if settings.feature_weights is not None and len(settings.feature_weights) != n_columns:
        raise SettingsError(
            f"feature_weights has {len(settings.feature_weights)} values for {n_columns} columns."
        )


def prepare(
    site: Site,
    source: Source,
    weights: Source | None,
    settings: Settings,
    tell: Listener | None,
    size: int | None = None,
    own_needs: Needs | None = None,
) -> Prepared:
    """`size` is the sample's, and `own_needs` those of a method other than k-means."""
    n_rows, n_columns, k = source.n_rows, source.n_columns, settings.n_clusters
    seed = settings.random_state or 0
    # With given centres, a few rows serve to centre the codes, show k distinct, and be drawn.
    few = min(n_rows, preview_size(n_columns) + 2 * k)
    size = size or (sample_size(n_rows, source.width, k) if settings.needs_sample else few)
    size = max(size, min(getattr(settings, "batch_size", 0), n_rows))  # A pool holds a batch.
    shares = divide(site, source, settings, size)
    needs = shares.needs(USUAL_DIGITS)
    if own_needs is not None:
        needs = own_needs._replace(between_passes=max(own_needs.between_passes, shares.for_search))
        if (least := shares.reserved + own_needs.between_passes) > site.room.free:
            raise site.room.refusal(least, f"for the program, and {settings.method}'s own work")
    engine = Engine(site, source, weights, needs, shares.reserved)
    site.callback(engine.close)
    if tell is not None:
        engine.on_rows = lambda count: tell(Advanced(count))
        tell(Began("Reading", n_rows))
    engine.load_if_it_fits()

    if tell is not None:
        tell(Began("Survey", n_rows))
    # With given centres the seed has no part in the result, so neither has it in the probe.
    sample = Sample(engine, size, seed if settings.needs_sample else 0, shares)
    survey = Survey(settings.checkpoint is not None, settings.scale is not None)
    found = survey.finalise(engine.fold(survey, None if engine.is_direct else sample.to_fill()))
    engine.trim()
    sample.n_digits = len(column_units(n_rows, found.values, found.weights))
    larger = shares.needs(sample.n_digits).partial
    if larger > max(needs.partial, _IGNORED_BYTES):
        engine.replan(needs._replace(partial=larger))

    probe, probe_weights = sample.take(np.arange(0, size, max(size // (ORIGIN_ROWS + 2 * k), 1)))
    space = space_of(probe[:: -(-len(probe) // ORIGIN_ROWS)], found, n_rows, settings)
    whole = Problem(
        engine, Ledger(space, n_rows, found.values, found.weights), sample.hold, source.keeps_sparse
    )
    on_sample = replace(whole, rows=sample)
    distinct = probe[first_distinct(probe, probe_weights, space.factors, k)]
    if len(distinct) < k:
        _, distinct, _ = sample.fold(Distinct(k, space.factors))
    if len(distinct) < k and size < n_rows:
        _, distinct, distinct_weights = engine.fold(Distinct(k, space.factors))
        if len(distinct) == k and isinstance(settings.init, str):
            on_sample = _varied_sample(whole, distinct, distinct_weights, seed)
    starts = (SparseStarts if source.keeps_sparse else Starts)(whole, on_sample, distinct)
    return Prepared(
        engine, whole.ledger, shares, _fingerprint(source, found), distinct, starts, sample
    )


def space_of(typical: Array, found: Findings, n_rows: int, settings: Settings) -> Space:
    lows, highs = found.values.lows, found.values.highs
    if not isinstance(settings.init, str) and settings.metric != "cosine":
        lows = np.minimum(lows, settings.init.min(axis=0))
        highs = np.maximum(highs, settings.init.max(axis=0))
    feature_weights = (
        np.ones(len(lows)) if settings.feature_weights is None else settings.feature_weights
    )
    space = space_for(typical, lows, highs, column_factors(n_rows, found.moments, feature_weights))
    return replace(space, is_spherical=True) if settings.metric == "cosine" else space


def _varied_sample(whole: Problem, distinct: Array, weights: Floats, seed: int) -> Problem:
    """A sample for input that is nearly all copies, or nearly all of no weight."""
    rows, row_weights = whole.coreset(
        padded(distinct), core_size(distinct.shape[1], len(distinct)), seed
    )
    return whole.of(np.concatenate([distinct, rows]), np.concatenate([weights, row_weights]))


def fingerprint_of(site: Site, source: Source, weights: Source | None) -> str:
    """Read the input afresh, for its fingerprint alone."""
    survey = Survey(wants_digest=True, wants_moments=False)
    with closing(Engine(site, source, weights, Needs(0, keeps_rows=False))) as engine:
        return _fingerprint(engine.source, survey.finalise(engine.fold(survey)))


def _fingerprint(source: Source, found: Findings) -> str:
    """The values and weights; and the names, axes and missing rows that a result shows too."""
    mark = f"{source.n_rows}x{source.n_columns}-" + "".join(f"{w:016x}" for w in found.digest)
    grid, id_column = source.grid, source.table and source.table.chosen.id_column
    axes = grid and (grid.shape, grid.dims, [(n, c.values.tolist()) for n, c in grid.coordinates])
    shown = source.feature_names, id_column, axes, source.left_out
    return f"{mark}-{derive_seed(*shown):016x}" if any(shown) else mark
