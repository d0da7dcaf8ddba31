"""Arrow columns as numbers: lists, decimals and text too."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array
from dkmeans.sources.reading import TextFormat

MISSING = ("", "na", "n/a", "nan", "null", "none", "#n/a", "<na>", "\\n")
PADDING = ' \t"\N{NO-BREAK SPACE}'
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+")
_PLAIN = {pa.float32(), pa.float64()}
_MARKS = "$€£¥%\\s"
# What a person would take for a number, however it is spelt. A date is not one.
_LIKE_A_NUMBER = re.compile(
    rf"(?!\d\d?\.\d\d?\.\d{{2,4}}$)[{_MARKS}(+\N{{MINUS SIGN}}-]*"
    rf"[.,]?\d[\d.,'\u2019\s]*(e[+-]?\d+)?[{_MARKS})-]*"
    r"|[+-]?inf(inity)?|true|false"
)


class Feature(NamedTuple):
    name: str
    width: int | None = None  # Of a list.

    @property
    def names(self) -> list[str]:
        return (
            [self.name] if self.width is None else [f"{self.name}[{i}]" for i in range(self.width)]
        )


class Place(NamedTuple):
    """Where a batch is, for messages."""

    name: str
    first_row: int

    def fault(self, row: int, column: str, what: str) -> InputError:
        return InputError(
            f"{self.name}, row {self.first_row + row} (data rows count from 0), column {column!r}:"
            f" {what}"
        )


def is_missing(cell: str) -> bool:
    return cell.strip(PADDING).lower() in MISSING


def without_missing(cells: Any) -> Any:
    """Text, with null for each word that means missing."""
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING)), None, cells)


def is_like_a_number(cell: str) -> bool:
    return _LIKE_A_NUMBER.fullmatch(cell.strip(PADDING).lower()) is not None


def is_mostly_numbers(cells: Sequence[str | None]) -> bool:
    known = [cell for cell in cells if cell is not None and not is_missing(cell)]
    return 2 * sum(map(is_like_a_number, known)) >= len(known)


def refuse_doubtful_points(owner: str, columns: dict[str, list[str]], text: TextFormat) -> None:
    """Where semicolons are usual, a column of 762 and 1.400 most likely holds whole numbers."""
    pointed = [cell for cells in columns.values() for cell in cells if "." in cell]
    if text.decimal != "." or text.thousands or not all(map(_GROUPED.fullmatch, pointed)):
        return
    for name, cells in columns.items():
        whole = [cell.lstrip("-") for cell in cells if cell.lstrip("-").isdecimal()]
        doubtful = next((cell for cell in cells if "." in cell), None)
        if doubtful and whole and max(map(len, whole)) <= 3:
            raise InputError(
                f"In {owner}, the point of {doubtful} in column {name!r} may mark thousands. If it"
                " does, pass --decimal , --thousands . and if it marks decimals, --thousands , (in"
                " Python, csv={'decimal': ..., 'thousands': ...})."
            )


def is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_list(kind: Any) -> bool:
    types = pa.types
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def is_number(kind: Any) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(test(kind) for test in tests)


def fits_float32(kind: Any) -> bool:
    kind = kind.value_type if is_list(kind) else kind
    return is_number(kind) and (kind == pa.float32() or kind.bit_width <= 16)


def to_matrix(
    batch: Any, features: Sequence[Feature], text: TextFormat, place: Place, out: Array
) -> None:
    """Write a batch's features. What is null is NaN."""
    if len(features) == batch.num_columns > 2 and set(batch.schema.types) <= _PLAIN:
        out[:] = batch.select([name for name, _ in features]).to_tensor(null_to_nan=True).to_numpy()
        return
    at = 0
    for name, width in features:
        column = batch.column(name)
        if width is None:
            out[:, at] = _values(column, name, text, place)
        else:
            _write_lists(column, name, place, out[:, at : at + width])
        at += width or 1


def _write_lists(column: Any, name: str, place: Place, out: Array) -> None:
    if column.null_count == len(column):
        out[:] = np.nan
        return
    width, lengths = out.shape[1], pc.list_value_length(column)
    if (row := pc.index(pc.not_equal(lengths, width), True).as_py()) >= 0:
        raise place.fault(
            row, name, f"its list has {lengths[row]} values, where others have {width}."
        )
    values = _values(column.flatten(), name, TextFormat(), place).reshape(-1, width)
    if column.null_count:
        out[:] = np.nan
        out[column.is_valid().to_numpy(False)] = values
    else:
        out[:] = values


def _values(column: Any, name: str, text: TextFormat, place: Place) -> Array:
    if pa.types.is_decimal(column.type):
        return _decimals(column)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if is_text(column.type):
        column = _parse(column, name, text, place)
    elif column.null_count and not pa.types.is_floating(column.type):
        column = column.cast(pa.float64(), safe=False)
    values: Array = column.to_numpy(zero_copy_only=False)
    return values


def _decimals(column: Any) -> Array:
    """Rounded as their text would be, which Arrow's own cast does not do."""
    kind = column.type
    if kind.byte_width == 16 and not column.null_count and 0 <= kind.scale <= 22:
        words = np.frombuffer(column.buffers()[1], np.int64).reshape(-1, 2)
        low, high = words[column.offset : column.offset + len(column)].T
        if (high == low >> 53).all() and (high == low >> 63).all():
            return low / 10.0**kind.scale  # type: ignore[no-any-return]
    return column.cast(pa.string()).cast(pa.float64()).to_numpy(False)  # type: ignore[no-any-return]


def _parse(column: Any, name: str, text: TextFormat, place: Place) -> Any:
    if text.decimal == "." and not text.thousands:
        try:
            return column.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    cells = pc.utf8_lower(pc.utf8_trim(column.cast(pa.string()), PADDING))
    cells = pc.if_else(pc.is_in(cells, pa.array(MISSING)), None, cells)
    if text.thousands:
        mark = r"[\s\x{a0}\x{202f}]" if text.thousands == " " else re.escape(text.thousands)
        grouped = rf"^[+-]?\d{{1,3}}({mark}\d{{3}})+({re.escape(text.decimal)}\d*)?$"
        joined = pc.replace_substring_regex(cells, mark, "")
        cells = pc.if_else(pc.match_substring_regex(cells, grouped), joined, cells)
    if text.decimal != ".":  # A point is then no part of a number.
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), text.decimal, ".")
    try:
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
        for word, number in (("true", "1"), ("false", "0")):
            cells = pc.if_else(pc.equal(cells, word), number, cells)
    if (row := pc.index(pc.match_substring_regex(cells, _NUMBER), False).as_py()) >= 0:
        value = column[row].as_py()
        raise place.fault(row, name, f"{value[:80]!r} is not a number. {_advice(value, text)}")
    return cells.cast(pa.float64())


def _advice(value: str, text: TextFormat) -> str:
    if (
        not is_like_a_number(value)
        or not re.search(r"\d[.,'\u2019\s]\d", value)
        or re.search("[$€£¥%(]|-$", value)
    ):
        return "Mend it, or leave the column out with exclude (--exclude)."
    return (
        f"The decimal mark is taken to be {text.decimal!r}. For a decimal comma, pass --decimal ,"
        " and for a thousands separator, --thousands and its mark (in Python, csv={'decimal': ...,"
        " 'thousands': ...})."
    )
