"""Input, whatever its form, as numbered rows."""

from dkmeans.sources.opening import open_source, open_weights
from dkmeans.sources.source import Lazy, Piece, Source, of_array, read_pieces, refuse_masked

__all__ = [
    "Lazy",
    "Piece",
    "Source",
    "of_array",
    "open_source",
    "open_weights",
    "read_pieces",
    "refuse_masked",
]
