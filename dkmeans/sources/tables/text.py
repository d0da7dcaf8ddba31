"""CSV and its kin: parsed once, and staged."""

import itertools
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array
from dkmeans.sources.files import File
from dkmeans.sources.reading import Reading, TextFormat
from dkmeans.sources.source import Source
from dkmeans.sources.tables.columns import Chosen, Header, choose, kept_among
from dkmeans.sources.tables.layout import Layout, find_layout, stream_of, wrong_encoding
from dkmeans.sources.tables.numbers import (
    PADDING,
    Place,
    is_like_a_number,
    refuse_doubtful_points,
    to_matrix,
    without_missing,
)
from dkmeans.sources.tables.parquet import hive_keys, with_keys
from dkmeans.sources.tables.table import Column, Table, refuse_other_columns

_BLOCK_BYTES = 2**19  # Arrow reads up to 32 blocks ahead.
_PART_BYTES = 2**22
_DECIMAL = r"^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][+-]?\d\d?)?$"
_Staged = tuple[Any, Array, Place]


def open_text(files: Sequence[File], reading: Reading) -> Source:
    first = _layout(files[0], reading.text)
    keys = {name: "a Hive key" for name in hive_keys(files[0]) if name not in first.names}
    values = dict(zip(first.names, map(list, zip(*first.head, strict=True)), strict=False))
    header = Header(
        str(files[0].path if len(files) == 1 else files[0].root),
        [(name, pa.string()) for name in (*first.names, *keys)],
        lambda names: {name: values.get(name, []) for name in names},
        dict.fromkeys(first.unnamed, "unnamed") | keys,
        first.has_header,
    )
    chosen = choose(header, reading)
    if first.separator == ";":
        used = {name: values.get(name, []) for name, _ in chosen.features}
        refuse_doubtful_points(header.owner, used, reading.text)

    def batches() -> Iterator[_Staged]:
        for file in files:
            layout = first if file is files[0] else _layout(file, reading.text)
            used = [
                name
                for name in (*(f.name for f in chosen.features), *chosen.extras)
                if name not in keys
            ]
            if not ((reading.columns or reading.features) and set(used) <= set(layout.names)):
                refuse_other_columns(str(files[0].path), first.names, str(file.path), layout.names)
            yield from _joined(_converted(file, layout, chosen, reading.text))

    table, matrix = Table.of(header, chosen, reading).staged(batches())
    if chosen.id_column and all(map(_are_integers, table.column(chosen.id_column).pieces())):
        table = replace(table, types=table.types | {chosen.id_column: pa.int64()})
    for name in set(kept_among(header.owner, table.types, reading.keep)) - {chosen.id_column}:
        if reading.text.thousands != "." and (kind := _plain_kind(table.column(name))):
            table = replace(table, types=table.types | {name: kind})
    source: Source = table.opened(matrix, reading, first.has_header)
    return source


def column_names(file: File, text: TextFormat) -> list[str]:
    return _layout(file, text).names


def _layout(file: File, text: TextFormat) -> Layout:
    try:
        return find_layout(file.path, text)
    except OSError as error:
        raise _unreadable(file, error) from error


def _unreadable(file: File, error: Exception) -> Exception:
    if getattr(error, "errno", None):  # The system's, or the store's.
        return error
    return InputError(f"{file.path} cannot be read; it may be cut short or corrupt ({error}).")


def _are_integers(ids: Any) -> bool:
    """Whether nothing is lost by reading them as numbers: 007 stays text."""
    return bool(pc.all(pc.match_substring_regex(ids, r"^(0|-?[1-9]\d{0,17})$")).as_py())


def _plain_kind(column: Column) -> Any:
    """The type of a kept column, if its values are plain numbers, or else None."""
    kind = None
    for cells in (without_missing(piece).drop_null() for piece in column.pieces()):
        if len(cells) and kind != pa.float64() and _are_integers(cells):
            kind = pa.int64()
        elif len(cells):
            if not pc.all(pc.match_substring_regex(cells, _DECIMAL)).as_py():
                return None
            kind = pa.float64()
    return kind


