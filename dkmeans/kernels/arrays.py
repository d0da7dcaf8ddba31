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
Index = Any  # An int64 inside a kernel, where Python's and NumPy's integers are one type.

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


class OwnsArrays:
    """Unpickles with writable arrays. Read-only ones would have every kernel compiled again."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({name: _writable(value) for name, value in state.items()})


def _writable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return np.require(value, requirements=["A", "W", "E"])
    return value._make(map(_writable, value)) if hasattr(value, "_make") else value
