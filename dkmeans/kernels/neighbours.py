"""Meet the rows of two k-d trees that are within reach of each other, and keep no list of them.

Pairs of nodes are walked together, so that far boxes, and those with nothing left to learn, are
passed over. A mask has a bit for each row of a leaf; a higher node's is the union of its leaves'.
"""

from typing import NamedTuple

import numpy as np

from dkmeans.kernels.arrays import Floats, Index, Ints, Longs
from dkmeans.kernels.jit import inline, kernel
from dkmeans.kernels.panels import SIDE, WHOLE_SIDE, four_sums, term
from dkmeans.kernels.sieve import may_reach
from dkmeans.kernels.target import LANES
from dkmeans.kernels.vectors import (
    bitmask,
    full,
    item,
    load,
    lowest_one,
    maximum,
    minimum,
    store,
    total,
    where,
)

COUNT, LINK, ADOPT = range(3)
STACK = 256


class Tree(NamedTuple):
    points: Floats  # (leaves, columns, SIDE)
    boxes: Floats
    weights: Floats  # Whole numbers, so that their sums have no order.
    numbers: Longs
    codes: Ints  # (leaves, words, SIDE), for the sieve.
    cores: Ints  # A mask for each node.
    ids: Ints  # Each core row's set.
    mates: Ints  # For each row, the mask of those in its leaf that are known to share its set.
    alike: Ints  # For each node, the set of all its core rows; -1 if they may differ.


class Meeting(NamedTuple):
    """COUNT adds up neighbours' weights until there is `enough`, LINK joins the sets of core rows
    that are neighbours, and ADOPT finds the nearest core row."""

    job: int
    is_within: bool  # One tree meets itself, and each pair of nodes just once.
    reach: float
    is_manhattan: bool
    enough: float
    offset: int  # Added to the second tree's ids.
    wants: Ints  # A mask for each node of the first tree.
    figures: Floats  # For each row: its count, or the distance to its nearest core row.
    found: Longs  # (rows, 2): that core row's number and id.
    parents: Ints  # The sets, as a forest.
    sums: Floats  # (SIDE + 1, SIDE): working space.
    masks: Longs
    stack: Longs


@inline
def _root(parents: Ints, member: Index) -> Index:
    at = np.int64(member)
    while item(parents, at) != at:
        parents[np.uint64(at)] = above = item(parents, item(parents, at))
        at = np.int64(above)
    return at


@inline
def _unite(parents: Ints, first: Index, second: Index) -> None:
    a, b = _root(parents, first), _root(parents, second)
    parents[np.uint64(max(a, b))] = min(a, b)


@inline
def _are_apart(a: Tree, x: Index, b: Tree, y: Index, meeting: Meeting) -> bool:
    width, sums = a.boxes.shape[2], full(0, np.float64, LANES)
    for j in range(0, width, LANES):
        ours, theirs = 2 * x * width + j, 2 * y * width + j
        before = load(b.boxes, theirs, LANES) - load(a.boxes, ours + width, LANES)
        after = load(a.boxes, ours, LANES) - load(b.boxes, theirs + width, LANES)
        sums += term(maximum(maximum(before, after), 0), meeting.is_manhattan)
    is_apart: bool = total(sums) > meeting.reach * (1 + 2.0**-30)  # It adds in another order.
    return is_apart


@inline
def _measure(a: Tree, x: Index, b: Tree, y: Index, asking: int, meeting: Meeting) -> int:
    """Fill in `sums` and `masks` for the asking rows of leaf x. Returns those that have a hit."""
    n_columns, width = a.points.shape[1], a.boxes.shape[2]
    leaf, other, reach = x - len(a.points), y - len(b.points), meeting.reach
    if a.codes.shape[1]:
        wanted = WHOLE_SIDE if meeting.job == COUNT else np.int64(item(b.cores, y))
        asking &= may_reach(a.codes, leaf, b.codes, other, wanted)
        if not asking:
            return 0
    to_box = full(0, np.float64, SIDE)
    for j in range(n_columns):
        column = load(a.points, (leaf * n_columns + j) * SIDE, SIDE)
        low, high = item(b.boxes, 2 * y * width + j), item(b.boxes, (2 * y + 1) * width + j)
        to_box += term(column - minimum(maximum(column, low), high), meeting.is_manhattan)
    asking &= ~bitmask(to_box > reach)
    hits = 0
    while asking:
        second = asking & (asking - 1)
        third = second & (second - 1)
        fourth = third & (third - 1)
        last = 1 << (SIDE - 1)  # Any row will do, to fill out the four.
        lanes = (
            lowest_one(asking), lowest_one(second | last),
            lowest_one(third | last), lowest_one(fourth | last),
        )  # fmt: skip
        sums = four_sums(a.points, leaf, lanes, b.points, other, reach, meeting.is_manhattan)
        found = 0
        for n in range(4):
            store(meeting.sums, lanes[n] * SIDE, sums[n])
            meeting.masks[np.uint64(lanes[n])] = mask = bitmask(sums[n] > reach) ^ WHOLE_SIDE
            found |= (mask != 0) << lanes[n]
        hits |= found & asking
        asking = fourth & (fourth - 1)
    return hits


