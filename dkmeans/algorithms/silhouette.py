"""Silhouettes (Rousseeuw 1987): exact by tiles, or estimated from a sample of every cluster.

A batch of *query* rows meets the other rows in one pass, which sums its distances by cluster.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.draws import derive_seed, uniforms
from dkmeans.algorithms.given import Census, Labelled, distance_units, pieces
from dkmeans.algorithms.measure import Ruler
from dkmeans.blocks import Block, Memo
from dkmeans.kernels.arrays import Array, Floats, Ints, Longs, aligned, round_up
from dkmeans.kernels.distances import add_by_cluster
from dkmeans.kernels.target import LANES

_GROUPS = 8  # Independent parts of a sample, whose spread gives its standard error.
_TILE_ROWS, _TILE_QUERIES = 128, 512
_BATCH_BYTES = 2**23
_LEAST_QUERIES = 256  # From each cluster, if there are not too many clusters.
_LEAST_OTHERS = 64  # From each cluster, for each group.


class Widths(NamedTuple):
    mean: float
    standard_error: float
    by_cluster: Floats
    n_queries: int


def batch_size(n_columns: int, n_clusters: int) -> int:
    """Queries in a pass. Each has its row, and two digits for each cluster."""
    return round_up(_BATCH_BYTES // (8 * n_columns + 16 * n_clusters) + 1, LANES)


def pass_bytes(n_columns: int, n_clusters: int) -> int:
    return (batch_size(n_columns, n_clusters) + _GROUPS * LANES) * (8 * n_columns + 16 * n_clusters)


class _Queries(NamedTuple):
    numbers: Longs
    rows: Array
    codes: Ints
    groups: Longs

    def pick(self, index: Array | slice) -> _Queries:
        return _Queries._make(field[index] for field in self)


@dataclass(frozen=True)
class _Lottery:
    """Each row has a ticket in [0, _GROUPS), and each group takes those just above its number."""

    census: Census
    seed: int
    query_odds: Floats  # By cluster.
    other_odds: Floats

    def tickets(self, block: Block) -> Floats:
        return _GROUPS * (1 - uniforms(self.seed, block.first_row, len(block.rows)))

    def others(self, block: Block, codes: Ints) -> list[Longs]:
        """The places of the rows that each group's queries meet, themselves among them."""
        tickets, reach = self.tickets(block), _GROUPS * self.other_odds[codes]
        some = np.flatnonzero(tickets - np.floor(tickets) < reach)
        return [some[(tickets[some] - group) % _GROUPS < reach[some]] for group in range(_GROUPS)]

    def chunk(
        self, block: Block, so_far: list[_Queries] | None, memo: Memo | None
    ) -> list[_Queries]:
        """Draw the queries."""
        drawn = so_far or []
        for piece in pieces(block):
            codes, (parts, groups) = self.census.codes(piece.weights), np.modf(self.tickets(piece))
            at = np.flatnonzero(parts < self.query_odds[codes])
            if len(at):
                numbers = piece.first_row + at
                drawn.append(_Queries(numbers, piece.rows[at], codes[at], groups[at].astype(int)))
        return drawn

    def combine(self, first: list[_Queries], second: list[_Queries]) -> list[_Queries]:
        return first + second


@dataclass(frozen=True)
class _Meeting:
    """The stage that gives each group's counts by cluster, then each tile's sums of distances."""

    census: Census
    units: Floats
    tiles: list[tuple[int, Ruler]]  # Each with its group.
    lottery: _Lottery | None

    def chunk(self, block: Block, so_far: list[Longs] | None, memo: Memo | None) -> list[Longs]:
        k = len(self.census.values)
        counts, *sums = totals = so_far or [
            np.zeros((_GROUPS, k), np.int64),
            *(aligned((k, 2, ruler.n_centers), np.int64) for _, ruler in self.tiles),
        ]
        scratch = aligned((_TILE_ROWS * _TILE_QUERIES,), np.float64)
        for piece in pieces(block):
            codes = self.census.codes(piece.weights)
            others = self.lottery.others(piece, codes) if self.lottery else [slice(None)]
            for group in {group for group, _ in self.tiles}:
                rows, labels = piece.rows[others[group]], codes[others[group]]
                counts[group] += np.bincount(labels, minlength=k)
                for (owner, ruler), out in zip(self.tiles, sums, strict=True):
                    if owner == group:
                        self._add(rows, labels, ruler, scratch, out)
        return totals

    def _add(self, rows: Array, labels: Ints, ruler: Ruler, scratch: Floats, sums: Longs) -> None:
        step = len(scratch) // ruler.n_centers
        for at in range(0, len(rows), step):
            some = rows[at : at + step]
            distances = scratch[: len(some) * ruler.n_centers].reshape(len(some), -1)
            # On a sphere, a square is in proportion to the cosine distance.
            ruler.fill(some, distances, 0.0 if ruler.space.is_spherical else 1.0)
            add_by_cluster(distances, labels[at:], self.units, sums)

    def combine(self, first: list[Longs], second: list[Longs]) -> list[Longs]:
        return [a + b for a, b in zip(first, second, strict=True)]


