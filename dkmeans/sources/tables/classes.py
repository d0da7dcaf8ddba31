"""A table's column of classes, as numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array
from dkmeans.sources.source import Source
from dkmeans.sources.tables.table import Cursor, Table

_MOST_CLASSES = 2**20


@dataclass(frozen=True)
class _Codes:
    cursor: Cursor
    names: Any

    def __getitem__(self, rows: slice) -> Array:
        columns = (batch.column(0) for batch in self.cursor.read(rows.start, rows.stop))
        return np.concatenate([pc.index_in(c.cast(self.names.type), self.names) for c in columns])


def classes_in(table: Table, name: str) -> tuple[Source, Array]:
    """Each row's place among the sorted names, and those names. A blank is a class of its own."""
    column = table.column(name)
    names = pa.array([], column.kind)
    for piece in column.pieces():
        names = pc.unique(pa.concat_arrays([names, piece]))
        if len(names) > _MOST_CLASSES:
            raise InputError(
                f"Column {name!r} has too many classes; the limit is {_MOST_CLASSES:,}."
            )
    names = names.sort()
    template = Source((), (0,), 1, np.dtype(np.int32))
    source = table.source_of(template, [_Codes(cursor, names) for cursor in column.cursors])
    return source, np.array(["(blank)" if n is None else n for n in names.to_pylist()], object)