@inline
def _add_counts(meeting: Meeting, node: Index, first: Index, more: Index) -> None:
    counts = minimum(load(meeting.figures, first, SIDE) + more, meeting.enough)
    store(meeting.figures, first, counts)
    meeting.wants[np.uint64(node)] &= bitmask(counts < meeting.enough)


@inline
def _count(a: Tree, x: Index, b: Tree, y: Index, hits: int, meeting: Meeting) -> None:
    ours, theirs = (x - len(a.points)) * SIDE, (y - len(b.points)) * SIDE
    weights, to_theirs = load(b.weights, theirs, SIDE), full(0, np.float64, SIDE)
    asking = hits & item(meeting.wants, x) if x != y or not meeting.is_within else 0
    while hits if meeting.is_within else 0:
        i = lowest_one(hits)
        hits &= hits - 1
        is_far = load(meeting.sums, i * SIDE, SIDE) > meeting.reach
        to_theirs = where(is_far, to_theirs, to_theirs + item(a.weights, ours + i))
    if meeting.is_within:
        _add_counts(meeting, y, theirs, to_theirs)
    wants = np.int64(item(meeting.wants, x))
    while asking:
        i = lowest_one(asking)
        asking &= asking - 1
        is_far = load(meeting.sums, i * SIDE, SIDE) > meeting.reach
        count = item(meeting.figures, ours + i) + total(where(is_far, 0, weights))
        meeting.figures[np.uint64(ours + i)] = count
        wants &= ~((count >= meeting.enough) << i)
    meeting.wants[np.uint64(x)] = wants


@inline
def _link_leaf(tree: Tree, node: Index, meeting: Meeting) -> None:
    """Make a set of each group of a leaf's core rows that reach one another."""
    first, left = (node - len(tree.points)) * SIDE, np.int64(item(tree.cores, node))
    while left:
        leader = lowest_one(left)
        group = todo = 1 << leader
        while todo and group != left:
            new = item(meeting.masks, lowest_one(todo)) & left & ~group
            group, todo = group | new, (todo & (todo - 1)) | new
        left &= ~group
        todo = group
        while todo:
            row = np.uint64(first + lowest_one(todo))
            todo &= todo - 1
            meeting.parents[row], tree.mates[row] = first + leader, group


@inline
def _link(a: Tree, x: Index, b: Tree, y: Index, hits: int, meeting: Meeting) -> None:
    ours, theirs = (x - len(a.points)) * SIDE, (y - len(b.points)) * SIDE
    while hits:
        i = lowest_one(hits)
        group, mask = hits & item(a.mates, ours + i), 0
        hits &= ~group
        while group:
            mask |= item(meeting.masks, lowest_one(group))
            group &= group - 1
        mask &= item(b.cores, y)
        while mask:
            row = theirs + lowest_one(mask)
            mask &= ~np.int64(item(b.mates, row))
            other = item(b.ids, row) + meeting.offset
            _unite(meeting.parents, np.int64(item(a.ids, ours + i)), other)


@inline
def _adopt(a: Tree, x: Index, b: Tree, y: Index, hits: int, meeting: Meeting) -> None:
    ours, theirs = (x - len(a.points)) * SIDE, (y - len(b.points)) * SIDE
    while hits:
        i = lowest_one(hits)
        hits &= hits - 1
        row, mask = np.uint64(ours + i), item(meeting.masks, i) & item(b.cores, y)
        while mask:
            j = lowest_one(mask)
            mask &= mask - 1
            distance, number = item(meeting.sums, i * SIDE + j), item(b.numbers, theirs + j)
            least = meeting.figures[row]
            if distance < least or (distance == least and number < meeting.found[row, 0]):
                meeting.figures[row], meeting.found[row, 0] = distance, number
                meeting.found[row, 1] = item(b.ids, theirs + j) + meeting.offset


