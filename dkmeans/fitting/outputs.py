"""Write a model's labels for rows, beside their ids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dkmeans.algorithms.measure import Labeller
from dkmeans.blocks import Block, Memo, Stage
from dkmeans.engine import Budget, Engine, RowFunction, Site
from dkmeans.errors import SettingsError
from dkmeans.fitting.apply import open_for, open_like, single_pass_engine, takes_sparse
from dkmeans.fitting.events import Advanced, Began, Listener
from dkmeans.fitting.model import Model
from dkmeans.fitting.opening import locating, reading_of
from dkmeans.fitting.settings import Settings
from dkmeans.fitting.sinks import Wanted, check_form, open_sink
from dkmeans.kernels.arrays import Array, Ints, Longs
from dkmeans.sources import Lazy, Source, known_of
from dkmeans.sources.places import Location, locate
from dkmeans.sources.screen import Screen

_ROWS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Recording:
    """The stage that labels every row for a sink. It gives the clusters' sizes, and the sink's."""

    labeller: Labeller
    fill: Callable[[Block, Ints], None]
    screen: Screen | None
    sink: Stage[tuple[int, dict[str, Any]], Any]
    beside: dict[str, Any] = field(default_factory=dict)  # As a `Sink` has it.
    has_distances: bool = False

    def chunk(self, block: Block, so_far: tuple[Longs, Any] | None, memo: Memo | None) -> Any:
        sizes, written = so_far or (np.zeros(len(self.labeller.centers), np.int64), None)
        step = _ROWS_AT_ONCE // (1 + len(self.beside) // 4) or 1
        for start in range(0, len(block.rows), step):
            piece = block.cut(start, start + step)
            columns = self.columns(piece)
            sizes += np.bincount(columns["labels"] + 1, minlength=len(sizes) + 1)[1:]
            written = self.sink.chunk((piece.first_row, columns), written, None)
        return sizes, written

    def columns(self, block: Block) -> dict[str, Any]:
        n_rows = len(block.rows)
        run = block.first_row, block.first_row + n_rows
        columns = {name: column.read(*run) for name, column in self.beside.items()}
        if not self.has_distances:
            labels = np.empty(n_rows, np.int32)
            RowFunction(self.fill, (), np.int32, 0, self.screen).write(block, labels)
            return columns | {"labels": labels}
        both = np.empty((n_rows, 2))
        RowFunction(self._fill_both, (2,), np.float64, 0, self.screen).write(block, both)
        labels = np.nan_to_num(both[:, 0], nan=-1).astype(np.int32)
        return columns | {"labels": labels, "distance": both[:, 1]}

    def _fill_both(self, block: Block, out: Array) -> None:
        labels = np.empty(len(out), np.int32)
        self.fill(block, labels)
        out[:, 0], out[:, 1] = labels, self.labeller.distances(block, labels)

    def combine(self, first: tuple[Longs, Any], second: tuple[Longs, Any]) -> tuple[Longs, Any]:
        return first[0] + second[0], self.sink.combine(first[1], second[1])


def every_row(
    site: Site, model: Model, data: Source | Lazy, tell: Listener | None, name: str
) -> Engine:
    """An engine for one pass over all rows as they are stored, missing ones too."""
    source, _ = site.settle(data, None)
    source = source.kept_sparse() if takes_sparse(model) else source
    engine = single_pass_engine(site, model, replace(source, screen=None), None)
    if tell is not None:
        engine.on_rows = lambda count: tell(Advanced(count))
        tell(Began(name, engine.n_rows))
    return engine


def kept_names(source: Source, keep: Sequence[str]) -> list[str]:
    """The columns that go beside the id. "all" is those that have single values."""
    if not keep:
        return []
    if source.table is None:
        raise SettingsError("Only a table has columns to keep.")
    from dkmeans.sources.tables.columns import kept_among

    names = kept_among(source.table.owner, source.table.types, keep)
    return [name for name in names if name != source.table.chosen.id_column]


def with_ids(
    opened: Source | Lazy, settings: Settings, keeps: bool = False
) -> tuple[Source | Lazy, Any]:
    """Input from which other columns can be read by row number, and its ids if it has any."""
    table = known_of(opened).table
    name = table and table.chosen.id_column
    if isinstance(opened, Lazy) and (name or keeps):
        opened = replace(table.evaluated(reading_of(settings)), screen=opened.template.screen)
    return opened, name and known_of(opened).table.column(name)


class Extras(NamedTuple):
    """What is written beside the labels and the ids."""

    has_distances: bool = False
    keep: Sequence[str] = ()


class Caller(NamedTuple):
    """What a command adds to a call."""

    tell: Listener | None = None
    spared: Sequence[Path] = ()  # More paths that may not be written over.
    owns_process: bool = False

    def site(self, settings: Settings) -> Site:
        return Site(Budget(settings.memory_limit, self.owns_process), settings.n_threads)


A_PROGRAM = Caller()


def _fill_stored(stored: Callable[[int, int], Array], block: Block, out: Ints) -> None:
    out[:] = stored(block.first_row, block.first_row + len(out))


def write_labels(
    model: Model,
    data: Any,
    output: Location,
    settings: Settings,
    extras: Extras,
    caller: Caller = A_PROGRAM,
    stored: Callable[[int, int], Array] | None = None,
) -> tuple[Longs, int]:
    """Label rows, or copy their `stored` labels. Returns the clusters' sizes, and the row count."""
    check_form(target := locate(output), extras.has_distances, bool(extras.keep))
    opened = (open_like if stored else open_for)(model, data, settings, keep=tuple(extras.keep))
    names = kept_names(known_of(opened), extras.keep)
    opened, ids = with_ids(opened, settings, bool(names))
    known = known_of(opened)
    fill, screen = (
        (partial(_fill_stored, stored), None) if stored else (model.labeller.fill, known.screen)
    )
    with caller.site(settings) as site, locating(opened):
        engine = every_row(site, model, opened, caller.tell, "Writing labels")
        site.check_output(target)
        inputs, kept = [*caller.spared, *known.paths], [known.table.column(name) for name in names]
        wanted = Wanted(target, inputs, settings.overwrite, ids, kept, extras.has_distances)
        with open_sink(wanted, model, engine) as (writer, beside, publish):
            stage = Recording(model.labeller, fill, screen, writer, beside, extras.has_distances)
            sizes, written = engine.fold(stage)
            publish(sizes, written)
    return sizes, engine.n_rows
