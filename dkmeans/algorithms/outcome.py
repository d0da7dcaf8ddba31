"""A method's last pass: label every row, and total each cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dkmeans.algorithms.exact import Sums
from dkmeans.algorithms.measure import Labeller, checked_costs
from dkmeans.algorithms.tally import Tally, Totals
from dkmeans.blocks import Block, Memo, Screening, Stage
from dkmeans.kernels.arrays import Array, Longs

Sink = Stage[tuple[int, dict[str, Any]], Any]


class Outcome(NamedTuple):
    sizes: Longs
    costs: Sums
    totals: Totals | None
    written: list[Any]
    shown: list[tuple[int, Array, Array]]  # A first row, and rows with their labels.


@dataclass(frozen=True)
class Into:
    """The sink that writes into arrays of this process."""

    arrays: dict[str, Array]

    def chunk(self, block: tuple[int, dict[str, Any]], so_far: None, memo: Memo | None) -> None:
        for name, values in block[1].items():
            self.arrays[name][block[0] : block[0] + len(values)] = values

    def combine(self, first: None, second: None) -> None:
        return None


@dataclass(frozen=True)
class Labelling:
    """The stage. Rows that `screen` leaves out get -1."""

    labeller: Labeller
    screen: Screening | None
    tally: Tally | None
    sinks: Sequence[Sink]
    to_show: Longs  # The ascending numbers of some rows to keep.

    def chunk(self, block: Block, so_far: Outcome | None, memo: Memo | None) -> Outcome:
        labeller, k = self.labeller, len(self.labeller.centers)
        sizes, costs, totals, written, shown = so_far or Outcome(
            np.zeros(k, np.int64),
            Sums.zeros(1 if self.tally else k),
            None,
            [None] * len(self.sinks),
            [],
        )
        for piece in block.pieces(labeller.rows_at_once):
            passed, kept = self.screen(piece) if self.screen else (piece, None)
            columns = labeller.measure(passed, kept) if len(passed.rows) else {}
            if columns:
                labels = columns["labels"]
                sizes += np.bincount(labels + 1, minlength=k + 1)[1:]
                if "cost" in columns:
                    costs.add(
                        checked_costs(columns.pop("cost"), passed), None if self.tally else labels
                    )
                totals = self._totalled(passed, labels, totals)
                if len(places := self._shown(piece, kept)):
                    shown.append((piece.first_row, passed.rows[places], labels[places]))
            if kept is not None:
                columns = self._spread(columns, kept)
            for i, sink in enumerate(self.sinks):
                written[i] = sink.chunk((piece.first_row, columns), written[i], None)
        return Outcome(sizes, costs, totals, written, shown)

    def _shown(self, piece: Block, kept: Array | None) -> Longs:
        places = self.to_show - piece.first_row
        places = places[(places >= 0) & (places < len(piece.rows))]
        return (
            places if kept is None or not len(places) else kept.cumsum()[places[kept[places]]] - 1
        )

    def _totalled(self, block: Block, labels: Array, totals: Totals | None) -> Totals | None:
        if self.tally is None or labels.max() < 0:
            return totals
        if labels.min() < 0:
            first, rows, weights = block
            weights = weights[labels >= 0] if len(weights) else weights
            block = Block(first, rows.compress(labels >= 0, axis=0), weights)
            labels = labels[labels >= 0]
        return self.tally.add_labelled(block, labels, self.labeller.nearest, totals)

    def _spread(self, columns: dict[str, Array], kept: Array) -> dict[str, Array]:
        names = filter(None, ("labels", self.labeller.detail))
        spread = {name: np.full(len(kept), -1, np.int32) for name in names}
        for name, values in columns.items():
            spread[name][kept] = values
        return spread

    def combine(self, first: Outcome, second: Outcome) -> Outcome:
        totals = first.totals or second.totals
        if self.tally and first.totals and second.totals:
            totals = self.tally.combine(first.totals, second.totals)
        pairs = zip(self.sinks, first.written, second.written, strict=True)
        written = [sink.combine(a, b) for sink, a, b in pairs]
        return Outcome(
            first.sizes + second.sizes,
            first.costs.plus(second.costs),
            totals,
            written,
            first.shown + second.shown,
        )
