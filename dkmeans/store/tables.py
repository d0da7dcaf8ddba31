"""Results as one Parquet or CSV file, which is there whole or not at all."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from dkmeans.errors import SettingsError, StoreError
from dkmeans.sources.places import is_remote, open_bytes, replacing
from dkmeans.store.disk import read_if_there, write_durably
from dkmeans.store.writer import check_replaceable

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_MARK = {b"written_by": b"dkmeans"}
_GROUP_ROWS, _GROUP_BYTES = 2**18, 2**25
_FORMULA = r"^(\s*[=+@-]|[\t\r\n])"
_PLAIN_NUMBER = r"^[+-]?\d+(\.\d+)?([eE][+-]?\d+)?$"


def is_table(path: Path) -> bool:
    """Whether an output's name asks for a table."""
    suffix = path.suffix.lower()
    if suffix in (".npy", ".gz", ".xlsx", ".json", ".txt", ".png", ".jpg", ".nc", ".h5"):
        raise SettingsError(
            f"{path} should end in .parquet, .csv, .tsv or .zarr; or for a map, .tif."
        )
    return suffix in (*_SEPARATORS, ".parquet", ".pq")


def printable(column: Any) -> Any:
    """UUIDs and bytes as text; anything else as it is."""
    if isinstance(column.type, pa.BaseExtensionType) or "binary" in str(column.type):
        values = (v.hex() if isinstance(v, bytes) else v and str(v) for v in column.to_pylist())
        return pa.array(values, pa.string())
    return column


def _as_text(column: Any) -> Any:
    """With a quote mark before what a spreadsheet would run as a formula."""
    column = printable(column)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    text = column.cast(pa.string())
    is_risky = pc.and_not(*(pc.match_substring_regex(text, p) for p in (_FORMULA, _PLAIN_NUMBER)))
    return pc.if_else(is_risky, pc.binary_join_element_wise("'", text, ""), text)


@dataclass(frozen=True)
class TableFile:
    path: Path
    schema: Any

    def check(self, inputs: Iterable[Path], overwrite: bool) -> None:
        """Only an earlier output with these columns is replaced unasked."""
        check_replaceable(self.path, inputs, lambda: overwrite or self._is_ours())

    def _is_ours(self) -> bool:
        with open_bytes(self.path) as file:
            if self._separator:
                return file.read(len(header := self._header())) == header
            try:
                stored = pq.read_schema(file)
            except pa.ArrowInvalid:
                return False
        return bool(stored.metadata == _MARK and stored.names == self.schema.names)

    @property
    def _separator(self) -> str | None:
        return _SEPARATORS.get(self.path.suffix.lower())

    def _header(self) -> bytes:
        return self.encode(pa.table([[name] for name in self.schema.names], self.schema.names))

    def encode(self, table: Any) -> bytes:
        """Some rows, as `write` takes them."""
        sink = pa.BufferOutputStream()
        if self._separator:
            options = pyarrow.csv.WriteOptions(include_header=False, delimiter=self._separator)
            text = pa.table(list(map(_as_text, table.columns)), table.column_names)
            pyarrow.csv.write_csv(text, sink, options)
        else:
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)
        return bytes(sink.getvalue().to_pybytes())

    def write(self, runs: Iterable[bytes]) -> None:
        with replacing(self.path) as file:
            if self._separator:
                file.write(self._header())
                for run in runs:
                    file.write(run)
                return
            with pq.ParquetWriter(file, self.schema.with_metadata(_MARK)) as writer:
                for group in _grouped(pa.ipc.open_stream(run).read_all() for run in runs):
                    writer.write_table(group)


def _grouped(tables: Iterable[Any]) -> Iterator[Any]:
    waiting, fullness = [], 0.0
    for table in tables:
        waiting.append(table)
        fullness += max(len(table) / _GROUP_ROWS, table.nbytes / _GROUP_BYTES)
        if fullness >= 1:
            yield pa.concat_tables(waiting)
            waiting, fullness = [], 0
    if waiting:
        yield pa.concat_tables(waiting)


@dataclass(frozen=True)
class TableWriter:
    """The stage that writes each run of rows to a hidden folder. `join` makes one file of them."""

    file: TableFile
    folder: Path

    def chunk(
        self, block: tuple[int, dict[str, Any]], so_far: list[tuple[int, str]] | None, memo: object
    ) -> list[tuple[int, str]]:
        (first_row, columns), schema = block, self.file.schema
        if not is_remote(self.folder) and not self.folder.is_dir():
            raise StoreError(
                f"A worker cannot see {self.folder.parent}. The output must be on a shared file"
                " system, or in an object store."
            )
        arrays = [pa.array(column, from_pandas=True) for column in columns.values()]
        name = uuid.uuid4().hex  # A task may run twice.
        write_durably(self.folder / name, self.file.encode(pa.table(arrays, schema=schema)))
        return [*(so_far or ()), (first_row, name)]

    def combine(
        self, first: list[tuple[int, str]], second: list[tuple[int, str]]
    ) -> list[tuple[int, str]]:
        return first + second

    def join(self, runs: list[tuple[int, str]]) -> None:
        def read(name: str) -> bytes:
            if (content := read_if_there(self.folder / name)) is None:
                raise StoreError(
                    f"Some labels were lost from {self.folder}. Is another job writing there?"
                )
            return content

        self.file.write(read(name) for _, name in sorted(runs))
