"""Find a text table's separator, its header, and where its rows begin."""

import csv
import io
import itertools
import lzma
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from dkmeans.errors import InputError
from dkmeans.sources.places import open_bytes
from dkmeans.sources.reading import TextFormat
from dkmeans.sources.source import check_shape
from dkmeans.sources.tables.numbers import PADDING, is_like_a_number, is_missing, is_mostly_numbers
from dkmeans.sources.tables.table import HEAD_ROWS

_SEPARATORS = "\t;|, "  # Where several fit, the earlier is the less likely to be part of a value.
_HEAD_CHARACTERS = 2**20
LONGEST_LINE = 2**23
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


class Layout(NamedTuple):
    separator: str
    skipped_lines: int
    names: list[str]
    has_header: bool
    head: list[list[str]]
    unnamed: list[str]  # Columns whose header cell is blank.
    longest_line: int


class _Row(NamedTuple):
    cells: list[str]
    first_line: int
    end_line: int


@contextmanager
def stream_of(path: Path) -> Iterator[Any]:
    with open_bytes(path) as file:
        unpacked: Any = file
        try:
            if path.suffix.lower() == ".xz":
                unpacked = lzma.LZMAFile(file)  # noqa: SIM115
            elif path.suffix.lower() == ".zip":
                archive = zipfile.ZipFile(file)
                names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
                if len(names) != 1:
                    raise InputError(f"{path} holds {len(names)} files. Unpack it first.")
                unpacked = archive.open(names[0])
            yield pa.input_stream(unpacked, compression=_CODECS.get(path.suffix.lower()))
        except (lzma.LZMAError, zipfile.BadZipFile, EOFError) as error:
            raise OSError(str(error)) from error


def wrong_encoding(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} is not text in the encoding {encoding}. If it is a table, name its encoding, such"
        " as --encoding cp1252 or utf-16 (in Python, csv={'encoding': ...})."
    )


def _head_lines(path: Path, encoding: str) -> list[str]:
    lines: list[str] = []
    size = 0
    try:
        with stream_of(path) as stream:
            text = io.TextIOWrapper(stream, encoding, newline="")
            while (size < _HEAD_CHARACTERS or len(lines) < 12) and len(lines) < HEAD_ROWS:
                if not (line := text.readline(LONGEST_LINE)):
                    break
                if "\0" in line:
                    raise wrong_encoding(path, encoding)
                if len(line) == LONGEST_LINE:
                    raise InputError(f"{path} has a line of over {LONGEST_LINE:,} characters.")
                lines.append(line if lines else line.removeprefix("\N{BYTE ORDER MARK}"))
                size += len(line)
    except UnicodeError:
        raise wrong_encoding(path, encoding) from None
    return lines


def _rows(lines: list[str], separator: str) -> list[_Row]:
    reader, rows, before = csv.reader(lines, delimiter=separator), [], 0
    try:
        for cells in reader:
            cells = [cell.strip(PADDING) for cell in cells]
            if any(cells):
                rows.append(_Row(cells, before, reader.line_num))
            before = reader.line_num
    except csv.Error:  # A cell too long for the csv module: the rows so far must serve.
        pass
    return rows


def _width(rows: list[_Row]) -> tuple[int, float]:
    """The usual number of cells, and the share of rows that have it."""
    counts = Counter(len(row.cells) for row in reversed(rows))
    width, count = max(counts.items(), key=lambda pair: pair[1], default=(0, 0))
    return width, count / max(len(rows), 1)


def _separator(lines: list[str], decimal: str) -> str:
    def fit(separator: str) -> float:
        width, share = _width(_rows(lines[:200], separator))
        return share * (width > 1 and share >= 0.5) * (0.5 if separator in (decimal, " ") else 1)

    best = max(_SEPARATORS, key=fit)
    return best if fit(best) else ";" if decimal == "," else ","