def _parsed(file: File, layout: Layout, encoding: str) -> Iterator[Any]:
    """Batches of bytes, in which an empty cell is null."""
    ragged = []

    def judge(row: Any) -> str:
        if not row.text.strip(PADDING + layout.separator):
            return "skip"
        ragged.append(row)
        return "error"

    numbered = [str(j) for j in range(len(layout.names))]
    options = (
        pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=max(_BLOCK_BYTES, 8 * layout.longest_line),
            skip_rows=layout.skipped_lines,
            column_names=numbered,
            encoding=encoding,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=judge
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(numbered, pa.binary()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    try:
        with stream_of(file.path) as stream, pyarrow.csv.open_csv(stream, *options) as reader:
            yield from (batch.rename_columns(layout.names) for batch in reader)
    except UnicodeError:
        raise wrong_encoding(file.path, encoding) from None
    except (pa.ArrowInvalid, OSError) as error:
        if ragged:
            raise InputError(
                f"{file.path}, row {ragged[0].number} (counting from 1, with the header), has"
                f" {ragged[0].actual_columns} values where others have {len(numbered)}:"
                f" {ragged[0].text[:80]!r}."
                + " Put quotes around a value that has the separator in it."
                * (ragged[0].actual_columns > len(numbered))
            ) from None
        raise _unreadable(file, error) from error


def _converted(file: File, layout: Layout, chosen: Chosen, text: TextFormat) -> Iterator[_Staged]:
    if not layout.head:
        return
    names, first_row = [*dict.fromkeys((*(f.name for f in chosen.features), *chosen.extras))], 0
    keys = {name: value for name, value in hive_keys(file).items() if name not in layout.names}

    def convert(batch: Any, place: Place) -> _Staged:
        try:
            used = with_keys(batch, keys, names).cast(pa.schema([(n, pa.string()) for n in names]))
        except pa.ArrowInvalid:
            raise wrong_encoding(file.path, text.encoding) from None
        matrix = np.empty((len(batch), len(chosen.features)))
        to_matrix(used, chosen.features, text, place, matrix)
        extras = {name: pc.utf8_trim_whitespace(used.column(name)) for name in chosen.extras}
        return pa.table(extras), matrix, place

    with ThreadPoolExecutor(1) as pool:  # It converts one batch while the next is parsed.
        pending, last = [], None
        for batch in map(_without_empty_rows, _parsed(file, layout, text.encoding)):
            _refuse_swallowed_rows(batch, layout, Place(str(file.path), first_row))
            pending.append(pool.submit(convert, batch, Place(str(file.path), first_row)))
            first_row, last = first_row + len(batch), batch if len(batch) else last
            if len(pending) > 2:
                yield pending.pop(0).result()
        yield from (future.result() for future in pending)
    if last is not None and any(map(_ends_in_a_total, last.columns)):
        raise InputError(f"The last row of {file.path} is a total, not data. Remove it.")


def _refuse_swallowed_rows(batch: Any, layout: Layout, place: Place) -> None:
    """A quote that is never closed makes one value of the rows that follow it."""
    for name, column in zip(layout.names, batch.columns, strict=True):
        if not (np.frombuffer(column.buffers()[2] or b"", np.uint8) == ord("\n")).any():
            continue
        for row in pc.indices_nonzero(pc.match_substring(column, "\n")).to_pylist():
            _, *lines = column[row].as_py().decode(errors="replace").rstrip().splitlines() or [""]
            cells = [line.split(layout.separator) for line in lines[:-1] or lines]
            if cells and all(
                len(c) == len(layout.names) and any(map(is_like_a_number, c)) for c in cells[:3]
            ):
                raise place.fault(
                    row, name, "a quote is not closed, so its value runs over whole rows."
                )


def _ends_in_a_total(column: Any) -> bool:
    cell = column[-1].as_py() or b""
    is_total = re.fullmatch(rb"\W*(grand |sub)?(totals?|sum)\W*", cell, re.IGNORECASE)
    return bool(is_total) and pc.sum(pc.equal(column, cell)).as_py() == 1


def _without_empty_rows(batch: Any) -> Any:
    if not all(column.null_count for column in batch.columns):
        return batch
    return batch.filter(np.any([column.is_valid().to_numpy(False) for column in batch.columns], 0))


def _joined(batches: Iterator[_Staged]) -> Iterator[_Staged]:
    def part_of(staged: _Staged) -> int:
        return staged[2].first_row * int(staged[1].shape[1]) * 8 // _PART_BYTES

    for _, run in itertools.groupby(batches, part_of):
        extras, matrices, places = zip(*run, strict=True)
        yield pa.concat_tables(extras), np.concatenate(matrices), places[0]
