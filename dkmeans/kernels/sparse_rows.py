"""Rows in compressed sparse form, with as much of an array's interface as blocks need."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dkmeans.kernels.arrays import Array, Floats, Ints, Longs, OwnsArrays


@dataclass(frozen=True, eq=False)
class SparseRows(OwnsArrays):
    """Columns ascend within a row, and no zero is stored. NumPy sees it as a dense matrix."""

    starts: Longs  # From 0; one more than there are rows.
    columns: Ints
    values: Floats
    n_columns: int
    dtype = np.dtype(np.float64)

    @classmethod
    def of(cls, matrix: Any) -> SparseRows:
        """From SciPy's, which is left as it is."""
        matrix = matrix.tocsr()
        if not (matrix.has_canonical_format and matrix.data.all()):
            matrix = matrix.copy()
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        kinds = (matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, np.float64)
        starts, columns, values = (np.require(a, kind, ["C", "A", "W"]) for a, kind in kinds)
        return cls(starts, columns[: starts[-1]], values[: starts[-1]], matrix.shape[1])

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_columns

    @property
    def nbytes(self) -> int:
        return self.starts.nbytes + self.columns.nbytes + self.values.nbytes

    @property
    def arrays(self) -> tuple[Longs, Ints, Floats]:
        """As a kernel's argument."""
        return self.starts, self.columns, self.values

    def per_value(self, by_row: Array) -> Array:
        return np.repeat(by_row, np.diff(self.starts))

    def per_row(self, reducer: np.ufunc, by_value: Array) -> Floats:
        """Each row's values, reduced; 0 if it has none."""
        out, filled = np.zeros(len(self)), np.diff(self.starts) > 0
        out[filled] = reducer.reduceat(by_value, self.starts[:-1][filled])
        return out

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, tuple):  # Some rows of one column.
            some = self[rows[0]]
            return some.per_row(np.add, some.values * (some.columns == rows[1]))
        if isinstance(rows, slice) and rows.step is None:
            first, stop, _ = rows.indices(len(self))
            starts = self.starts[first : max(first, stop) + 1]
            stored = slice(starts[0], starts[-1])
            return SparseRows(
                starts - starts[0], self.columns[stored], self.values[stored], self.n_columns
            )
        if np.ndim(rows) == 0 and not isinstance(rows, slice):
            return np.asarray(self[rows : rows + 1])[0]
        firsts = self.starts[:-1][rows]
        lengths = self.starts[1:][rows] - firsts
        starts = np.concatenate([[0], np.cumsum(lengths)])
        places = np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])
        return SparseRows(starts, self.columns[places], self.values[places], self.n_columns)

    def take(self, rows: Array, axis: int) -> Any:
        return self[rows]

    compress = take

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        dense = np.zeros(self.shape, dtype or self.dtype)
        dense[self.per_value(np.arange(len(self))), self.columns] = self.values
        return dense

    def __array_function__(self, function: Any, _types: Any, arguments: Any, keywords: Any) -> Any:
        """Only stacking keeps them sparse, and no other function may widen them unasked."""
        if function is not np.concatenate or not all(
            isinstance(p, SparseRows) for p in arguments[0]
        ):
            return NotImplemented
        parts = arguments[0]
        starts = np.cumsum(np.concatenate([[0], *(np.diff(part.starts) for part in parts)]))
        columns = np.concatenate([part.columns for part in parts])
        return SparseRows(
            starts, columns, np.concatenate([p.values for p in parts]), self.n_columns
        )


def sparse_view(rows: object) -> SparseRows | None:
    """A block's rows, if they are sparse."""
    return rows if isinstance(rows, SparseRows) else None