def find_layout(path: Path, text: TextFormat) -> Layout:
    lines = _head_lines(path, text.encoding)
    separator = text.separator or _separator(lines, text.decimal)
    rows = _rows(lines, separator)
    if not rows:
        raise InputError(f"There are no rows in {path}.")
    width = _width(rows)[0]
    check_shape((len(rows), width), str(path))
    body = [row.cells for row in rows[len(rows) // 2 :] if len(row.cells) == width] or [
        [""] * width
    ]
    live = {j for j, column in enumerate(zip(*body, strict=True)) if any(column)}
    numeric = [j for j in sorted(live) if is_mostly_numbers([cells[j] for cells in body])]

    def tally(cells: list[str]) -> tuple[int, int]:
        """Numbers and words, in the columns that hold numbers."""
        known = [cells[j] for j in numeric if j < len(cells) and not is_missing(cells[j])]
        return (count := sum(map(is_like_a_number, known))), len(known) - count

    def is_tabular(row: _Row, following: _Row | None) -> bool:
        cells, filled = row.cells, sum(map(bool, row.cells))
        if (
            tally(cells)[0]
            and not tally(cells)[1]
            and (len(cells) == width or tally(cells)[0] == filled)
        ):
            return True
        if len(cells) < width:  # R leaves out the name of its row names.
            return len(cells) == width - 1 > 1 and not (following and tally(following.cells)[1])
        return 2 * filled > len(live) or not cells[0] or bool(cells[-1])

    pairs = itertools.zip_longest(rows, rows[1:])
    start = next((i for i, pair in enumerate(pairs) if is_tabular(*pair)), 0)
    first, rest = rows[start], [row.cells for row in rows[start + 1 :]]
    has_header = text.header
    if has_header is None:
        has_header = _is_header(path, first.cells, rest, numeric, *tally(first.cells))
    if start and not has_header and not text.separator and width == 2 and separator in ", ":
        raise InputError(
            f"{path} may have two columns, or one with {separator!r} in its numbers. Pass"
            " --separator, and --decimal or --thousands."
        )
    if not has_header:
        names = [f"column {j}" for j in range(width)]
        unnamed, rest = [names[j] for j in range(width) if j not in live], [first.cells, *rest]
    else:
        lacks_first = len(first.cells) == width - 1 and width - 1 in live
        cells = [*[""] * lacks_first, *first.cells]
        if any(cells[width:]):
            raise InputError(
                f"The header of {path} has {len(cells)} names, but its rows have {width} values."
            )
        cells = [*cells, *[""] * width][:width]
        names = [cell or f"Unnamed: {j}" for j, cell in enumerate(cells)]
        unnamed = [
            names[j] for j, cell in enumerate(cells) if not cell and (j == 0 or j not in live)
        ]
    skipped = first.end_line if has_header else first.first_line
    head = [cells for cells in rest if len(cells) == width]
    return Layout(separator, skipped, names, has_header, head, unnamed, max(map(len, lines)))


def _is_header(
    path: Path,
    cells: list[str],
    rest: list[list[str]],
    numeric: list[int],
    numbers: int,
    words: int,
) -> bool:
    if not numeric or words > numbers:
        return True
    values = [cells[j] for j in numeric if j < len(cells) and cells[j].isdecimal()]
    counts_up = len(values) == numbers > 1 and all(
        int(b) - int(a) == 1 for a, b in itertools.pairwise(values)
    )  # pandas names columns 0, 1, 2, and people name them by year.
    is_like_names = counts_up and (values[0] == "0" or 1900 <= int(values[0]) <= 2100)
    below = [row[j] for row in rest for j in numeric if j < len(row)]
    n_fractions = sum("." in cell or "," in cell for cell in below)
    if is_like_names and n_fractions:
        return True
    # Wavelengths, say: whole numbers that rise, above rows of fractions.
    rises = len(values) == numbers > 1 and all(
        int(a) < int(b) for a, b in itertools.pairwise(values)
    )
    if is_like_names or words or (rises and n_fractions > 0.9 * len(below)):
        raise InputError(
            f"The first row of {path} may be a header, or data: {', '.join(cells[:8])}. Pass"
            " --header or --no-header (in Python, csv={'header': ...})."
        )
    return False
