"""Open input as the settings say, name the place of a bad value, and leave out missing rows."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dkmeans.algorithms.survey import WEIGHT_IS, checked_weight_range, set_hash
from dkmeans.blocks import Block, Memo, Needs
from dkmeans.engine import Engine, Site
from dkmeans.errors import BadValueError, InputError
from dkmeans.fitting.events import Advanced, Began, Listener
from dkmeans.fitting.settings import Settings
from dkmeans.sources import Lazy, Reading, Source, known_of, open_source, open_weights
from dkmeans.sources.reading import TextFormat
from dkmeans.sources.screen import Screen

_WINDOW_BYTES = 2**22
_Windows = list[tuple[int, int, int, int]]  # As a source has them, and a hash of what is left out.


def reading_of(settings: Settings, weights: Any = None, truth: Any = None, **more: Any) -> Reading:
    """`weights` and `truth` may be the names of columns, which are then not clustered."""
    own = {
        name: getattr(settings, name) for name in Reading._fields if name in Settings.model_fields
    }
    roles = (weights, "the weights"), (truth, "the known classes")
    return Reading(
        **own | more,
        text=TextFormat(**dict(settings.csv or ())),
        roles=tuple(pair for pair in roles if isinstance(pair[0], str)),
    )


def open_rows(
    data: Any, weights: Any, reading: Reading
) -> tuple[Source | Lazy, Source | Lazy | None]:
    opened = open_source(data, reading)
    return opened, None if weights is None else open_weights(weights, reading, opened)


def located(
    error: BaseException | None, data: Source | Lazy, weights: Source | Lazy | None
) -> None:
    """Add the file and the column's name to an error about a value."""
    if isinstance(error, BadValueError) and not error.where:
        is_weight = error.what.startswith(WEIGHT_IS)
        owner = weights if is_weight and weights else data
        if where := known_of(owner).locate(error.row, 0 if is_weight else error.column):
            error.where = f": {where}"
            error.args = (*error.args[:-1], error.where)


@contextmanager
def locating(data: Source | Lazy, weights: Source | Lazy | None = None) -> Iterator[None]:
    try:
        yield
    except BadValueError as error:
        located(error, data, weights)
        raise


@dataclass(frozen=True)
class _CountKept:
    """The stage that counts the rows that pass the screen, in each window of the input."""

    screen: Screen
    size: int
    checks_weights: bool

    def chunk(self, block: Block, so_far: _Windows | None, memo: Memo | None) -> _Windows:
        windows = so_far or []
        for start in range(0, len(block.rows), self.size):
            piece = block.cut(start, start + self.size)
            kept = ~np.isnan(self.screen.sizes(piece))
            if self.checks_weights and len(piece.weights):
                checked_weight_range(piece._replace(weights=np.where(kept, piece.weights, 0)))
            first, mark = piece.first_row, set_hash(piece.first_row + np.flatnonzero(~kept))
            windows.append((first, first + len(kept), int(np.count_nonzero(kept)), mark))
        return windows

    def combine(self, first: _Windows, second: _Windows) -> _Windows:
        return first + second


class Screened(NamedTuple):
    rows: Source  # Those that are kept, numbered from 0.
    weights: Source | None
    whole: Source  # Every row, with the screen that it is yet to pass.
    n_reads: int = 0
    is_loaded: bool = False


def screened(
    site: Site,
    source: Source,
    weights: Source | None,
    tell: Listener | None = None,
    checks_weights: bool = True,
) -> Screened:
    """If rows may be missing, count them in a pass, so that algorithms see only the others."""
    screen = source.screen
    if screen is None or not screen.skips:
        return Screened(source, weights, source)
    is_small = source.n_rows * source.row_bytes < site.room.free / 4
    # Later passes cannot cut this one's blocks, and must hold each with the rows that it keeps.
    copies = 0.5 + (source.row_bytes + 28) / (source.n_columns * source.dtype.itemsize)
    needs = Needs(
        0, work_per_row=3 + source.n_columns / 4, keeps_rows=is_small, block_copies=copies
    )
    with closing(Engine(site, replace(source, screen=None), weights, needs)) as engine:
        if tell is not None:
            engine.on_rows = lambda count: tell(Advanced(count))
            tell(Began("Finding missing rows", source.n_rows))
        engine.load_if_it_fits()
        grain = engine.source.grain
        size = max(_WINDOW_BYTES // max(source.row_bytes, 16) // grain, 1) * grain
        found = engine.fold(_CountKept(screen, size, checks_weights))
    windows = sorted((start, stop, kept) for start, stop, kept, _ in found if kept)
    whole = replace(engine.source, screen=screen)
    if not windows:
        raise InputError(
            "Every row has a missing value, so none is left. If one column is the cause, leave it"
            " out with exclude (--exclude)."
        )
    if sum(kept for *_, kept in windows) == source.n_rows:
        rows = replace(whole, screen=screen if screen.is_unit else None)
    else:
        grain, left_out = max(b - a for a, b, _ in windows), sum(w[-1] for w in found) % 2**64
        rows = replace(whole, windows=tuple(windows), grain=grain, left_out=left_out or 1)
    return Screened(rows, engine.weights, whole, engine.n_reads, engine.source.is_direct)
