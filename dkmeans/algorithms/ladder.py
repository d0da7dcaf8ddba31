"""Fit a rising run of k, each from the last: the optimiser for data and references alike.

Its effort follows from rows, columns and k, so the gap between two inputs of one shape is fair.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from dkmeans.algorithms.breathing import Effort, breathe, breathe_in
from dkmeans.algorithms.draws import derive_seed, generator
from dkmeans.algorithms.grouping import choose_pruning
from dkmeans.algorithms.lloyd import Lloyd, Rules
from dkmeans.algorithms.plusplus import plus_plus
from dkmeans.algorithms.sample import Problem
from dkmeans.algorithms.search import core_of, is_small, polish
from dkmeans.algorithms.tally import Clusters
from dkmeans.blocks import Together
from dkmeans.kernels.arrays import Floats

_ROWS_EACH = 64  # For each centre, at the least.
_SWAP_ROWS = 320  # With more, swaps on a summary find nearly as much in far less time.
_SWAP_WORK = 2**17
_SWAPS_EACH = 16
_SUMMARY_ROWS = ((12, 128), (24, 256))  # The largest k that a summary serves, and its rows.
_REFINING = Rules(max_iter=50, tol=2e-4, empty="relocate")


def search_size(n_rows: int, n_columns: int, n_clusters: int) -> int:
    """The rows on which a k is searched. It grows in steps, so that many k share a sample."""
    size = min(max(2**19 // n_columns, 2**12), 2**14)
    while size < _ROWS_EACH * n_clusters:
        size *= 4
    return size if 1.25 * size < n_rows else n_rows


def climb(
    problem: Problem, ks: Sequence[int], below: Clusters | None, n_columns: int, seed: int
) -> Iterator[Clusters]:
    """Yield the clusters at each k, given those at some lower k, if any are known.

    `n_columns` sets the effort: a reference has fewer columns than its data if that is flat.
    """
    summary = functools.cache(functools.partial(_summary, problem, derive_seed(seed, "summary")))
    for k in ks:
        rng = generator(seed, "ladder", k)
        centers = _start(problem, k, below, rng, derive_seed(seed, k))
        size = next((size for most, size in _SUMMARY_ROWS if k <= most), None)
        prefers_summary = size is not None and problem.rows.n_rows > _SWAP_ROWS
        if k == 1:
            below = problem.lloyd(centers, 0, 0).final
        elif is_small(problem.rows.n_rows, n_columns, k) and not prefers_summary:
            # Swaps can stall near the last k's clusters, and a second start costs little here.
            starts = centers, _start(problem, k, None, rng, derive_seed(seed, k, "fresh"))
            ends = [problem.lloyd(_polished(problem, c, n_columns, rng), 20, 1e-5) for c in starts]
            below = min(ends, key=lambda end: end.cost).final
        else:
            if size and summary(size).rows.n_rows > k:
                centers = _polished(summary(size), centers, n_columns, rng)
            effort = Effort(40, 30, min(max(1e-2 / k, 1e-4), 3e-4), 0 if size else 1)
            below = breathe(problem, centers, effort, rng, max(k // 32, 1)).clusters
        yield below


def _summary(problem: Problem, seed: int, size: int) -> Problem:
    """The weighted means of many small clusters: few enough rows for hundreds of swaps."""
    size = min(size, problem.rows.n_rows)
    seeds = plus_plus(*core_of(problem, size, seed, 16), problem.ledger, size, seed, 1)
    found = problem.lloyd(seeds, 1, 0, "keep").final
    kept = found.weights > 0
    means = np.ascontiguousarray(found.means[kept, : problem.rows.n_columns])
    return problem.of_points(means, found.weights[kept])


def _polished(
    problem: Problem, centers: Floats, n_columns: int, rng: np.random.Generator
) -> Floats:
    n_rows = problem.rows.n_rows
    swaps = max(_SWAP_WORK // (n_rows * (n_columns + 8)), _SWAPS_EACH * len(centers))
    return polish(problem, *problem.uniform(n_rows, 0), centers, rng, swaps)


def _start(
    problem: Problem, k: int, below: Clusters | None, rng: np.random.Generator, seed: int
) -> Floats:
    if below is None or 2 * len(below.means) < k:
        return plus_plus(*core_of(problem, k, seed, 256), problem.ledger, k, seed)
    return breathe_in(below, problem.ledger.space, k - len(below.means), 0, rng)


def refine(problem: Problem, starts: Sequence[Floats], at_once: int) -> list[Clusters]:
    """Run Lloyd's passes from starts of any k. Up to `at_once` of them share each read."""
    rows = problem.rows
    lloyd = Lloyd(problem.ledger, choose_pruning("lloyd", 0, rows.n_columns, 1, 0), _REFINING)
    states = [lloyd.start(centers) for centers in starts]
    while running := [i for i, state in enumerate(states) if not state.stop_reason][:at_once]:
        results = rows.fold(Together(tuple(lloyd.stage(states[i]) for i in running)))
        for i, result in zip(running, results, strict=True):
            states[i] = lloyd.finalise(states[i], result, rows)
    return [state.final for state in states]
