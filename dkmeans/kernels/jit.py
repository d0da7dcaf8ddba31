"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from numba import njit

from dkmeans.kernels.target import CPU_NAME, FEATURES

# No reference counts and no allocation: callers own every array.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def _build_id() -> str:
    digest = hashlib.sha256(repr((CPU_NAME, FEATURES)).encode())
    for file in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


_BUILD_ID = _build_id()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It is serial, frees the GIL and is cached on disk."""
    # Numba's cache overlooks changes in other files, and has no lock for CPUs that share it.
    # It names its files after the function, so a name for each build settles both.
    function.__qualname__ += f"_{_BUILD_ID}"
    try:
        return cast(Function, njit(nogil=True, cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No folder is writable.
        return cast(Function, njit(nogil=True, **_OPTIONS)(function))


def needs_compiling(function: Any) -> bool:
    """Whether a kernel is neither loaded nor on disk."""
    folder = function.stats.cache_path
    is_stored = folder and any(Path(folder).glob(f"*.{function.py_func.__qualname__}-*.nbi"))
    return not (function.signatures or is_stored)


def step[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a short function into its callers, so that its vectors stay in registers."""
    return cast(Function, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))
