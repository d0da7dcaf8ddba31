"""Input, whatever its form, as numbered rows."""

from dkmeans.sources.opening import open_source, open_weights
from dkmeans.sources.source import Lazy, Piece, Source, read_pieces

__all__ = ["Lazy", "Piece", "Source", "open_source", "open_weights", "read_pieces"]
