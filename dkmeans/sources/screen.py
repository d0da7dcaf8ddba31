"""What is done to rows as they are read: missing ones are left out, and for cosine, scaled."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dkmeans.blocks import Block
from dkmeans.errors import LARGEST_VALUE, BadValueError
from dkmeans.kernels.arrays import Array, Floats, padded
from dkmeans.kernels.rows import as_rows
from dkmeans.kernels.screen import row_sizes, unit_rows
from dkmeans.kernels.sparse_rows import sparse_view
from dkmeans.sources.reading import Reading


class Screen(NamedTuple):
    skips: bool
    nodata: tuple[float, ...]
    is_unit: bool

    def sizes(self, block: Block) -> Floats:
        """Each row's largest magnitude, or NaN if it is left out. Refuses any other bad value."""
        rows, sizes = block.rows, np.empty(len(block.rows))
        if (sparse := sparse_view(rows)) is not None:
            sizes = sparse.per_row(
                np.maximum,
                np.where(np.isin(sparse.values, self.nodata), np.nan, np.abs(sparse.values)),
            )
        else:
            row_sizes(as_rows(rows), _used(rows), np.array(self.nodata, float), sizes)
        if self.is_unit:
            sizes[sizes == 0] = np.nan
        is_bad = sizes > LARGEST_VALUE if self.skips else ~(sizes <= LARGEST_VALUE)
        if is_bad.any():
            row = int(is_bad.argmax())
            raise BadValueError.among(rows[row].tolist(), block.first_row + row)
        return sizes

    def apply(self, block: Block) -> tuple[Block, Array]:
        """The rows that pass, and for each of the block's, whether it is one of them."""
        sizes = self.sizes(block)
        kept, (first_row, rows, weights) = ~np.isnan(sizes), block
        if not kept.all():
            rows, sizes = rows.compress(kept, axis=0), sizes[kept]
            weights = weights[kept] if len(weights) else weights
        if self.is_unit and len(rows):
            rows = _unit(rows, sizes)
        return Block(first_row, rows, weights), kept


def _unit(rows: Array, sizes: Floats) -> Any:
    if (sparse := sparse_view(rows)) is not None:
        values = sparse.values / sparse.per_value(sizes)
        lengths = np.sqrt(sparse.per_row(np.add, values * values))
        return replace(sparse, values=values / sparse.per_value(lengths))
    out = np.empty(rows.shape)
    unit_rows(as_rows(rows), _used(rows), sizes, out)
    return out


def _used(rows: Array) -> Floats:
    return padded(np.ones(rows.shape[1]))


def screen_for(
    reading: Reading, declared: tuple[float, ...], dtype: np.dtype[Any]
) -> Screen | None:
    """A value that means missing, whether given or `declared` by the input, implies skipping."""
    nodata = [*declared, *[reading.nodata] * (reading.nodata is not None)]
    skips = reading.missing == "skip" or bool(nodata)
    if not skips and reading.metric != "cosine":
        return None
    with np.errstate(over="ignore"):  # As stored: -9999.9 in float32 is another number.
        stored = np.array(nodata, dtype if dtype.kind == "f" else float).tolist()
    return Screen(skips, tuple(stored), reading.metric == "cosine")
