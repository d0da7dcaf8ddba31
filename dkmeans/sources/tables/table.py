"""A table is a sequence of parts, each of which gives Arrow batches in order."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array
from dkmeans.sources.reading import Reading, TextFormat
from dkmeans.sources.screen import screen_for
from dkmeans.sources.source import Lazy, Source, check_shape
from dkmeans.sources.spill import Spilled, SpillFile
from dkmeans.sources.tables.columns import Chosen, Header, lacks
from dkmeans.sources.tables.numbers import (
    Feature,
    Place,
    fits_float32,
    is_list,
    is_number,
    is_text,
    to_matrix,
    without_missing,
)

BATCH_VALUES = 2**18
HEAD_ROWS = 1000


class Part(Protocol):
    @property
    def n_rows(self) -> int: ...

    @property
    def place(self) -> Place: ...

    def batches(self, columns: Sequence[str], size: int) -> Iterator[Any]: ...


@dataclass(frozen=True)
class Held:
    """A part in memory, or in a spill file as an Arrow stream."""

    content: Any
    n_rows: int
    place: Place

    @classmethod
    def spilled(cls, table: Any, place: Place, spill: SpillFile) -> Held:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return cls(spill.put(np.frombuffer(sink.getvalue(), np.uint8)[None]), len(table), place)

    def batches(self, columns: Sequence[str], size: int) -> Iterator[Any]:
        table = self.content
        if isinstance(table, Spilled | np.ndarray):
            table = pa.ipc.open_stream(pa.py_buffer(table[0:1].tobytes())).read_all()
        yield from table.select(columns).to_batches(size)


class Cursor:
    """Runs of a part's rows. Only a run that follows an earlier one is spared a skip to it."""

    def __init__(self, part: Part, columns: Sequence[str], size: int) -> None:
        self.part, self.columns, self.size = part, columns, size
        self._paused: dict[int, tuple[Iterator[Any], list[Any]]] = {}  # By the row that is next.

    def __reduce__(self) -> tuple[Any, ...]:
        return Cursor, (self.part, self.columns, self.size)

    def read(self, start: int, stop: int) -> Iterator[Any]:
        at = max((row for row in list(self._paused) if row <= start), default=0)
        paused = self._paused.pop(at, None)  # Another thread may have taken it.
        rest, pending = paused or (self.part.batches(self.columns, self.size), [])
        at = at if paused else 0
        while at < stop:
            batch = pending.pop() if pending else next(rest, None)
            if batch is None:
                raise InputError(f"{self.part.place.name} has fewer rows than when it was opened.")
            if at + len(batch) > stop:
                batch, pending = batch.slice(0, stop - at), [batch.slice(stop - at)]
            if at + len(batch) > start:
                yield batch.slice(max(start - at, 0))
            at += len(batch)
        if stop < self.part.n_rows:
            self._paused[stop] = rest, pending


@dataclass(frozen=True)
class Numbers:
    """A part's features, as a matrix."""

    cursor: Cursor
    features: Sequence[Feature]
    text: TextFormat
    dtype: np.dtype[Any]

    def __getitem__(self, rows: slice) -> Array:
        out, at = np.empty((rows.stop - rows.start, width_of(self.features)), self.dtype), 0
        name, first_row = self.cursor.part.place
        for batch in self.cursor.read(rows.start, rows.stop):
            place = Place(name, first_row + rows.start + at)
            to_matrix(batch, self.features, self.text, place, out[at : at + len(batch)])
            at += len(batch)
        return out


def width_of(features: Sequence[Feature]) -> int:
    return sum(feature.width or 1 for feature in features)


@dataclass(frozen=True)
class Column:
    """One column's values as they are, by row number."""

    name: str
    kind: Any
    cursors: Sequence[Cursor]
    edges: Sequence[int]

    def read(self, start: int, stop: int) -> Any:
        edges, arrays = self.edges, []
        for i in range(bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop)):
            run = max(start - edges[i], 0), min(stop, edges[i + 1]) - edges[i]
            try:
                arrays += [self._cast(batch.column(0)) for batch in self.cursors[i].read(*run)]
            except pa.ArrowInvalid as error:
                name = self.cursors[i].part.place.name
                raise InputError(
                    f"Column {self.name!r} of {name} differs in type from other files': {error}"
                ) from error
        return pa.concat_arrays(arrays)

    def _cast(self, values: Any) -> Any:
        is_parsed = is_text(values.type) and is_number(self.kind)
        return (without_missing(values) if is_parsed else values).cast(self.kind)

    def take(self, numbers: Array) -> Any:
        order, found, start = np.argsort(numbers), [], 0
        for piece in self.pieces():
            first, stop = np.searchsorted(numbers[order], [start, start + len(piece)])
            found.append(piece.take(numbers[order[first:stop]] - start))
            start += len(piece)
        return pa.concat_arrays(found).take(np.argsort(order))

    def pieces(self) -> Iterator[Any]:
        starts = range(0, self.edges[-1], BATCH_VALUES)
        return (self.read(start, min(start + BATCH_VALUES, self.edges[-1])) for start in starts)


