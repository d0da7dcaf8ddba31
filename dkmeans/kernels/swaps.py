"""FasterPAM's swaps (Schubert and Rousseeuw 2021), for a panel of candidates at once."""

from typing import NamedTuple

import numpy as np

from dkmeans.kernels.arrays import Floats, Index, Ints, Longs, Singles
from dkmeans.kernels.jit import inline, kernel
from dkmeans.kernels.panels import SIDE
from dkmeans.kernels.vectors import convert, full, load, maximum, minimum, muladd, store

_LEAST_GAIN = 1e-11  # Of what the swap saves before its losses. Less may be rounding.


class Medoids(NamedTuple):
    rows: Longs
    distances: Singles  # (rows, medoids)
    nearest: Ints  # (rows, 2): the nearest medoid, and the next.
    near: Floats  # (rows, 2): how far they are.
    losses: Floats  # (medoids + 1, SIDE): working space.


@inline
def _offer(medoids: Medoids, row: Index, medoid: Index, distance: float) -> None:
    nearest, near = medoids.nearest, medoids.near
    if distance < near[row, 0]:
        nearest[row, 1], near[row, 1] = nearest[row, 0], near[row, 0]
        nearest[row, 0], near[row, 0] = medoid, distance
    elif distance < near[row, 1]:
        nearest[row, 1], near[row, 1] = medoid, distance


@inline
def _rank(medoids: Medoids, row: Index) -> None:
    medoids.near[row, 0] = medoids.near[row, 1] = np.inf
    for medoid in range(len(medoids.rows)):
        _offer(medoids, row, medoid, np.float64(medoids.distances[row, medoid]))


@kernel
def rank_medoids(medoids: Medoids) -> None:
    for row in range(len(medoids.near)):
        _rank(medoids, row)


@inline
def _price(panel: Singles, weights: Floats, medoids: Medoids) -> None:
    """What each candidate would save, last in `losses`, and lose in each medoid's place."""
    losses, k = medoids.losses, len(medoids.rows)
    saved = full(0, np.float64, SIDE)
    for medoid in range(k):
        store(losses, medoid * SIDE, saved)
    for row in range(len(weights)):
        first, second = medoids.near[row, 0], medoids.near[row, 1]
        further = convert(load(panel, row * SIDE, SIDE), np.float64) - first
        saved = muladd(minimum(further, 0), -weights[row], saved)
        at, lost = medoids.nearest[row, 0] * SIDE, minimum(maximum(further, 0), second - first)
        store(losses, at, muladd(lost, weights[row], load(losses, at, SIDE)))
    store(losses, k * SIDE, saved)


@kernel
def swap_medoids(strip: Singles, first: Index, weights: Floats, medoids: Medoids) -> int:
    """Make every swap that helps, with `strip[panel, row, lane]` as the candidates' distances.

    The candidates are the rows from `first` on. Returns the number of swaps.
    """
    losses, k, n_swaps = medoids.losses, len(medoids.rows), 0
    for number in range(len(strip)):
        panel, start = strip[number], first + number * SIDE
        while True:
            _price(panel, weights, medoids)
            best, leaves, joins = 0.0, -1, -1
            for i in range(min(SIDE, len(weights) - start)):
                saved = losses[k, i] * (1 - _LEAST_GAIN)
                for medoid in range(k):
                    if saved - losses[medoid, i] > best:
                        best, leaves, joins = saved - losses[medoid, i], medoid, i
            if leaves < 0:
                break
            n_swaps += 1
            medoids.rows[leaves] = start + joins
            for row in range(len(weights)):
                medoids.distances[row, leaves] = distance = panel[row, joins]
                if medoids.nearest[row, 0] == leaves or medoids.nearest[row, 1] == leaves:
                    _rank(medoids, row)
                else:
                    _offer(medoids, row, leaves, np.float64(distance))
    return n_swaps


@kernel
def try_starts(
    matrix: Singles, weights: Floats, medoids: Medoids, starts: Longs, max_sweeps: int, best: Longs
) -> None:
    """Swap from each of some starts, where one strip has every candidate, and keep the best."""
    least = np.inf
    for start in starts:
        for medoid in range(len(start)):
            medoids.rows[medoid] = chosen = start[medoid]
            for row in range(len(weights)):
                medoids.distances[row, medoid] = matrix[chosen // SIDE, row, chosen % SIDE]
        rank_medoids(medoids)
        for _ in range(max_sweeps):
            if not swap_medoids(matrix, np.int64(0), weights, medoids):
                break
        cost = 0.0
        for row in range(len(weights)):
            cost += medoids.near[row, 0] * weights[row]
        if cost < least:
            least = cost
            for medoid in range(len(best)):
                best[medoid] = medoids.rows[medoid]
