"""Where rows' labels go: a table, a GeoTIFF file or a zarr store."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dkmeans.engine import Engine
from dkmeans.errors import InputError, SettingsError
from dkmeans.fitting.model import Model
from dkmeans.kernels.arrays import Array, Longs
from dkmeans.sources import Source
from dkmeans.sources.grid import Grid

if TYPE_CHECKING:
    from dkmeans.sources.tables.table import Column


class Wanted(NamedTuple):
    path: Path
    inputs: list[Path]
    overwrite: bool
    ids: Column | None
    kept: Sequence[Column]
    has_distances: bool


class Sink(NamedTuple):
    writer: Any  # The stage that takes named columns.
    beside: dict[str, Any]  # What goes before the labels. Each gives a run of rows, by `read`.
    publish: Callable[[Longs, Any], None]  # Takes the clusters' sizes, and the writer's result.


def grid_of(source: Source) -> Grid:
    return source.grid or Grid((source.edges[-1],))


def fields_beside(columns: Sequence[Column], *ours: tuple[str, str]) -> list[tuple[str, Any]]:
    for column in columns:
        if column.name in dict(ours):
            raise SettingsError(
                f"A column that is written beside the results may not be named {column.name!r}, as"
                " a result's is."
            )
    return [*((column.name, column.kind) for column in columns), *ours]


def check_form(path: Path, has_distances: bool, keeps: bool) -> str:
    """The kind of sink that a path's name asks for."""
    from dkmeans.store.maps import is_map
    from dkmeans.store.tables import is_table

    kind = "map" if is_map(path) else "table" if is_table(path) else "zarr"
    if keeps and kind != "table":
        raise SettingsError("Other columns can be kept only in a .parquet, .csv or .tsv file.")
    if has_distances and kind == "map":
        raise SettingsError("A GeoTIFF file holds only labels. For distances, write a .zarr store.")
    return kind


def open_sink(wanted: Wanted, model: Model, engine: Engine) -> AbstractContextManager[Sink]:
    kind = check_form(wanted.path, wanted.has_distances, bool(wanted.kept))
    return {"map": _map_sink, "table": _table_sink, "zarr": _zarr_sink}[kind](wanted, model, engine)


@contextmanager
def _table_sink(wanted: Wanted, model: Model, engine: Engine) -> Iterator[Sink]:
    import pyarrow as pa

    from dkmeans.store.disk import drafts_beside
    from dkmeans.store.tables import TableFile, TableWriter

    beside = [*filter(None, [wanted.ids]), *wanted.kept]
    ours = ("cluster", "int32"), *[("distance", "float64")] * wanted.has_distances
    file = TableFile(wanted.path.absolute(), pa.schema(fields_beside(beside, *ours)))
    file.check(wanted.inputs, wanted.overwrite)
    with drafts_beside(file.path) as folder:
        writer, by_place = TableWriter(file, folder), {str(i): c for i, c in enumerate(beside)}
        yield Sink(writer, by_place, lambda _, runs: engine.site.call(writer.join, runs))


@contextmanager
def _map_sink(wanted: Wanted, model: Model, engine: Engine) -> Iterator[Sink]:
    from dkmeans.store.arrays import RowWriter
    from dkmeans.store.disk import drafts_beside
    from dkmeans.store.maps import check_map, write_map

    check_map(wanted.path, grid := grid_of(engine.source), wanted.inputs, wanted.overwrite)
    with drafts_beside(wanted.path) as folder:
        writer = RowWriter.at(folder, grid, {})

        def publish(sizes: Longs, _written: Any) -> None:
            write_map(writer.arrays["labels"], grid, len(sizes), folder / "map.tif", wanted.path)

        yield Sink(writer, {}, publish)


@contextmanager
def _zarr_sink(wanted: Wanted, model: Model, engine: Engine) -> Iterator[Sink]:
    from dkmeans.fitting.stored import refuse_to_replace
    from dkmeans.store.records import Entry
    from dkmeans.store.writer import RunWriter

    beside = {"id": _PlainIds(wanted.ids)} if wanted.ids else {}
    more = {name: ids.dtype for name, ids in beside.items()}
    more |= {"distance": float} if wanted.has_distances else {}
    facts = {"kind": "labels", "settings": model.settings, "n_rows": engine.n_rows}
    facts |= {"feature_names": model.feature_names}
    with closing(RunWriter(wanted.path, wanted.inputs)) as store:
        if not wanted.overwrite:
            refuse_to_replace(store, "labels")
        store.begin()
        writer = store.row_writer(grid_of(engine.source), more)

        def publish(sizes: Longs, _written: Any) -> None:
            store.publish(Entry(facts, {"centers": model.solution.centers, "sizes": sizes}), writer)

        yield Sink(writer, beside, publish)


@dataclass(frozen=True)
class _PlainIds:
    """Ids as zarr can hold them: numbers, or else text."""

    ids: Column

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
