"""Write a model's labels for rows, beside their ids."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dkmeans.algorithms.measure import Labeller
from dkmeans.blocks import Block, Memo, Stage
from dkmeans.engine import Budget, Engine, RowFunction, Site
from dkmeans.errors import InputError, SettingsError
from dkmeans.fitting.apply import open_for, single_pass_engine, takes_sparse
from dkmeans.fitting.events import Advanced, Began, Listener
from dkmeans.fitting.model import Model
from dkmeans.fitting.opening import locating, reading_of
from dkmeans.fitting.settings import Settings
from dkmeans.kernels.arrays import Array, Ints, Longs
from dkmeans.sources import Lazy, Source, known_of
from dkmeans.sources.grid import Grid
from dkmeans.sources.places import Location, locate
from dkmeans.sources.screen import Screen

if TYPE_CHECKING:
    from dkmeans.sources.tables.table import Column

_ROWS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Recording:
    """The stage that labels every row for a sink. It gives the clusters' sizes, and the sink's."""

    labeller: Labeller
    fill: Callable[[Block, Ints], None]
    screen: Screen | None
    sink: Stage[tuple[int, dict[str, Any]], Any]
    ids: Any = None  # It gives the ids of a run of rows, by `read`.
    has_distances: bool = False

    def chunk(self, block: Block, so_far: tuple[Longs, Any] | None, memo: Memo | None) -> Any:
        sizes, written = so_far or (np.zeros(len(self.labeller.centers), np.int64), None)
        for start in range(0, len(block.rows), _ROWS_AT_ONCE):
            piece = block.cut(start, start + _ROWS_AT_ONCE)
            columns = self.columns(piece)
            sizes += np.bincount(columns["labels"] + 1, minlength=len(sizes) + 1)[1:]
            written = self.sink.chunk((piece.first_row, columns), written, None)
        return sizes, written

    def columns(self, block: Block) -> dict[str, Any]:
        n_rows = len(block.rows)
        columns = (
            {"id": self.ids.read(block.first_row, block.first_row + n_rows)} if self.ids else {}
        )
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


def grid_of(source: Source) -> Grid:
    return source.grid or Grid((source.edges[-1],))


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


def with_ids(model: Model, data: Any, settings: Settings) -> tuple[Source | Lazy, Any]:
    opened = open_for(model, data, settings, wants_ids=True)
    table = known_of(opened).table
    if table is None or table.chosen.id_column is None:
        return opened, None
    if isinstance(opened, Lazy):
        opened = replace(table.evaluated(reading_of(settings)), screen=opened.template.screen)
    return opened, known_of(opened).table.column(table.chosen.id_column)


def fields_beside(ids: "Column | None", *others: tuple[str, str]) -> list[tuple[str, Any]]:
    if ids and ids.name in dict(others):
        raise SettingsError(f"The id column may not be named {ids.name!r}, as a result's is.")
    return [*([(ids.name, ids.kind)] if ids else []), *others]


class Caller(NamedTuple):
    """What a command adds to a call."""

    tell: Listener | None = None
    spared: Sequence[Path] = ()  # More paths that may not be written over.
    owns_process: bool = False

    def site(self, settings: Settings) -> Site:
        return Site(Budget(settings.memory_limit, self.owns_process), settings.n_threads)


A_PROGRAM = Caller()


def write_labels(
    model: Model,
    data: Any,
    output: Location,
    settings: Settings,
    has_distances: bool,
    caller: Caller = A_PROGRAM,
) -> tuple[Longs, int]:
    """Label rows into a table or a zarr store. Returns the clusters' sizes, and the row count."""
    from dkmeans.store.tables import is_table

    target = locate(output)
    sink = _table_sink if is_table(target) else _zarr_sink
    opened, ids = with_ids(model, data, settings)
    ids = ids and (ids if sink is _table_sink else _PlainIds(ids))
    fill, screen = model.labeller.fill, known_of(opened).screen
    with caller.site(settings) as site, locating(opened):
        engine = every_row(site, model, opened, caller.tell, "Writing labels")
        site.check_output(target)
        inputs = [*caller.spared, *known_of(opened).paths]
        wanted = _Wanted(target, inputs, settings.overwrite, ids, has_distances)
        with sink(wanted, model, engine) as (writer, publish):
            sizes, written = engine.fold(
                Recording(model.labeller, fill, screen, writer, ids, has_distances)
            )
            publish(sizes, written)
    return sizes, engine.n_rows


class _Wanted(NamedTuple):
    path: Path
    inputs: list[Path]
    overwrite: bool
    ids: Any
    has_distances: bool


_Sink = Iterator[tuple[Any, Callable[[Longs, Any], None]]]


@contextmanager
def _table_sink(wanted: _Wanted, model: Model, engine: Engine) -> _Sink:
    import pyarrow as pa

    from dkmeans.store.tables import TableFile, TableWriter

    fields = fields_beside(
        wanted.ids, ("cluster", "int32"), *[("distance", "float64")] * wanted.has_distances
    )
    file = TableFile(wanted.path, pa.schema(fields))
    file.check(wanted.inputs, wanted.overwrite)
    with closing(TableWriter.beside(file)) as writer:
        yield writer, lambda _, runs: engine.site.call(writer.join, runs)


@contextmanager
def _zarr_sink(wanted: _Wanted, model: Model, engine: Engine) -> _Sink:
    from dkmeans.fitting.stored import refuse_to_replace
    from dkmeans.store.records import Entry
    from dkmeans.store.writer import RunWriter

    more = {"id": wanted.ids.dtype} if wanted.ids else {}
    more |= {"distance": float} if wanted.has_distances else {}
    facts = {"kind": "labels", "settings": model.settings, "n_rows": engine.n_rows}
    facts |= {"feature_names": model.feature_names}
    with closing(RunWriter(wanted.path, wanted.inputs)) as store:
        if not wanted.overwrite:
            refuse_to_replace(store, "labels")
        store.begin()
        writer, centers = store.row_writer(grid_of(engine.source), more), model.solution.centers
        yield (
            writer,
            lambda sizes, _: store.publish(
                Entry(facts, {"centers": centers, "sizes": sizes}), writer
            ),
        )


@dataclass(frozen=True)
class _PlainIds:
    """Ids as zarr can hold them: numbers, or else text."""

    ids: "Column"

    @property
    def dtype(self) -> Any:
        is_number = str(self.ids.kind).startswith(("int", "uint", "float", "double"))
        return self.ids.kind.to_pandas_dtype() if is_number else object

    def read(self, start: int, stop: int) -> Array:
        from dkmeans.store.tables import printable

        ids = self.ids.read(start, stop)
        if ids.null_count:
            row = start + ids.is_null().index(True).as_py()
            raise InputError(f"Row {row} has no id, which zarr cannot hold. Write Parquet or CSV.")
        return np.asarray(printable(ids).cast("string") if self.dtype is object else ids)
