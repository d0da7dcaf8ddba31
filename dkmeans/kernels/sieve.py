"""Rule out pairs of long rows by their int16 codes, before their distances are taken.

A code is a value in whole steps, clipped. Clipping only brings rows nearer, and rounding moves each
difference by at most a step, so no pair that is within reach is lost.
"""

import math
from typing import Any

import numpy as np

from dkmeans.kernels.arrays import Floats, Index, Ints
from dkmeans.kernels.emit import Emitter, operation
from dkmeans.kernels.jit import inline
from dkmeans.kernels.panels import PART, SIDE
from dkmeans.kernels.vectors import Vec, bitmask, full, item, load, lowest_one, minimum

_LEAST_COLUMNS = 16
_STEPS = 32  # The reach, as a multiple of the most that rounding can add to a distance.
_LAST = 1 << (SIDE - 1)


def n_words(n_columns: int) -> int:
    """For each row: its codes in pairs, and their sum of squares. Short rows have none."""
    return (n_columns + 3) // 2 if n_columns >= _LEAST_COLUMNS else 0


def encode(points: Floats, origin: Floats, reach: float, out: Ints) -> None:
    """Code some panels, for pairs that are at most `reach` apart."""
    n_columns = len(origin)
    largest = math.isqrt(2**29 // (n_columns + 1))  # So that no sum passes 2^31.
    step, at_once = reach / _STEPS / math.sqrt(n_columns + n_columns % 2), 2**11 // n_columns + 1
    for start in range(0, len(points), at_once):
        with np.errstate(over="ignore"):
            steps = (points[start : start + at_once] - origin[:, None]) / step
        codes, words = steps.clip(-largest, largest).round().astype(np.int32), out[start:][:at_once]
        words[:, :-1] = codes[:, ::2] & 0xFFFF
        words[:, : n_columns // 2] |= codes[:, 1::2] << 16
        words[:, -1] = np.einsum("pjl,pjl->pl", codes, codes)


@operation(lambda so_far, *_: so_far)
def _add_pairs(e: Emitter, so_far: Any, words: Any, array: Any, offset: Any) -> Any:
    return e.add_pair_dots(so_far, words, e.splat(e.ir.load(e.at(array, offset)), PART))


@inline
def _next(mask: int, first: Index) -> tuple[int, Index]:
    return mask & (mask - 1), first + lowest_one(mask | _LAST)  # Any row will do, to fill out.


@inline
def _less_own(dots: Vec, codes: Ints, at: Index) -> Vec:
    return item(codes, at) - dots - dots


@inline
def may_reach(ours: Ints, panel: Index, theirs: Ints, other: Index, wanted: Index) -> int:
    """The mask of a panel's rows that may be within reach of any `wanted` row of another."""
    size, found = ours.shape[1] * SIDE, 0
    last, most = size - SIDE, 2 * (ours.shape[1] - 1) * ((_STEPS + 1) ** 2 + 1)
    while wanted:
        wanted, p = _next(wanted, other * size)
        wanted, q = _next(wanted, other * size)
        wanted, r = _next(wanted, other * size)
        wanted, s = _next(wanted, other * size)
        wanted, t = _next(wanted, other * size)
        wanted, u = _next(wanted, other * size)
        wanted, v = _next(wanted, other * size)
        wanted, w = _next(wanted, other * size)
        for lane in range(0, SIDE, PART):
            a = b = c = d = e = f = g = h = full(0, np.int32, PART)
            for j in range(0, last, SIDE):
                words = load(ours, panel * size + lane + j, PART)
                a, b = _add_pairs(a, words, theirs, p + j), _add_pairs(b, words, theirs, q + j)
                c, d = _add_pairs(c, words, theirs, r + j), _add_pairs(d, words, theirs, s + j)
                e, f = _add_pairs(e, words, theirs, t + j), _add_pairs(f, words, theirs, u + j)
                g, h = _add_pairs(g, words, theirs, v + j), _add_pairs(h, words, theirs, w + j)
            a = minimum(_less_own(a, theirs, p + last), _less_own(b, theirs, q + last))
            c = minimum(_less_own(c, theirs, r + last), _less_own(d, theirs, s + last))
            e = minimum(_less_own(e, theirs, t + last), _less_own(f, theirs, u + last))
            g = minimum(_less_own(g, theirs, v + last), _less_own(h, theirs, w + last))
            least = minimum(minimum(a, c), minimum(e, g)) + load(
                ours, panel * size + lane + last, PART
            )
            found |= bitmask(least < most) << lane
    return found
