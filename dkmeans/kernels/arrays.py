"""Array types and allocation for the kernels' arguments."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dkmeans.kernels.target import LANES

Array = NDArray[Any]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Longs = NDArray[np.int64]
Ints = NDArray[np.int32]

_CACHE_LINE = 64


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned(shape: tuple[int, ...], dtype: type[np.generic]) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < 4096:  # Not worth the microseconds that finding the address takes.
        return np.zeros(shape, dtype)
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % _CACHE_LINE)


def padded(values: Array) -> Floats:
    """A float64 copy, with zeros that make its last axis whole vectors."""
    columns = values.shape[-1]
    result = aligned((*values.shape[:-1], round_up(columns, LANES)), np.float64)
    result[..., :columns] = values
    return result