@dataclass(frozen=True)
class Table:
    owner: str
    types: dict[str, Any]
    chosen: Chosen
    text: TextFormat
    parts: Sequence[Part] = ()
    traits: dict[str, Any] = field(default_factory=dict)  # Of its sources.

    @classmethod
    def of(cls, header: Header, chosen: Chosen, reading: Reading, **more: Any) -> Any:
        return cls(header.owner, dict(header.fields), chosen, reading.text, **more)

    @property
    def names(self) -> list[str]:
        return list(self.types)

    def lacks(self, name: str) -> str:
        return lacks(self.owner, name, self.names)

    @cached_property
    def edges(self) -> tuple[int, ...]:
        return (0, *itertools.accumulate(part.n_rows for part in self.parts))

    def template(self, features: Sequence[Feature]) -> Source:
        is_narrow = all(fits_float32(self.types[feature.name]) for feature in features)
        return Source((), (0,), width_of(features), np.dtype("f4" if is_narrow else "f8"))

    def matrix(self, features: Sequence[Feature]) -> Source | Lazy:
        template = self.template(features)
        size, names = max(BATCH_VALUES // template.n_columns, 64), [f.name for f in features]
        parts = [
            Numbers(Cursor(p, names, size), features, self.text, template.dtype) for p in self.parts
        ]
        return self.source_of(template, parts)

    def source_of(self, template: Source, parts: Sequence[Any]) -> Source:
        """A source that has one of these for each of the table's parts."""
        check_shape((self.edges[-1], template.n_columns), self.owner)
        places = zip(self.parts, self.edges, strict=False)
        origins = tuple((edge, p.place.name) for p, edge in places if not p.place.first_row)
        source = template.with_parts(parts, [part.n_rows for part in self.parts])
        return replace(source, origins=origins, **self.traits)

    def numbers(self, name: str) -> Source | Lazy:
        if pa.types.is_nested(self.types[name]) or pa.types.is_temporal(self.types[name]):
            raise InputError(f"Column {name!r} of {self.owner} is {self.types[name]}, not numbers.")
        return described(self.matrix([Feature(name)]), feature_names=(name,))

    def column(self, name: str) -> Column:
        kind = self.types[name]
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        if pa.types.is_nested(kind):
            raise InputError(f"Column {name!r} of {self.owner} is {kind}, not single values.")
        kind = pa.string() if kind == pa.string_view() else kind
        return Column(name, kind, [Cursor(part, [name], 2**14) for part in self.parts], self.edges)

    def opened(self, matrix: Source | Lazy, reading: Reading, has_names: bool = True) -> Any:
        """The features' source, with all that is known of the table."""
        names = tuple(name for feature in self.chosen.features for name in feature.names)
        return described(
            matrix,
            feature_names=names if has_names else None,
            table=self,
            screen=screen_for(reading, (), self.template(self.chosen.features).dtype),
        )

    def staged(self, batches: Iterable[tuple[Any, Array, Place]]) -> tuple[Table, Source]:
        """Keep rows that can be read only once, in a spill file: each batch's extras and matrix."""
        spill, held, matrices = SpillFile(), [], []
        for extras, matrix, place in batches:
            if len(matrix):
                held.append(replace(Held.spilled(extras, place, spill), n_rows=len(matrix)))
                matrices.append(spill.put(matrix))
        table = Table(self.owner, self.types, self.chosen, self.text, held, {"local": True})
        return table, table.source_of(self.template(self.chosen.features), matrices)


def described(given: Source | Lazy, **facts: Any) -> Source | Lazy:
    if isinstance(given, Lazy):
        return given._replace(template=replace(given.template, **facts))
    return replace(given, **facts)


def head_of(parts: Iterable[Part], columns: list[str]) -> dict[str, list[Any]]:
    """The first values of some columns. Of lists, a few are enough."""
    head: dict[str, list[Any]] = {name: [] for name in columns}
    n_rows = 0
    for batch in itertools.chain.from_iterable(p.batches(columns, 250) for p in parts if columns):
        for name in columns:
            column = batch.column(name)
            head[name] += (column.drop_null()[:4] if is_list(column.type) else column).to_pylist()
        if (n_rows := n_rows + len(batch)) >= HEAD_ROWS:
            break
    return head


def saved_index(schema: Any) -> dict[str, str]:
    """The columns in which pandas kept a frame's index."""
    listed = (schema.pandas_metadata or {}).get("index_columns", [])
    names = [n for n in schema.names if n in listed or n.startswith("__index_level_")]
    return dict.fromkeys(names, "a saved index")


def refuse_other_columns(
    first: str, names: Sequence[str], other: str, theirs: Sequence[str]
) -> None:
    if set(names) != set(theirs):
        lacking, extra = sorted(set(names) - set(theirs)), sorted(set(theirs) - set(names))
        apart = [f"lacks {lacking}"] * bool(lacking) + [f"also has {extra}"] * bool(extra)
        raise InputError(f"{other} has other columns than {first}: it {' and '.join(apart)}.")
