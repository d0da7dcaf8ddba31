"""A piece of a sweep: one set of rows, the data or a reference, fitted at a run of k."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkmeans.algorithms import silhouette
from dkmeans.algorithms.draws import derive_seed
from dkmeans.algorithms.exact import range_of
from dkmeans.algorithms.given import Census, Labelled
from dkmeans.algorithms.grouping import choose_pruning, memo_bytes
from dkmeans.algorithms.ladder import climb, refine, search_size
from dkmeans.algorithms.sample import NO_WEIGHTS, Problem
from dkmeans.algorithms.space import Space, space_for
from dkmeans.algorithms.tally import Clusters, Ledger
from dkmeans.blocks import Needs
from dkmeans.engine import Engine, Site, least_bytes
from dkmeans.fitting.needs import pass_needs
from dkmeans.fitting.scores import silhouette_needs
from dkmeans.kernels.arrays import Array, Floats
from dkmeans.sources import Source, of_array
from dkmeans.sources.uniform import UniformRows

DATA = 0  # The number of the data's set. References count from 1.
LONGEST_SIDE = 2**20  # Of a reference's box, in its own units.
_EXACT_PAIR_WORK = 2**27
_SILHOUETTE_ROWS = 2048
_SWEEP_ROOM = 2**24


class Piece(NamedTuple):
    number: int
    ks: Sequence[int]
    below: Clusters | None  # Where the set's last piece ended.
    is_probe: bool = False  # A look beyond the range, on the rows of the range's last k.


class Done(NamedTuple):
    piece: Piece
    log_costs: Floats  # Of a unit of weight, in the set's own units.
    last: Clusters


def log_cost(clusters: Clusters) -> float:
    with np.errstate(divide="ignore"):
        return float(np.log(clusters.about_means.sum() / clusters.weights.sum()))


def _engine(site: Site, rows: Array, weights: Floats, needs: Needs) -> Engine:
    vector = of_array(weights, (len(rows), 1)) if len(weights) else None
    return Engine(site, of_array(rows, rows.shape), vector, needs, rows.nbytes, is_local=True)


def search_needs(n_rows: int, n_columns: int, k: int) -> Needs:
    pruning = choose_pruning("auto", n_rows, n_columns, k, np.inf)
    return pass_needs(n_columns, k + k // 8 + 4, pruning)


def refine_needs(source: Source, k: int, at_once: int, n_digits: int = 2) -> Needs:
    needs = pass_needs(source.n_columns, k, choose_pruning("lloyd", 0, 1, 1, 0), n_digits)
    return needs._replace(
        partial=needs.partial * at_once, shared=needs.shared + 3 * at_once * needs.partial
    )


def refined(
    engine: Engine, ledger: Ledger, starts: Sequence[Floats], n_digits: int = 2
) -> list[Clusters]:
    """Refine on all of an engine's rows. If they are streamed, the starts share each read."""
    k, site = len(starts[-1]), engine.site
    each = refine_needs(engine.source, k, 1, n_digits).partial
    at_once = min(max(int(site.room.free / site.threads / 16 / each), 1), len(starts))
    engine.replan(refine_needs(engine.source, k, at_once, n_digits))
    engine.load_if_it_fits()
    problem = Problem(
        engine, ledger, lambda rows, weights: _engine(site, rows, weights, engine.needs)
    )
    return refine(problem, starts, 1 if engine.plan.is_resident else at_once)