def _widths(data: Labelled, queries: _Queries, lottery: _Lottery | None) -> Floats:
    """The silhouettes of queries that are in the order of their groups, from one pass."""
    runs = np.split(np.arange(len(queries.rows)), np.flatnonzero(np.diff(queries.groups)) + 1)
    tiles = [
        run[at : at + _TILE_QUERIES] for run in runs for at in range(0, len(run), _TILE_QUERIES)
    ]
    space, units = data.ledger.space, distance_units(data.ledger)
    rulers = [
        (queries.groups[t[0]], Ruler(queries.rows[np.resize(t, round_up(len(t), LANES))], space))
        for t in tiles
    ]
    counts, *sums = data.rows.fold(_Meeting(data.census, units, rulers, lottery))
    widths = np.zeros(len(queries.rows))
    for tile, digits in zip(tiles, sums, strict=True):
        sizes, own = counts[queries.groups[tile[0]]], (queries.codes[tile], np.arange(len(tile)))
        totals = (digits[:, 0] * units[0] + digits[:, 1] * units[1])[:, : len(tile)]
        with np.errstate(divide="ignore", invalid="ignore"):  # A lone row's width is 0.
            within, means = totals[own] / (sizes[own[0]] - 1), totals / sizes[:, None]
            means[own] = np.inf
            nearest = np.fmin.reduce(means, axis=0)
            widths[tile] = np.nan_to_num((nearest - within) / np.maximum(nearest, within))
    return widths


def exact_widths(data: Labelled) -> Iterator[tuple[Ints, Floats]]:
    """Every row's cluster and silhouette, a batch at a time."""
    n_rows, step = data.rows.n_rows, batch_size(data.rows.n_columns, len(data.census.values))
    for start in range(0, n_rows, step):
        numbers = np.arange(start, min(start + step, n_rows))
        rows, labels = data.rows.take(numbers)
        queries = _Queries(numbers, rows, data.census.codes(labels), np.zeros(len(rows), int))
        yield queries.codes, _widths(data, queries, None)


def exact(data: Labelled) -> Widths:
    sizes = data.census.counts
    sums = sum(np.bincount(codes, widths, len(sizes)) for codes, widths in exact_widths(data))
    return Widths(float(np.sum(sums) / sizes.sum()), 0.0, sums / sizes, data.rows.n_rows)


def sampled(data: Labelled, size: int, seed: int) -> Widths:
    """Estimate from about `size` queries, and more from clusters that would get few."""
    sizes, n_rows = data.census.counts, data.rows.n_rows
    least = min(_LEAST_QUERIES, max(2 * size / len(sizes), 1))
    query_odds = np.minimum(np.maximum(size / n_rows, least / sizes), 1)
    other_odds = np.maximum(size / n_rows, max(_LEAST_OTHERS, least) / sizes)
    lottery = _Lottery(data.census, derive_seed(seed, "silhouette"), query_odds, other_odds)
    drawn = _Queries._make(map(np.concatenate, zip(*data.rows.fold(lottery), strict=True)))
    order = np.lexsort((drawn.numbers, drawn.groups))
    step = batch_size(data.rows.n_columns, len(sizes))
    batches = (drawn.pick(order[at : at + step]) for at in range(0, len(order), step))
    widths = np.concatenate([_widths(data, batch, lottery) for batch in batches])
    codes, groups = drawn.codes[order], drawn.groups[order]

    def estimate(kept: Array) -> tuple[float, Floats]:
        counts = np.bincount(codes[kept], minlength=len(sizes))
        means = np.bincount(codes[kept], widths[kept], len(sizes)) / np.where(
            counts, counts, np.nan
        )
        return float(np.average(means[counts > 0], weights=sizes[counts > 0])), means

    mean, by_cluster = estimate(groups >= 0)
    without = [estimate(groups != group)[0] for group in range(_GROUPS)]  # The jackknife.
    return Widths(mean, math.sqrt((_GROUPS - 1) * np.var(without)), by_cluster, len(widths))
