"""Predict a job's memory from its shape, and share out the budget."""

import math
from dataclasses import dataclass, replace

from dkmeans.algorithms.grouping import Pruning, choose_pruning, memo_bytes
from dkmeans.algorithms.sample import is_sampled
from dkmeans.algorithms.search import core_size
from dkmeans.blocks import Needs
from dkmeans.engine import Site, least_bytes
from dkmeans.fitting.settings import KMeansSettings, Settings
from dkmeans.kernels.arrays import round_up
from dkmeans.kernels.codes import code_words
from dkmeans.kernels.target import LANES, TILE
from dkmeans.sources import Source

USUAL_DIGITS = 3
_COPIES_OF_CENTERS = 8  # Old, new, anchors, slots, codes, and what a checkpoint makes of them.
_RUNTIME_BYTES = 2**23
_SHORT_FIT = 40  # Iterations.


def pass_needs(
    n_columns: int, n_clusters: int, pruning: Pruning | None, n_digits: int = USUAL_DIGITS
) -> Needs:
    """The needs of passes that assign and total; with `pruning`, they keep a memo."""
    width, words = round_up(n_columns, LANES), code_words(n_columns)
    return Needs(
        partial=8 * n_clusters * (n_digits * width + 4 * LANES) + 8 * TILE * width,
        shared=_RUNTIME_BYTES + _COPIES_OF_CENTERS * 8 * n_clusters * width,
        memo_per_row=memo_bytes(n_columns, pruning.n_bounds) if pruning else 0,
        scratch=2**17 + 4 * TILE * (words + n_clusters // 8),
        work_per_row=assign_nanoseconds(n_columns, n_clusters),
    )


def either(first: Needs, second: Needs) -> Needs:
    """Enough for passes of both kinds."""
    return first._replace(
        partial=max(first.partial, second.partial),
        shared=max(first.shared, second.shared),
        work_per_row=max(first.work_per_row, second.work_per_row),
    )


def assign_nanoseconds(n_columns: int, n_clusters: int) -> float:
    """A rough time for one row, to judge whether threads and tasks are worth their cost."""
    return 1 + n_columns / 10 + n_clusters * (code_words(n_columns) + 4) / 100


@dataclass(frozen=True)
class Shares:
    """How a fit uses this process's budget. None of it bears on the result."""

    n_columns: int
    n_clusters: int
    memo_pruning: Pruning | None
    starts_at_once: int  # That share each read of streamed input.
    for_sample: float  # A larger sample goes to a file.
    for_core: float
    for_search: float  # The core, and the memos of passes over the sample.
    reserved: float  # For the whole fit: the sample, and labels that are returned as an array.

    @property
    def pruning(self) -> Pruning:
        return self.memo_pruning or choose_pruning("lloyd", 0, self.n_columns, self.n_clusters, 0)

    def needs(self, n_digits: int) -> Needs:
        one = pass_needs(self.n_columns, self.n_clusters, self.memo_pruning, n_digits)
        more_centers = (self.starts_at_once - 1) * (one.shared - _RUNTIME_BYTES)
        return one._replace(
            partial=one.partial * self.starts_at_once,
            shared=one.shared + more_centers,
            between_passes=self.for_search,
        )


def divide(site: Site, source: Source, settings: Settings, sample_size: int) -> Shares:
    """Share out what is left beyond the least that the fit can run in."""
    n_rows, n_columns, k = source.n_rows, source.n_columns, settings.n_clusters
    bare = pass_needs(n_columns, k, None)
    reserved = 16 * sample_size + 4 * n_rows * source.in_memory
    for_core = to_search = 0.0
    if settings.needs_sample:
        core_rows = core_size(source.width, k)
        core_rows = sample_size if sample_size <= 2 * core_rows else core_rows
        for_core = core_rows * (2 * source.row_bytes + 4 * source.width + 128)
        to_search = for_core + 1.25 * least_bytes(replace(source, grain=1, tile_bytes=0), bare)
    # Reading and searching take turns in the same memory.
    least = reserved + max(least_bytes(source, bare), to_search)
    if reserved + to_search > site.room.free:
        raise site.room.refusal(least, "for the program, reading, and the search for a start")
    spare = max(site.room.free - least, 0)

    sample_bytes = sample_size * source.row_bytes
    for_sample = sample_bytes if sample_bytes <= 0.4 * spare else 0
    for_memos = min(sample_size * memo_bytes(source.width, 16), 0.3 * spare) * settings.needs_sample
    pruning = _pruning(site, source, settings, 0.8 * (spare - for_sample - for_memos))
    at_once = 1
    if settings.n_init > 1 and not source.is_direct:
        affordable = min(spare, 2**30) / site.threads / 64 / bare.partial
        at_once = min(max(int(affordable), 1), settings.n_init)
    for_search = to_search + for_memos
    return Shares(
        n_columns, k, pruning, at_once, for_sample, for_core, for_search, reserved + for_sample
    )


def _pruning(site: Site, source: Source, settings: Settings, room: float) -> Pruning | None:
    if not isinstance(settings, KMeansSettings):
        return None  # One pass over all rows has no use for a memo.
    shape = source.n_rows, source.n_columns, settings.n_clusters
    if source.keeps_sparse:
        return choose_pruning("lloyd", *shape, 0)
    row_room = room / source.n_rows - (0 if source.is_direct else source.row_bytes)
    if site.client is not None or row_room <= memo_bytes(source.n_columns, 2):
        row_room = math.inf  # Bounds are fitted to the room only where this process holds all rows.
    is_exhaustive = settings.tol == 0 or settings.algorithm == "hartigan" or not is_sampled(*shape)
    is_long = is_exhaustive and settings.max_iter > _SHORT_FIT
    return choose_pruning(settings.algorithm, *shape, row_room, is_long)
