"""Move single rows between clusters, with both means following at once (Hartigan and Wong 1979).

A row of weight w, at squared distance D from a mean of weight W, adds w D W / (W + w) to the
inertia by joining, and takes w D W / (W - w) away by leaving.
"""

from typing import Any, NamedTuple

import numpy as np

from dkmeans.kernels.arrays import Floats, Index, Longs
from dkmeans.kernels.jit import inline, kernel, step
from dkmeans.kernels.target import LANES
from dkmeans.kernels.vectors import (
    bitmask,
    full,
    lane,
    load,
    lowest_one,
    minimum,
    muladd,
    smallest,
    where,
)

_CLEAR_GAIN = 1 - 2.0**-36  # A smaller gain may be rounding, and could cycle.
_MAX_SWEEPS = 1000
_QUICK_SWEEPS = 50
_PLACES = np.arange(LANES)


class Partition(NamedTuple):
    """Some rows' clusters. The clusters may have other rows too, which stay where they are."""

    labels: Longs
    rivals: Longs  # Each row's next best cluster, when last looked for.
    means: Floats  # (columns, clusters padded to whole vectors); infinite in the padding.
    weights: Floats
    changed: Longs  # The last sweep in which each cluster gained or lost a row.


@inline
def _square(points: Floats, row: Index, means: Floats, cluster: Index) -> Any:
    result = 0.0
    for j in range(points.shape[1]):
        result += (points[np.uint64(row), j] - means[j, np.uint64(cluster)]) ** 2
    return result


@inline
def _saving(points: Floats, row: Index, weight: Any, part: Partition) -> Any:
    """What leaving saves, for each unit of weight; 0 if the row is all of its cluster."""
    own = part.labels[np.uint64(row)]
    mass = part.weights[np.uint64(own)]
    return (
        _square(points, row, part.means, own) * mass / (mass - weight)
        if weight < mass * (1 - 2.0**-30)
        else 0.0
    )


@inline
def _price(points: Floats, row: Index, weight: Any, part: Partition, cluster: Index) -> Any:
    mass = part.weights[np.uint64(cluster)]
    return _square(points, row, part.means, cluster) * mass / (mass + weight)


@inline
def _cheapest(points: Floats, row: Index, weight: Any, part: Partition) -> Any:
    """The other cluster that is cheapest to join, and its price."""
    width, own = part.means.shape[1], part.labels[np.uint64(row)]
    best, places = full(np.inf, np.float64, LANES), full(own, np.int64, LANES)
    for first in range(0, width, LANES):
        squares = full(0, np.float64, LANES)
        for j in range(points.shape[1]):
            gap = load(part.means, j * width + first, LANES) - points[np.uint64(row), j]
            squares = muladd(gap, gap, squares)
        mass, clusters = load(part.weights, first, LANES), load(_PLACES, 0, LANES) + first
        prices = where(clusters == own, np.inf, squares * mass / (mass + weight))
        places, best = where(prices < best, clusters, places), minimum(prices, best)
    price = smallest(best)
    return lane(places, lowest_one(bitmask(best == price) | 1 << (LANES - 1))), price


@step
def _move(
    points: Floats, row: Index, weight: Any, part: Partition, new: Index, sweep: Index
) -> Any:
    """Move a row, and return the change in inertia."""
    old = part.labels[row]
    change = weight * (_price(points, row, weight, part, new) - _saving(points, row, weight, part))
    part.weights[old] -= weight
    part.weights[new] += weight
    leaves, joins = weight / part.weights[old], weight / part.weights[new]
    for j in range(points.shape[1]):
        part.means[j, old] -= (points[row, j] - part.means[j, old]) * leaves
        part.means[j, new] += (points[row, j] - part.means[j, new]) * joins
    part.labels[row], part.rivals[row] = new, old
    part.changed[old] = part.changed[new] = sweep
    return change


