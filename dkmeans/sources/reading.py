"""How input is to be read."""

from typing import NamedTuple


class TextFormat(NamedTuple):
    """How a CSV file is written. What is None is found from the file."""

    separator: str | None = None
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None


class Reading(NamedTuple):
    absent_chunks: str = "error"
    columns: tuple[str, ...] | None = None
    exclude: tuple[str, ...] | None = None
    id_column: str | None = None
    feature_dim: str | int | None = None
    missing: str = "error"
    nodata: float | None = None
    metric: str = "euclidean"
    text: TextFormat = TextFormat()
    features: tuple[str, ...] | None = None  # A fitted model's, which the input must have.
    usual_id: str | None = None  # A fitted model's id column, used if the input has it.
    aside: tuple[str, ...] = ()  # Columns to leave out, if they are there.
    roles: tuple[tuple[str, str], ...] = ()  # Names that may be columns, and what each is for.
    keep: tuple[str, ...] = ()  # More columns to hold on to, for an output.
