"""DBSCAN (Ester, Kriegel, Sander and Xu 1996), exact, on tiles of space.

How space is cut follows from the budget, and bears on nothing but time. Clusters are numbered by
their first core row, and a border row goes to its nearest core row, the first of any that tie.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.measure import Labeller
from dkmeans.algorithms.method import Method, Scene, State, ended
from dkmeans.algorithms.pairs import Pairs
from dkmeans.algorithms.regroup import RUN_BYTES, Regrouped, drop_runs, regroup
from dkmeans.algorithms.space import Space
from dkmeans.algorithms.tiles import Tile, Tiles, read_window, row_bytes
from dkmeans.blocks import Block, Memo, Needs, Shelf
from dkmeans.kernels.arrays import Array, Floats, Ints, Longs
from dkmeans.kernels.neighbours import meet
from dkmeans.kernels.trees import route

_CACHED_TILE, _SPILLED_TILE, _LARGEST_TILE = 2**21, 2**23, 2**26  # Bytes.
_TILE_COPIES = 6  # A tile may be half as large again, and is held beside its rows or a neighbour.
_BYTES_A_SET = 80


def _window(n_rows: int) -> int:
    return 1 << min(max((n_rows // 256).bit_length(), 17), 20)


class Unpredicting(Labeller):
    """It is never asked for labels: see `open_for`."""

    detail = "core"


class Numbered(Unpredicting):
    """Knows the rows of the fit by their numbers."""

    def __init__(self, space: Space, shelf: Shelf, state: State) -> None:
        super().__init__(state["centers"], space)
        self.shelf, self.windows, self.window = shelf, state["_windows"], int(state["_window"])
        self.clusters = np.append(state["_clusters"], -1).astype(np.int32)

    @property
    def rows_at_once(self) -> int:  # type: ignore[override]
        return self.window

    def between(self, start: int, stop: int) -> dict[str, Array]:
        """For rows of one window."""
        number, first = divmod(start, self.window)
        codes = read_window(self.shelf, self.windows[number], self.windows[number + 1], self.window)
        codes = codes[first : first + stop - start]
        return {"labels": self.clusters[codes >> 1], "core": codes & 1}

    def measure(self, block: Block, kept: Array | None = None) -> dict[str, Array]:
        stop = block.first_row + len(block.rows if kept is None else kept)
        columns = self.between(block.first_row, stop)
        return columns if kept is None else {name: values[kept] for name, values in columns.items()}


def _cuts(sample: Array, factors: Floats, n_groups: int) -> tuple[Longs, Floats]:
    """A full tree of columns and thresholds, which halves the sample again and again."""
    columns, thresholds = np.zeros(n_groups, np.int64), np.zeros(n_groups)
    waiting = {1: sample.astype(np.float64)}
    for node in range(1, n_groups):
        rows = waiting.pop(node)
        if len(rows):
            columns[node] = column = (rows.std(axis=0) * factors).argmax()
            thresholds[node] = np.median(rows[:, column])
        is_high = rows[:, columns[node]] > thresholds[node]
        waiting[2 * node], waiting[2 * node + 1] = rows[~is_high], rows[is_high]
    return columns, thresholds


def _groups_of(columns: Longs, thresholds: Floats, rows: Array) -> Ints:
    groups = np.zeros(len(rows), np.int32)
    if len(columns) > 1:
        route(rows.astype(np.float64), columns.copy(), thresholds.copy(), groups)
    return groups


@dataclass(frozen=True)
class Density(Method):
    eps: float
    min_samples: int
    metric: str = "euclidean"
    doing, takes_means = "Cutting space into tiles", True
    kernels = (meet,)

    def n_seeds(self, n_rows: int) -> int:
        return 1

    def sample_size(self, n_rows: int, n_columns: int) -> int:
        return min(n_rows, max(min(n_rows // 256, 2**21 // n_columns), 2**10))

    def needs(self, n_rows: int, n_columns: int) -> Needs:
        working = min(4 * RUN_BYTES, 64 * n_rows * n_columns)
        tile = min(_TILE_COPIES * _CACHED_TILE, _TILE_COPIES * n_rows * row_bytes(n_columns))
        return Needs(
            working // 4, work_per_row=20 + n_columns, between_passes=tile, keeps_rows=False
        )

    def labeller(self, centers: Floats, space: Space, extra: State) -> Labeller:
        return Unpredicting(centers, space)

    def own_labeller(self, scene: Scene, state: State) -> Labeller:
        return Numbered(scene.space, scene.host.shelf(0, str(state["_shelf"])), state)

    def _regrouped(self, scene: Scene, seed: int) -> State:
        host, n_rows, n_columns = scene.host, scene.rows.n_rows, scene.rows.n_columns
        size = n_rows * row_bytes(n_columns)
        shelf = host.shelf(2 * size)
        if shelf.is_in_memory:  # Tiles then serve threads and the CPU's cache.
            target = min(max(size / (4 * host.threads), _CACHED_TILE / 8), _CACHED_TILE)
            target = max(target, size / 256)
        else:
            target = min(max(size / 1024, _SPILLED_TILE), _LARGEST_TILE)
        tile_rows = max(int(min(target, host.spare / _TILE_COPIES) / row_bytes(n_columns)), 16)
        n_groups = 1 << ((n_rows - 1) // tile_rows).bit_length()
        sample, _ = scene.starts.sample.uniform(256 * n_groups, seed)
        groups_of = functools.partial(
            _groups_of, *_cuts(sample, scene.space.factors[:n_columns], n_groups)
        )
        regrouped = regroup(*host.every_row(), groups_of, n_groups, shelf)
        state = {"_shelf": shelf.name, "_most_rows": tile_rows * 3 // 2}
        return {name: np.asarray(v) for name, v in (state | regrouped._asdict()).items()}

    def _tiles(self, scene: Scene, shelf: Shelf, dtype: str, window: int) -> Tiles:
        space = scene.space
        eps = math.sqrt(2 * self.eps) if self.metric == "cosine" else self.eps
        # A power of two changes no rounding, and keeps the square of a tiny eps from vanishing.
        scale = 2.0**400 if eps < 2.0**-400 else 1.0
        reach = min(eps * scale, 1e150) ** (1 if self.metric == "manhattan" else 2)
        factors = tuple((space.factors[: space.n_columns] / space.unit * scale).tolist())
        is_manhattan, is_weighted = self.metric == "manhattan", scene.ledger.weights is not None
        origin = tuple(space.origin[: space.n_columns].tolist())
        return Tiles(
            shelf,
            dtype,
            origin,
            factors,
            reach,
            is_manhattan,
            self.min_samples,
            is_weighted,
            window,
        )

    def steps(self, scene: Scene, seed: int, state: State) -> Iterator[State]:
        host, n_columns = scene.host, scene.rows.n_columns

        def tile_bytes() -> int:
            return _TILE_COPIES * int(state["_most_rows"]) * row_bytes(n_columns) * 2 // 3

        if not (
            state
            and host.shelf(0, str(state["_shelf"])).has("begun")
            and tile_bytes() <= host.spare
        ):
            state = self._regrouped(scene, seed)
            host.shelf(0, str(state["_shelf"])).put("begun", np.ones(1))
            yield state
        shelf, most = host.shelf(0, str(state["_shelf"])), int(state["_most_rows"])
        regrouped = Regrouped(state["runs"], state["edges"], str(state["dtype"]))
        n_all = host.every_row()[0].n_rows
        work = self._tiles(scene, shelf, regrouped.dtype, window := _window(n_all))
        # Copies of one row cannot be parted by position, so a large group makes several tiles.
        spans = [
            (group, start, min(start + most, size))
            for group, size in enumerate(regrouped.sizes.tolist())
            for start in range(0, size, most)
        ]
        tiles = [Tile(number, stop - start) for number, (_, start, stop) in enumerate(spans)]
        planted = [(tile, regrouped.parts(*span)) for tile, span in zip(tiles, spans, strict=True)]
        boxes = np.array(host.spread("Building trees", work.plant, planted, tile_bytes()))
        del planted
        drop_runs(shelf, regrouped)
        near = [_neighbours(boxes, tile.number, work) for tile in tiles]
        items = [(tile, [tiles[i] for i in some]) for tile, some in zip(tiles, near, strict=True)]
        firsts = host.spread("Finding core rows", work.find_cores, items, tile_bytes())
        counts = list(map(len, firsts))
        host.require(_BYTES_A_SET * sum(counts), f"for {sum(counts):,} groups of core rows")
        before = np.cumsum([0, *counts]).tolist()
        tiles = [Tile(*tile[:2], before[i], counts[i]) for i, tile in enumerate(tiles)]
        joins = [
            (tile, [tiles[i] for i in some], -(-n_all // window))
            for tile, some in zip(tiles, near, strict=True)
        ]
        links, windows = zip(
            *host.spread("Joining clusters", work.join, joins, tile_bytes()), strict=True
        )
        clusters = _clusters(np.concatenate(firsts), np.concatenate(links))
        centers = np.broadcast_to(
            scene.space.origin[:n_columns], (int(clusters.max(initial=-1)) + 1, n_columns)
        )
        yield ended(
            "exact", centers, _clusters=clusters, _windows=np.transpose(windows), _window=window,
            _shelf=state["_shelf"],
        )  # fmt: skip


def _neighbours(boxes: Floats, number: int, work: Tiles) -> list[int]:
    """The other tiles that may have a row within reach, the nearest first."""
    lows, highs = boxes[number]
    gaps = np.maximum(np.maximum(boxes[:, 0] - highs, lows - boxes[:, 1]), 0)
    sums = (gaps if work.is_manhattan else gaps**2).sum(axis=1)
    near = np.flatnonzero(sums <= work.reach * (1 + 2.0**-30))
    apart = np.abs(boxes[near] - boxes[number]).sum(axis=(1, 2))
    return [other for other in near[np.argsort(apart)].tolist() if other != number]


def _clusters(firsts: Longs, links: Longs) -> Ints:
    """Each set's cluster, given the sets' first rows and the pairs of sets that touch."""
    n_parts, parts = len(firsts), np.arange(len(firsts))
    if len(links):
        from scipy.sparse import coo_array, csgraph

        graph = coo_array((np.ones(len(links), bool), links.T), shape=(n_parts, n_parts))
        n_parts, parts = csgraph.connected_components(graph, directed=False)
    lowest = np.full(n_parts, np.iinfo(np.int64).max)
    np.minimum.at(lowest, parts, firsts)
    clusters: Ints = np.argsort(np.argsort(lowest)).astype(np.int32)[parts]
    return clusters


@dataclass(frozen=True)
class NearestFew:
    """The stage that keeps, for each of some rows, the least `count` sums to any rows."""

    pairs: Pairs
    points: Floats
    count: int

    def chunk(self, block: Block, so_far: Floats | None, memo: Memo | None) -> Floats:
        for piece in block.pieces(2**16 // block.rows.shape[1] + 64):
            so_far = self.pairs.nearest(self.points.copy(), piece.rows, self.count, so_far)[0]
        assert so_far is not None
        return so_far

    def combine(self, first: Floats, second: Floats) -> Floats:
        return np.sort(np.hstack([first, second]))[:, : self.count].copy()
