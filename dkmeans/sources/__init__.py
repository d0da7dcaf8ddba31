"""Input, whatever its form, as numbered rows."""

from dkmeans.sources.opening import open_source, open_weights
from dkmeans.sources.reading import Reading
from dkmeans.sources.source import Lazy, Piece, Source, known_of, of_array, read_pieces

__all__ = [
    "Lazy",
    "Piece",
    "Reading",
    "Source",
    "known_of",
    "of_array",
    "open_source",
    "open_weights",
    "read_pieces",
]
