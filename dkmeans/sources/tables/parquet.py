"""Parquet files, a few row groups to a part, each read a batch at a time."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from dkmeans.errors import InputError
from dkmeans.sources.files import File
from dkmeans.sources.places import is_remote, open_bytes
from dkmeans.sources.reading import Reading
from dkmeans.sources.source import Source
from dkmeans.sources.tables.columns import Header, choose
from dkmeans.sources.tables.numbers import Place
from dkmeans.sources.tables.table import Table, head_of, refuse_other_columns, saved_index

_PART_BYTES = 2**24
_MOST_PARTS = 64  # Of one file, since each must parse its footer.
_BUFFER_BYTES = 2**16
_COLUMN_BYTES = 2**21  # A page and a dictionary, as writers make them.
_BATCH_BYTES = 2**23
_MANY_COLUMNS = 16
_WHOLE_BYTES = 2**25 + 2**24


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    # With a buffer, Arrow reads a page at a time, and not a whole row group.
    size = _BUFFER_BYTES * (16 if is_remote(path) else 1)
    with open_bytes(path) if is_remote(path) else pa.OSFile(str(path)) as file:
        try:
            yield pq.ParquetFile(
                file, buffer_size=size, pre_buffer=False, page_checksum_verification=True
            )
        except MemoryError:
            raise
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):  # The system's, or the store's.
                raise
            raise InputError(
                f"{path} is not a whole Parquet file; it may be cut short or corrupt ({error})."
            ) from error


def hive_keys(file: File) -> dict[str, str]:
    folders = file.path.parent.parts
    return dict(map(unquote, name.split("=", 1)) for name in folders if "=" in name)  # type: ignore[misc]


def with_keys(batch: Any, keys: dict[str, str], columns: Sequence[str]) -> Any:
    """These columns, from the batch or from the names of its file's folders."""
    arrays = [
        pa.repeat(keys[name], len(batch)) if name in keys else batch.column(name)
        for name in columns
    ]
    return pa.RecordBatch.from_arrays(arrays, list(columns))


def _bytes_of(group: Any) -> int:
    return int(max(group.total_byte_size, group.num_rows * group.num_columns * 4))


def _batches(file: Any, group: int, columns: list[str], size: int) -> Any:
    # Taking turns over many columns is half as fast as reading each through.
    if len(columns) >= _MANY_COLUMNS and _bytes_of(file.metadata.row_group(group)) <= _WHOLE_BYTES:
        return file.read_row_group(group, columns, use_threads=False).to_batches(size)
    return file.iter_batches(size, [group], columns, use_threads=False)


@dataclass(frozen=True)
class RowGroups:
    path: Path
    groups: range
    n_rows: int
    place: Place
    keys: dict[str, str]

    def batches(self, columns: Sequence[str], size: int) -> Iterator[Any]:
        stored = [name for name in columns if name not in self.keys]
        with _opened(self.path) as file:
            for group in self.groups:  # One at a time, or Arrow holds on to those that it has read.
                for batch in _batches(file, group, stored, size):
                    yield (
                        batch
                        if len(stored) == len(columns)
                        else with_keys(batch, self.keys, columns)
                    )


def _survey(file: File) -> tuple[Any, list[RowGroups], list[int]]:
    """A file's schema and parts, and the bytes of each row group."""
    with _opened(file.path) as opened:
        schema, footer = opened.schema_arrow, opened.metadata
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    sizes = list(map(_bytes_of, groups))
    step = max(_PART_BYTES, sum(sizes) // _MOST_PARTS)
    runs = [before // step for before in itertools.accumulate(sizes, initial=0)]
    keys = {name: value for name, value in hive_keys(file).items() if name not in schema.names}
    parts, first_row = [], 0
    for _, run in itertools.groupby(range(len(groups)), runs.__getitem__):
        numbers = list(run)
        n_rows, place = sum(groups[i].num_rows for i in numbers), Place(str(file.path), first_row)
        parts.append(
            RowGroups(file.path.absolute(), range(numbers[0], numbers[-1] + 1), n_rows, place, keys)
        )
        first_row += n_rows
    for name in keys:
        schema = schema.append(pa.field(name, pa.string()))
    return schema, [part for part in parts if part.n_rows], sizes


def _shared_fields(files: Sequence[File], schemas: Sequence[Any], reading: Reading) -> Any:
    """One schema for all. Files need agree only on the columns that are asked for, if any are."""
    features = reading.features or reading.columns or ()
    asked = {*features, *(name.partition("[")[0] for name in features), *dict(reading.roles)}
    asked |= {*filter(None, (reading.id_column, reading.usual_id))}
    asked |= {name for name in schemas[0].names if name.lower() == "id"} - {
        *(reading.exclude or ())
    }
    keys = {name for file in files for name in hive_keys(file)}

    def relevant(schema: Any) -> Any:
        ignored = {*(reading.exclude or ()), *saved_index(schema), *keys}
        return pa.schema(
            [f for f in schema if f.name in asked or not (features or f.name in ignored)]
        )

    shared = relevant(schemas[0])
    for file, schema in zip(files, schemas, strict=True):
        if not schema.equals(schemas[0]):
            theirs = relevant(schema)
            refuse_other_columns(str(files[0].path), shared.names, str(file.path), theirs.names)
            try:
                shared = pa.unify_schemas([shared, theirs], promote_options="permissive")
            except pa.ArrowException as error:
                raise InputError(
                    f"{file.path} has other types than {files[0].path}: {error}"
                ) from error
    types = dict(zip(shared.names, shared.types, strict=True))
    return [(f.name, types.get(f.name, f.type)) for f in schemas[0]]


def open_parquet(files: Sequence[File], reading: Reading) -> Source:
    with ThreadPoolExecutor(16 if is_remote(files[0].path) else 1) as pool:
        schemas, by_file, group_sizes = zip(*pool.map(_survey, files), strict=True)
    parts = [part for some in by_file for part in some]
    sizes = [size for some in group_sizes for size in some]
    owner = str(files[0].path if len(files) == 1 else files[0].root)
    aside = saved_index(schemas[0]) | dict.fromkeys(hive_keys(files[0]), "a Hive key")
    header = Header(
        owner, _shared_fields(files, schemas, reading), functools.partial(head_of, parts), aside
    )
    if not parts:
        raise InputError(f"There are no rows in {owner}.")
    chosen = choose(header, reading)
    whole = max((size for size in sizes if size <= _WHOLE_BYTES), default=0)
    whole *= len(chosen.features) >= _MANY_COLUMNS
    decoding = max(whole, min(max(sizes), _COLUMN_BYTES * len(chosen.features))) + _BATCH_BYTES
    table = Table.of(
        header, chosen, reading, parts=parts, traits={"tile_bytes": decoding, "is_sequential": True}
    )
    source: Source = table.opened(table.matrix(chosen.features), reading)
    return source