@dataclass(frozen=True)
class Design:
    """All that decides a set's figures, beside its rows."""

    n_rows: int  # Compared; or with `is_tiered`, those from which each k's sample is drawn.
    n_columns: int  # Of the data.
    is_tiered: bool
    k_max: int
    seed: int

    def search_rows(self, k: int) -> int:
        return search_size(self.n_rows, self.n_columns, min(k, self.k_max))

    def compared_rows(self, k: int) -> int:
        return self.search_rows(k) if self.is_tiered else self.n_rows

    def climbs(
        self, site: Site, piece: Piece, rows_of: Callable[[int], tuple[Array, Floats]], space: Space
    ) -> Iterator[tuple[Problem, Clusters]]:
        """Search each k of a piece on its sample, which `rows_of` gives by its size."""
        below, seed = piece.below, derive_seed(self.seed, "set", piece.number)
        for size, some in itertools.groupby(piece.ks, self.search_rows):
            ks, (rows, weights) = list(some), rows_of(size)
            needs = search_needs(size, rows.shape[1], ks[-1])

            def hold(rows: Array, weights: Floats, needs: Needs = needs) -> Engine:
                return _engine(site, rows, weights, needs)

            values = range_of(rows)
            assert values is not None
            ledger = Ledger(
                space, size, values, range_of(weights[:, None]) if len(weights) else None
            )
            problem = Problem(hold(rows, weights), ledger, hold)
            for below in climb(problem, ks, below, self.n_columns, seed):  # noqa: B020
                yield problem, below

    def least_bytes(self, k: int) -> float:
        """What one piece needs."""
        size, width = self.search_rows(k), self.n_columns
        source = of_array(UniformRows(np.ones(width, np.float32), 0), (self.n_rows, width))
        rows = size * (8 * width + memo_bytes(width, 4))
        return rows + least_bytes(source, search_needs(size, width, k)) + _SWEEP_ROOM


@dataclass(frozen=True)
class References:
    """Makes and fits the references. It is all that a worker is sent."""

    design: Design
    sides: Floats  # Whole numbers, up to LONGEST_SIDE.

    def rows(self, number: int) -> UniformRows:
        seed = derive_seed(self.design.seed, "reference", number)
        return UniformRows(self.sides.astype(np.float32), seed)

    def fit(self, site: Site, piece: Piece) -> Done:
        design, part, sides = self.design, self.rows(piece.number), self.sides
        space = space_for(np.rint(sides[None] / 2), 0 * sides, sides, np.ones(len(sides)))
        climbed = design.climbs(site, piece, lambda size: (part[0:size], NO_WEIGHTS), space)
        found = [clusters for _, clusters in climbed]
        last = found[-1]
        if places := to_refine(design, piece):
            source = of_array(part, (design.n_rows, len(sides)))
            corners = range_of(np.array([0 * sides, sides, np.minimum(sides, 1)]))
            assert corners is not None
            ledger = Ledger(space, design.n_rows, corners, None)
            with closing(Engine(site, source, None, Needs(0), is_local=True)) as engine:
                found[:places] = refined(engine, ledger, [c.means for c in found[:places]])
        return Done(piece, np.array(list(map(log_cost, found))) - 2 * np.log(space.unit), last)


def to_refine(design: Design, piece: Piece) -> int:
    """How many of a piece's k, from the first, are compared on more rows than were searched."""
    wanted = (design.search_rows(k) < design.compared_rows(k) for k in piece.ks)
    return 0 if piece.is_probe else sum(wanted)


def shape_scores(site: Site, problem: Problem, centers: Floats, seed: int) -> tuple[float, float]:
    """The silhouette and the Davies-Bouldin index of a sample's clusters; NaN if there is one."""
    n_rows, n_columns = problem.rows.n_rows, problem.rows.n_columns
    rows, _ = problem.uniform(n_rows, 0)
    labels = problem.labels(centers, rows).astype(np.float64)
    census = Census.of(labels)
    if len(census.values) == 1:
        return np.nan, np.nan
    engine = _engine(site, rows, labels, silhouette_needs(n_columns, len(centers)))
    data = Labelled(engine, problem.ledger, census)
    is_cheap = n_rows <= _SILHOUETTE_ROWS or n_rows**2 * (n_columns + 8) <= _EXACT_PAIR_WORK
    widths = (
        silhouette.exact(data) if is_cheap else silhouette.sampled(data, _SILHOUETTE_ROWS, seed)
    )
    return widths.mean, data.davies_bouldin(centers[census.values.astype(int)])
