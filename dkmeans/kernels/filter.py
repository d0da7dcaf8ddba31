"""The filter: fast scores for a tile of rows, turned into strict bounds on their distances."""

from typing import Any, NamedTuple

import numpy as np

from dkmeans.kernels.arrays import Array, Floats, Index, Ints, Singles
from dkmeans.kernels.codes import TINY, Codes, Slack
from dkmeans.kernels.distances import squared_distance
from dkmeans.kernels.jit import inline
from dkmeans.kernels.rows import Rows
from dkmeans.kernels.target import TILE
from dkmeans.kernels.tiles import lowest_two, transpose
from dkmeans.kernels.vectors import Vec, full, gather, load, maximum, muladd, sqrt, where


class Panel(NamedTuple):
    """The centres, in slots. A group is `2 ** group_shift` neighbouring slots."""

    codes: Codes
    half_squares: Singles  # Infinite in the slot that pads an odd count.
    centers: Floats
    labels: Ints  # The cluster in each slot.
    factors: Floats
    plan: Ints
    group_shift: int
    n_groups: int
    slack: Slack
    trusted_square: float  # Longer rows are decided in float64 alone.


@inline
def load_tile(codes: Codes, first: int, picks: Array, at: int, in_order: bool, tile: Ints) -> Any:
    """Transpose the rows `first + picks[at:]`, and return their squared lengths and steps."""
    stride = codes.words.shape[1]
    transpose(codes.words, first, stride, codes.used, picks, at, tile)
    steps = full(1, np.float32, TILE)
    if in_order:
        if codes.paired:
            steps = load(codes.steps, first + at, TILE)
        return load(codes.squares, first + at, TILE), steps
    offsets = load(picks, at, TILE)
    if codes.paired:
        steps = gather(codes.steps, first, offsets)
    return gather(codes.squares, first, offsets), steps


@inline
def score_group(
    panel: Panel, group: int, tile: Ints, steps: Vec, upcoming: tuple[Ints, int, Array, int]
) -> Any:
    """The lowest two scores of each row in a group, and the slot of the lowest.

    `upcoming` says where the next tile's rows are, as the arguments of `load_tile` do.
    """
    codes = panel.codes
    first = group << panel.group_shift
    stop = min(first + (1 << panel.group_shift), len(panel.half_squares))
    stride = codes.words.shape[1]
    return lowest_two(
        tile, codes.used, steps, codes.paired,
        codes.words, stride, codes.steps, panel.half_squares, first, stop,
        upcoming[0], upcoming[1], upcoming[2], upcoming[3],
    )  # fmt: skip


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
            value = squared_distance(
                rows, row, panel.centers, rival, panel.factors, panel.plan, stack
            )
            if value < nearest or (value == nearest and panel.labels[rival] < panel.labels[winner]):
                nearest, winner = value, rival
    return winner
