"""Rows that are uniform on a box, made from a seed wherever they are read."""

from dataclasses import dataclass

import numpy as np

from dkmeans.kernels.arrays import Singles


@dataclass(frozen=True)
class UniformRows:
    """A part with no end, whose values are whole numbers up to `sides`."""

    sides: Singles
    seed: int
    dtype = np.dtype(np.float32)

    def __getitem__(self, rows: slice) -> Singles:
        first, stop = rows.start * len(self.sides), rows.stop * len(self.sides)
        stream = np.random.PCG64(self.seed).advance(first // 2)  # A draw makes two values.
        values = np.random.Generator(stream).random(stop - first + first % 2, np.float32)
        matrix: Singles = values[first % 2 :].reshape(-1, len(self.sides))
        matrix *= self.sides
        np.rint(matrix, out=matrix)  # Few binary places make exact sums cheap.
        return matrix
