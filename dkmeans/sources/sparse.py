"""SciPy's sparse matrices, and blocks of them that are staged."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dkmeans.errors import InputError
from dkmeans.kernels.sparse_rows import SparseRows
from dkmeans.sources.reading import Reading
from dkmeans.sources.screen import screen_for
from dkmeans.sources.source import Source, check_shape, kernel_dtype
from dkmeans.sources.spill import Spilled, SpillFile


def open_sparse(matrix: Any, name: str, reading: Reading) -> Source:
    check_shape(matrix.shape, name)
    dtype = kernel_dtype(matrix.dtype, name)
    if reading.columns or reading.exclude or reading.id_column or reading.feature_dim is not None:
        raise InputError("A sparse matrix has no named columns or bands to choose among.")
    if reading.nodata == 0:
        raise InputError("nodata cannot be 0 for a sparse matrix, which is mostly zeros.")
    source = Source(
        (), (0,), matrix.shape[1], dtype, True, True, screen=screen_for(reading, (), dtype)
    )
    rows = SparseRows.of(matrix)
    return replace(source.with_parts([rows], [len(rows)]), nonzeros=len(rows.values))


@dataclass(frozen=True)
class SpilledSparse:
    starts: Spilled
    columns: Spilled
    values: Spilled
    n_columns: int

    @classmethod
    def put(cls, rows: SparseRows, spill: SpillFile) -> SpilledSparse:
        starts, columns, values = (spill.put(array[:, None]) for array in rows.arrays)
        return cls(starts, columns, values, rows.n_columns)

    def __getitem__(self, rows: slice) -> SparseRows:
        starts = self.starts[rows.start : rows.stop + 1][:, 0]
        columns, values = (
            np.array(a[starts[0] : starts[-1]][:, 0]) for a in (self.columns, self.values)
        )
        return SparseRows(starts - starts[0], columns, values, self.n_columns)
