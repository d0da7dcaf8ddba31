"""Hold the sample within the budget: in memory, in a temporary file, or not at all."""

import numpy as np

from dkmeans.algorithms.draws import derive_seed, sample_numbers
from dkmeans.algorithms.grouping import choose_pruning
from dkmeans.blocks import Block, Stage
from dkmeans.engine import Engine, Gathered, Stash
from dkmeans.fitting.needs import USUAL_DIGITS, Shares, pass_needs
from dkmeans.kernels.arrays import Array, Floats, Longs
from dkmeans.sources import Source, of_array


class Sample:
    """Row blocks over a seeded sample. Rows that are in memory are copied only for a pass."""

    def __init__(self, whole: Engine, size: int, seed: int, shares: Shares) -> None:
        self.n_rows, self.n_columns = size, whole.n_columns
        self.n_digits = USUAL_DIGITS
        self._whole, self._seed, self._shares = whole, seed, shares
        self._pool, self._numbers = 0, self._draw(seed)
        self._gathered: Gathered | None = None
        self._engine: Engine | None = None
        self._is_filled = False

    def _draw(self, seed: int) -> Longs | None:
        is_whole = self.n_rows == self._whole.n_rows
        return None if is_whole else sample_numbers(self._whole.n_rows, self.n_rows, seed)

    def to_fill(self) -> Gathered:
        """Where a pass over the input is to put the sample's rows."""
        whole = self._whole
        numbers = np.arange(self.n_rows) if self._numbers is None else self._numbers
        if self._gathered is None:
            stash = Stash(self._shares.for_sample, whole.site)
            self._gathered = Gathered(numbers, whole.source, whole.weights is not None, stash)
        self._gathered.numbers, self._is_filled = numbers, True
        return self._gathered

    def hold(self, rows: Array, weights: Floats) -> Engine:
        """Row blocks over arrays, in what the budget leaves for the search."""
        return self._engine_on(
            of_array(rows, rows.shape), of_array(weights, (len(rows), 1)) if len(weights) else None
        )

    def _engine_on(self, source: Source, weights: Source | None) -> Engine:
        k = self._shares.n_clusters
        pruning = choose_pruning("auto", source.n_rows, self.n_columns, k, np.inf)
        needs = pass_needs(self.n_columns, k + k // 8 + 4, pruning, self.n_digits + 1)
        reserved = self._shares.reserved + self._shares.for_core + self._whole.kept_here
        return Engine(self._whole.site, source, weights, needs, reserved, is_local=True)

    def engine(self) -> Engine:
        whole = self._whole
        if self._numbers is None and whole.is_direct:
            self._engine = self._engine or self._engine_on(whole.source, whole.weights)
            return self._engine
        if not self._is_filled:
            whole.fold(None, self.to_fill())
        assert self._gathered is not None
        if self._engine is None:
            rows, weights = self._gathered.rows, self._gathered.weights
            weighted = of_array(weights, (self.n_rows, 1)) if len(weights) else None
            self._engine = self._engine_on(of_array(rows, (self.n_rows, self.n_columns)), weighted)
        return self._engine

    def fold[Partial](self, stage: Stage[Block, Partial]) -> Partial:
        return self.engine().fold(stage)

    def take(self, numbers: Longs) -> tuple[Array, Floats]:
        if self._whole.is_direct:
            return self._whole.take(numbers if self._numbers is None else self._numbers[numbers])
        return self.engine().take(numbers)

    def pool(self, number: int) -> Sample:
        """Become another sample of the same size, for mini-batch steps. Pool 0 is the first."""
        if self._numbers is not None and number != self._pool:
            self.release()
            self._pool, self._is_filled = number, False
            self._numbers = self._draw(
                derive_seed(self._seed, "pool", number) if number else self._seed
            )
        return self

    def release(self) -> None:
        """Free what passes over the sample have kept: they borrow the memory that reads need."""
        if self._engine is not None:
            self._engine.forget()