@inline
def _look_if_alike(tree: Tree, node: Index, parents: Ints) -> None:
    n_leaves, only = len(tree.points), -1
    if item(tree.alike, node) >= 0:
        return
    if node < n_leaves:
        for child in range(2 * node, 2 * node + 2):
            if item(tree.cores, child):
                if item(tree.alike, child) < 0:
                    return
                root = _root(parents, np.int64(item(tree.alike, child)))
                if only >= 0 and root != only:
                    return
                only = root
    left = np.int64(item(tree.cores, node)) if node >= n_leaves else 0
    while left:
        row = (node - n_leaves) * SIDE + lowest_one(left)
        left &= ~np.int64(item(tree.mates, row))
        root = _root(parents, np.int64(item(tree.ids, row)))
        if only >= 0 and root != only:
            return
        only = root
    tree.alike[np.uint64(node)] = only


@inline
def _asking(a: Tree, x: Index, b: Tree, y: Index, meeting: Meeting) -> Index:
    """The mask of the rows under x that must meet those under y."""
    wants, parents = meeting.wants, meeting.parents
    if meeting.job == COUNT:
        if x < len(a.points):
            wants[np.uint64(x)] = item(wants, 2 * x) | item(wants, 2 * x + 1)
        return WHOLE_SIDE if meeting.is_within and item(wants, y) else np.int64(item(wants, x))
    if not (item(b.cores, y) and item(wants, x)):
        return 0
    if meeting.job == LINK and not (meeting.is_within and x == y):
        if meeting.is_within:
            _look_if_alike(a, x, parents)
            _look_if_alike(a, y, parents)
        ours, theirs = np.int64(item(a.alike, x)), np.int64(item(b.alike, y))
        if min(ours, theirs) >= 0 and _root(parents, ours) == _root(
            parents, theirs + meeting.offset
        ):
            return 0
    return np.int64(item(wants, x))


@kernel
def meet(a: Tree, b: Tree, meeting: Meeting) -> None:
    """Do the meeting's job for the rows of `a`. Within a tree, the nearest pairs come first."""
    stack, n_ours, n_theirs = meeting.stack, len(a.points), len(b.points)
    for node in range(2 * n_ours - 1 if meeting.is_within else 1, 0, -1):
        is_fork = meeting.is_within and node < n_ours
        stack[0], stack[1] = (2 * node, 2 * node + 1) if is_fork else (node, node)
        top = 2
        while top:
            top -= 2
            x, y = item(stack, top), item(stack, top + 1)
            if _are_apart(a, x, b, y, meeting):
                continue
            asking = _asking(a, x, b, y, meeting)
            if not asking:
                continue
            if x < n_ours or y < n_theirs:
                splits_x = y >= n_theirs or (x < n_ours and x <= y)
                x, y = (2 * x, y) if splits_x else (x, 2 * y)
                stack[np.uint64(top)], stack[np.uint64(top + 1)] = x, y
                stack[np.uint64(top + 2)] = x + splits_x
                stack[np.uint64(top + 3)] = y + (not splits_x)
                top += 4
                continue
            hits = _measure(a, x, b, y, asking, meeting)
            if not hits:
                continue
            if meeting.job == COUNT:
                _count(a, x, b, y, hits, meeting)
            elif meeting.job == ADOPT:
                _adopt(a, x, b, y, hits, meeting)
            elif meeting.is_within and x == y:
                _link_leaf(a, x, meeting)
            else:
                _link(a, x, b, y, hits, meeting)
        if is_fork and meeting.job == COUNT:
            meeting.wants[node] = meeting.wants[2 * node] | meeting.wants[2 * node + 1]


@kernel
def mark_nodes(is_marked: Floats, masks: Ints) -> None:
    """Make each node's mask of the rows whose mark is above zero."""
    n_leaves = len(masks) // 2
    for node in range(len(masks) - 1, 0, -1):
        if node >= n_leaves:
            masks[node] = bitmask(load(is_marked, (node - n_leaves) * SIDE, SIDE) > 0)
        else:
            masks[node] = masks[2 * node] | masks[2 * node + 1]


@kernel
def number_sets(tree: Tree, parents: Ints, firsts: Longs) -> int:
    """Number the sets from 0 in `ids` and `alike`, and write each one's lowest row number."""
    n_leaves, n_sets = len(tree.points), 0
    for node in range(2 * n_leaves - 1, 0, -1):
        _look_if_alike(tree, node, parents)
    for row in range(len(parents)):  # A parent never comes after its child.
        if not item(tree.cores, n_leaves + row // SIDE) >> (row % SIDE) & 1:
            tree.ids[row] = -1
        elif parents[row] == row:
            tree.ids[row], firsts[n_sets] = n_sets, tree.numbers[row]
            n_sets += 1
        else:
            tree.ids[row] = own = item(tree.ids, parents[row])
            firsts[np.uint64(own)] = min(firsts[np.uint64(own)], tree.numbers[row])
    for node in range(1, 2 * n_leaves):
        if tree.alike[node] >= 0:
            tree.alike[node] = tree.ids[tree.alike[node]]
    return n_sets
