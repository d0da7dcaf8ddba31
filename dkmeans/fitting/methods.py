"""Turn settings into an algorithm and its starts, for the loop to run."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dkmeans.algorithms import sparse_starts
from dkmeans.algorithms.draws import derive_seed
from dkmeans.algorithms.hartigan import Hartigan
from dkmeans.algorithms.lloyd import Lloyd, Rules
from dkmeans.algorithms.minibatch import MiniBatch, OneStep, Schedule
from dkmeans.algorithms.nearest import position_order
from dkmeans.algorithms.sample import is_sampled
from dkmeans.algorithms.search import QUICK_ROWS_EACH, core_size
from dkmeans.algorithms.second_look import SecondLook
from dkmeans.errors import EmptyClusterError
from dkmeans.fitting.prepare import Prepared
from dkmeans.fitting.settings import KMeansSettings, MiniBatchSettings, Settings
from dkmeans.kernels.arrays import Floats, padded


class Method(NamedTuple):
    algorithm: Lloyd
    n_starts: int
    centers: Callable[[int], Floats]  # Of the start with this number.
    n_distinct: int | None = None  # Only if there are fewer distinct rows than clusters.


class _HartiganWithSecondLook(SecondLook, Hartigan):
    pass


def has_sparse_kernels(settings: Settings) -> bool:
    """Whether such a fit can take sparse rows as they are."""
    return (
        isinstance(settings, KMeansSettings)
        and (
            settings.algorithm != "hartigan"
            and settings.ties == "lowest"
            and settings.scale is None
        )
        and (not isinstance(settings.init, str) or settings.init in sparse_starts.START_NAMES)
    )


def choose_method(prepared: Prepared, settings: Settings) -> Method:
    if len(prepared.distinct) < settings.n_clusters:
        return _one_centre_a_row(prepared, settings)
    if isinstance(settings, MiniBatchSettings):
        return _minibatch(prepared, settings)
    assert isinstance(settings, KMeansSettings)
    is_hartigan = settings.algorithm == "hartigan"
    has_more = is_sampled(prepared.engine.n_rows, prepared.engine.source.width, settings.n_clusters)
    tol = settings.tol if has_more and not is_hartigan else 0
    basics = (
        prepared.ledger,
        prepared.shares.pruning,
        Rules(
            settings.max_iter, tol, settings.empty, settings.ties, isinstance(settings.init, str)
        ),
    )
    algorithm = (Hartigan if is_hartigan else Lloyd)(*basics)
    if not isinstance(settings.init, str):
        return Method(algorithm, 1, lambda _: padded(settings.init))
    if settings.init == "auto" and has_more and not prepared.engine.source.keeps_sparse:
        kind = _HartiganWithSecondLook if is_hartigan else SecondLook
        algorithm = kind(
            *basics, prepared.starts.sample, settings.random_state or 0, prepared.sample.release
        )
    return Method(
        algorithm, settings.n_init, functools.partial(_start, prepared, settings, settings.init)
    )


def _start(prepared: Prepared, settings: Settings, name: str, number: int) -> Floats:
    centers = prepared.starts.make(
        name, settings.n_clusters, derive_seed(settings.random_state, number)
    )
    prepared.sample.release()
    return centers


def _one_centre_a_row(prepared: Prepared, settings: Settings) -> Method:
    distinct, k = prepared.distinct, settings.n_clusters
    if settings.empty == "error":
        raise EmptyClusterError(
            f"There are only {len(distinct)} distinct rows for {k} clusters, and empty='error'."
        )
    algorithm = Lloyd(prepared.ledger, prepared.shares.pruning, Rules(2, 0, "keep"))
    distinct = np.asarray(distinct)[position_order(padded(distinct))]
    return Method(
        algorithm, 1, lambda _: padded(distinct[np.arange(k) % len(distinct)]), len(distinct)
    )


def _best_start(prepared: Prepared, settings: Settings, _number: int) -> Floats:
    """Mini-batch runs once, from whichever of `n_init` starts does best on the sample."""
    starts = prepared.starts
    if not isinstance(settings.init, str):
        return padded(settings.init)
    if len(prepared.distinct) < settings.n_clusters:
        return _one_centre_a_row(prepared, settings).centers(0)
    name = "quick" if settings.init == "auto" else settings.init
    tried = (_start(prepared, settings, name, number) for number in range(settings.n_init))
    return (
        next(tried)
        if settings.n_init == 1
        else min(tried, key=lambda c: starts.sample.lloyd(c, 0, 0, "keep").cost)
    )


def _minibatch(prepared: Prepared, settings: MiniBatchSettings) -> Method:
    ledger, k = prepared.ledger, settings.n_clusters
    is_searched = isinstance(settings.init, str) and settings.init == "auto"
    prior_rows = (
        min(core_size(ledger.space.n_columns, k, QUICK_ROWS_EACH), ledger.n_rows) / k / 2
        if is_searched
        else 0
    )
    schedule = Schedule(
        settings.batch_size,
        settings.max_no_improvement,
        settings.reassignment_ratio,
        settings.random_state or 0,
        prior_rows,
    )
    rules = Rules(
        settings.max_iter, settings.tol, settings.empty, renumbers=isinstance(settings.init, str)
    )
    algorithm = MiniBatch(ledger, prepared.shares.pruning, rules, schedule, prepared.sample.pool)
    return Method(algorithm, 1, functools.partial(_best_start, prepared, settings))


def one_step(prepared: Prepared, settings: Settings, counts: Floats) -> Method:
    rules = Rules(1, 0, "relocate" if settings.empty == "relocate" else "keep")
    algorithm = OneStep(prepared.ledger, prepared.shares.pruning, rules, counts)
    return Method(algorithm, 1, functools.partial(_best_start, prepared, settings))
