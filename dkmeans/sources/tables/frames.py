"""pandas, Dask and Arrow tables, and any that speaks Arrow."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dkmeans.kernels.arrays import Array
from dkmeans.sources.arrays import is_instance
from dkmeans.sources.reading import Reading
from dkmeans.sources.source import Lazy, Source
from dkmeans.sources.tables.columns import Header, choose
from dkmeans.sources.tables.numbers import Feature, Place
from dkmeans.sources.tables.table import (
    HEAD_ROWS,
    Cursor,
    Held,
    Numbers,
    Table,
    head_of,
    saved_index,
    width_of,
)

_OWNER = "the table"


def _to_arrow(frame: Any, wanted: Sequence[str] | None = None) -> tuple[Any, dict[str, str]]:
    """A pandas frame with its named index, and those of the columns that are the index's."""
    index = {
        str(name): frame.index.get_level_values(level)
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    }
    pairs = [*((str(name), values) for name, values in frame.items()), *index.items()]
    pairs = [pair for pair in pairs if wanted is None or pair[0] in wanted]
    arrays = [_array(values) for _, values in pairs]
    return pa.table(arrays, [name for name, _ in pairs]), dict.fromkeys(index, "the index")


def _array(values: Any) -> Any:
    if hasattr(values.dtype, "fill_value"):  # pandas' own sparse columns.
        values = np.asarray(values)
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException, OverflowError:  # Numbers with a stray word, say.
        return pa.array(values.astype(str), from_pandas=True)


def open_frame(data: Any, reading: Reading) -> Source | Lazy:
    is_lazy = hasattr(data, "to_dask_array")
    if is_lazy:
        needs_rows = any(kind.kind not in "fb" for kind in data.dtypes)
        arrow, aside = _to_arrow(_first_rows(data) if needs_rows else data._meta)
    elif is_instance(data, "pandas", "DataFrame"):
        arrow, aside = _to_arrow(data)
    else:
        arrow = pa.table(data)
        aside = saved_index(arrow.schema)
    parts = [Held(arrow, len(arrow), Place(_OWNER, 0))]
    has_names = arrow.column_names != list(map(str, range(arrow.num_columns)))
    fields = list(zip(arrow.column_names, arrow.schema.types, strict=True))
    header = Header(_OWNER, fields, functools.partial(head_of, parts), aside, has_names)
    chosen = choose(header, reading)
    if is_lazy:
        table = LazyTable.of(header, chosen, reading, frame=data)
    else:
        table = Table.of(
            header, chosen, reading, parts=parts, traits={"local": True, "in_memory": True}
        )
    opened: Source | Lazy = table.opened(table.matrix(chosen.features), reading, has_names)
    return opened


def _first_rows(frame: Any) -> Any:
    heads = (partition.head(HEAD_ROWS, compute=False).compute() for partition in frame.partitions)
    return next((head for head in heads if len(head)), frame._meta)


def _partition_matrix(frame: Any, number: int, numbers: Numbers) -> Array:
    names = [feature.name for feature in numbers.features]
    part = Held(_to_arrow(frame, names)[0], len(frame), Place(f"Partition {number}", 0))
    cursor = Cursor(part, names, max(2**18 // width_of(numbers.features), 64))
    return Numbers(cursor, numbers.features, numbers.text, numbers.dtype)[0 : len(frame)]


@dataclass(frozen=True)
class LazyTable(Table):
    """A Dask frame, whose rows have no numbers until it is evaluated."""

    frame: Any = None

    def _numbers(self, features: Sequence[Feature]) -> Numbers:
        return Numbers(None, features, self.text, self.template(features).dtype)  # type: ignore[arg-type]

    def matrix(self, features: Sequence[Feature]) -> Lazy:
        import dask.array
        from dask.delayed import delayed

        template = self.template(features)
        convert = delayed(
            functools.partial(_partition_matrix, numbers=self._numbers(features)), pure=False
        )
        shape = np.nan, template.n_columns
        blocks = [
            dask.array.from_delayed(convert(partition, number), shape, template.dtype)
            for number, partition in enumerate(self.frame.to_delayed())
        ]
        return Lazy(dask.array.concatenate(blocks, allow_unknown_chunksizes=True), template)

    def evaluated(self, reading: Reading) -> Source:
        """The frame staged here, a partition at a time, with its ids beside its features."""

        def batches() -> Iterator[tuple[Any, Array, Place]]:
            for number, partition in enumerate(self.frame.partitions):
                frame = partition.compute()
                matrix = _partition_matrix(frame, number, self._numbers(self.chosen.features))
                yield (
                    _to_arrow(frame, self.chosen.extras)[0],
                    matrix,
                    Place(f"Partition {number}", 0),
                )

        table, matrix = self.staged(batches())
        source: Source = table.opened(matrix, reading)
        return source
