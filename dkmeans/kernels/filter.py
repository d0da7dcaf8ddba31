"""The filter: fast scores for a tile of rows, turned into strict bounds on their distances."""

from typing import Any, NamedTuple

import numpy as np

from dkmeans.kernels.arrays import Array, Floats, Index, Ints, Singles
from dkmeans.kernels.codes import TINY, Codes, Slack
from dkmeans.kernels.distances import MAX_DEPTH, squared_distance
from dkmeans.kernels.jit import inline
from dkmeans.kernels.rows import Rows, widen
from dkmeans.kernels.target import LANES, TILE
from dkmeans.kernels.tiles import lowest_two, transpose
from dkmeans.kernels.vectors import (
    Vec,
    full,
    gather,
    load,
    maximum,
    muladd,
    sqrt,
    store,
    total,
    where,
)

_ROUGH_MARGIN = 1 + 2.0**-30  # Far above the rounding of a sum of 2**20 squares.


class Panel(NamedTuple):
    """The centres, in slots. A group is `2 ** group_shift` neighbouring slots."""

    codes: Codes  # Negated.
    half_squares: Singles  # Infinite in the slot that pads an odd count.
    centers: Floats
    labels: Ints  # Of each slot's cluster. The lowest wins a tie.
    factors: Floats
    plan: Ints
    group_shift: int
    n_groups: int
    slack: Slack
    trusted_square: float  # Longer rows are decided in float64 alone.
    longest: float  # At least the length of any centre's code.


@inline
def load_tile(codes: Codes, first: int, picks: Array, at: int, in_order: bool, tile: Ints) -> Any:
    """Get the rows `first + picks[at:]` ready to score; return their squared lengths and steps."""
    if not codes.tiled:
        transpose(codes.words, first, codes.words.shape[1], codes.used, picks, at, tile)
    steps = full(1, np.float32, TILE)
    if in_order:
        if codes.paired:
            steps = load(codes.steps, first + at, TILE)
        return load(codes.squares, first + at, TILE), steps
    if codes.paired:
        steps = gather(codes.steps, first, picks, at)
    return gather(codes.squares, first, picks, at), steps


@inline
def score_group(
    panel: Panel,
    group: int,
    codes: Codes,
    first: int,
    picks: Array,
    at: int,
    tile: Ints,
    steps: Vec,
) -> Any:
    """A loaded tile's lowest two scores in a group, and the slot of the lowest."""
    own, stride = panel.codes, codes.words.shape[1]
    start = group << panel.group_shift
    stop = min(start + (1 << panel.group_shift), len(panel.half_squares))
    tiles, offset = (codes.words, (first + at) * stride) if codes.tiled else (tile, 0)
    return lowest_two(
        tiles, offset, codes.used, steps, codes.paired,
        own.words, stride, own.steps, panel.half_squares, start, stop,
        codes.words, first, picks, at + TILE,
    )  # fmt: skip


@inline
def plainly_clear(panel: Panel, squares: Vec, best: Vec, runner_up: Vec) -> Vec:
    """A stricter `at_least(runner_up) > at_most(best)` that needs no square root."""
    slack = panel.slack
    bar = muladd(
        muladd(best, 2, squares), slack.plain_ratio, muladd(squares, slack.plain_square, TINY)
    )
    return (muladd(runner_up, 2, squares) > bar) & (squares < panel.trusted_square)


@inline
def leads_clearly(panel: Panel, squares: Vec, best: Vec, runner_up: Vec) -> Vec:
    """Another proof, for long rows and short centres: a row's error shifts all its scores alike."""
    lengths = muladd(sqrt(squares), 2, full(panel.longest + 2.0**-19, np.float32, TILE))
    lead = muladd(lengths, panel.slack.lead * panel.longest, squares * 2.0**-31)
    return (runner_up - best > lead) & (squares < panel.trusted_square)


@inline
def row_errors(panel: Panel, squares: Vec) -> Any:
    """What `at_least` and `at_most` need to know of a tile's rows."""
    in_square = muladd(squares, panel.slack.square, TINY * TINY)
    in_square = where(squares < panel.trusted_square, in_square, np.inf)
    return squares, in_square, muladd(sqrt(squares), panel.slack.length, TINY)


@inline
def at_least(score: Vec, errors: Any, slack: Slack) -> Vec:
    """A distance that no centre with this score, or a higher one, comes within."""
    squares, in_square, in_length = errors
    return sqrt(maximum(muladd(score, 2, squares) - in_square, 0)) * slack.shrink - in_length


@inline
def at_most(score: Vec, errors: Any, slack: Slack) -> Vec:
    """A distance that a centre with this score lies within. NaN, like infinity, bounds nothing."""
    squares, in_square, in_length = errors
    return muladd(sqrt(muladd(score, 2, squares) + in_square), slack.grow, in_length)


@inline
def _rough_square(values: Floats, panel: Panel, slot: Index) -> Any:
    """The float64 distance, added in whatever order is fastest."""
    width = len(panel.factors)
    even = odd = full(0, np.float64, LANES)
    for j in range(0, width, LANES):
        gap = (load(values, j, LANES) - load(panel.centers, slot * width + j, LANES)) * load(
            panel.factors, j, LANES
        )
        even, odd = odd, muladd(gap, gap, even)
    return total(even + odd)


@inline
def settle(
    rows: Rows,
    row: int,
    panel: Panel,
    slot: Index,
    reach: Any,
    floors: Singles,
    at: Index,
    stack: Floats,
) -> Index:
    """Decide a close call in float64, among `slot` and the groups whose `floors[:, at]` reach."""
    width = len(panel.factors)
    values = stack[MAX_DEPTH:]
    for j in range(0, width, LANES):
        store(values, j, widen(rows, row * rows.n_columns + j))
    nearest, winner = np.inf, slot
    for group in range(-1, panel.n_groups):
        if group < 0:
            first, stop = slot, slot + 1
        elif floors[group, at] > reach:
            continue
        else:
            first = group << panel.group_shift
            stop = min(first + (1 << panel.group_shift), len(panel.labels))
        for rival in range(first, stop):
            if _rough_square(values, panel, rival) > nearest * _ROUGH_MARGIN + 1e-300 or (
                rival == slot and group >= 0
            ):
                continue
            value = squared_distance(
                rows, row, panel.centers, rival, panel.factors, panel.plan, stack
            )
            if value < nearest or (value == nearest and panel.labels[rival] < panel.labels[winner]):
                nearest, winner = value, rival
    return winner