@step
def _sweep(
    points: Floats, weights: Floats, part: Partition, sweep: Index, since: Index, is_quick: Any
) -> Any:
    """Offer a move to each row whose cluster or rival has changed since a sweep.

    A quick sweep tries the rival alone. Returns the change in inertia.
    """
    change = 0.0
    for row in range(len(points)):
        rival, weight = part.rivals[row], weights[row]
        if max(part.changed[np.uint64(part.labels[row])], part.changed[np.uint64(rival)]) < since:
            continue
        if is_quick:
            price = _price(points, row, weight, part, rival)
        else:
            rival, price = _cheapest(points, row, weight, part)
            part.rivals[row] = rival
        if price < _saving(points, row, weight, part) * _CLEAR_GAIN:
            change += _move(points, row, weight, part, rival, sweep)
    return change


@step
def _descend(points: Floats, weights: Floats, part: Partition, sweep: Index, owed: Any) -> Any:
    """Alternate full and quick sweeps until none moves a row; return the change and the sweep.

    A swap's descent must win back `owed`. It gives up once a full sweep has won less than is left.
    """
    is_thorough = owed == -np.inf
    total_change, since = 0.0, sweep
    for _ in range(_MAX_SWEEPS):
        sweep += 1
        change = _sweep(points, weights, part, sweep, 0 if is_thorough else since, np.bool_(False))
        since = sweep
        if change == 0 or owed + total_change + 2 * change > 0:
            total_change += change
            break
        for _ in range(_QUICK_SWEEPS):
            total_change += change
            sweep += 1
            change = _sweep(points, weights, part, sweep, sweep - 1, np.bool_(True))
            if change == 0:
                break
        total_change += change
    return total_change, sweep


@inline
def _copy(source: Partition, target: Partition) -> None:
    for row in range(len(source.labels)):
        target.labels[row], target.rivals[row] = source.labels[row], source.rivals[row]
    for j in range(source.means.shape[0]):
        for cluster in range(len(source.weights)):
            target.means[j, cluster] = source.means[j, cluster]
    for cluster in range(len(source.weights)):
        target.weights[cluster] = source.weights[cluster]


@inline
def _swap(
    points: Floats, weights: Floats, part: Partition, cluster: Index, seed: Index, sweep: Index
) -> Any:
    """Scatter a cluster's rows to their rivals, and found it anew at the row `seed`."""
    change = _move(points, seed, weights[seed], part, cluster, sweep)
    for row in range(len(points)):
        if part.labels[row] == cluster and row != seed:
            change += _move(points, row, weights[row], part, part.rivals[row], sweep)
    return change


@kernel
def improve(
    points: Floats,
    weights: Floats,
    part: Partition,
    trial: Partition,
    swaps: Longs,
    patience: Index,
) -> Any:
    """Transfer rows until no single move helps, and return the change in inertia.

    Then try each of `swaps`, a cluster and a row to move it to, with transfers after it, and keep
    those that help: the random swap of Fränti (2018). Stop when `patience` in a row have failed.
    """
    total_change, sweep = _descend(points, weights, part, np.int64(0), -np.inf)
    failures = 0
    for index in range(swaps.shape[1]):
        cluster, seed = swaps[0, index], swaps[1, index]
        if part.labels[seed] == cluster or _saving(points, seed, weights[seed], part) == 0:
            continue
        if failures == patience:
            break
        failures += 1
        _copy(part, trial)
        change = _swap(points, weights, trial, cluster, seed, sweep + 1)
        descent, sweep = _descend(points, weights, trial, sweep + 1, change)
        if change + descent < change * (_CLEAR_GAIN - 1) * 2.0**10:
            _copy(trial, part)
            total_change, failures = total_change + change + descent, 0
    return total_change


@kernel
def transfer_odds(points: Floats, weights: Floats, part: Partition, out: Floats) -> None:
    """What each row saves by leaving, over the price of its best move: above 1, it would move."""
    for row in range(len(points)):
        saving = _saving(points, row, weights[row], part)
        out[row] = (
            saving / _cheapest(points, row, weights[row], part)[1]
            if saving > 0 and weights[row] > 0
            else 0.0
        )
