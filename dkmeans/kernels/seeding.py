"""Greedy k-means++ over points that lie across the lanes, as `points[run, column, lane]`."""

import numpy as np

from dkmeans.kernels.arrays import Floats, Longs, Singles
from dkmeans.kernels.jit import inline, kernel
from dkmeans.kernels.vectors import Vec, full, load, minimum, muladd, store, total

RUN = 16
TRIALS = 8


@inline
def _draw(cumulative: Floats, costs: Singles, uniform: float) -> int:
    """A point, with a chance in proportion to its cost. `cumulative` sums the costs by run."""
    target = uniform * cumulative[len(cumulative) - 1]
    low, high = 0, len(cumulative) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if cumulative[middle] <= target else (low, middle)
    target -= cumulative[low - 1] if low else 0.0
    chosen = low * RUN
    for point in range(low * RUN, (low + 1) * RUN):
        if costs[point] > 0 and target >= 0:
            chosen = point
        target -= costs[point]
    return chosen


@inline
def _add_square(values: Vec, candidate: np.float32, so_far: Vec) -> Vec:
    gap = values - candidate
    return muladd(gap, gap, so_far)


@inline
def _keep(
    squares: Vec,
    weights: Singles,
    costs: Singles,
    trials: Singles,
    sums: Singles,
    trial: int,
    at: int,
) -> None:
    cost = minimum(squares * load(weights, at, RUN), load(costs, at, RUN))
    store(trials, trial * len(costs) + at, cost)
    store(sums, trial * RUN, load(sums, trial * RUN, RUN) + cost)


@kernel
def greedy_seeds(
    points: Singles, weights: Singles, uniforms: Floats, discount: float, chosen: Longs,
    costs: Singles, trials: Singles, sums: Singles, cumulative: Floats,
    candidates: Singles, drawn: Longs,
) -> None:  # fmt: skip
    """Fill `chosen`: each is the best of TRIALS draws. `costs` comes in as the weights.

    Where the points are a sample, a candidate's own cost stands for rows that it would not serve
    so well. The share `discount` of it is not credited, or outliers would win.
    """
    n_runs, n_columns = points.shape[:2]
    for index in range(len(chosen)):
        running = 0.0
        for run in range(n_runs):
            running += total(load(costs, run * RUN, RUN))
            cumulative[run] = running
        for trial in range(TRIALS):
            point = drawn[trial] = _draw(cumulative, costs, uniforms[index, trial if index else 0])
            for j in range(n_columns):
                candidates[j, trial] = points[point // RUN, j, point % RUN]
            store(sums, trial * RUN, full(0, np.float32, RUN))
        for run in range(0 if index else n_runs):
            store(costs, run * RUN, full(np.inf, np.float32, RUN))
        for run in range(n_runs):
            for first in range(0, TRIALS, 4):
                a = b = c = d = full(0, np.float32, RUN)
                for j in range(n_columns):
                    values = load(points, (run * n_columns + j) * RUN, RUN)
                    a = _add_square(values, candidates[j, first], a)
                    b = _add_square(values, candidates[j, first + 1], b)
                    c = _add_square(values, candidates[j, first + 2], c)
                    d = _add_square(values, candidates[j, first + 3], d)
                _keep(a, weights, costs, trials, sums, first, run * RUN)
                _keep(b, weights, costs, trials, sums, first + 1, run * RUN)
                _keep(c, weights, costs, trials, sums, first + 2, run * RUN)
                _keep(d, weights, costs, trials, sums, first + 3, run * RUN)
        best, lowest = 0, np.inf
        for trial in range(TRIALS if index else 0):
            cost = total(load(sums, trial * RUN, RUN)) + discount * costs[drawn[trial]]
            if cost < lowest:
                best, lowest = trial, cost
        chosen[index] = drawn[best]
        for run in range(n_runs):
            store(costs, run * RUN, load(trials, best * len(costs) + run * RUN, RUN))
