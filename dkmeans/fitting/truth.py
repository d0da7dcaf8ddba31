"""How a run's labels agree with known classes."""

from typing import Any, NamedTuple

import numpy as np

from dkmeans.algorithms.crosstab import CrossTab
from dkmeans.errors import InputError, StoreError
from dkmeans.fitting.scores import cross_tabulate
from dkmeans.fitting.settings import Settings
from dkmeans.sources import Reading
from dkmeans.sources.labels import Labels, open_labels
from dkmeans.store.reader import RunReader
from dkmeans.store.writer import RunWriter

_MAX_CLASSES = 1000


class Agreement(NamedTuple):
    """As JSON values. Each cell is a class's place, a cluster's place, and a count above 0."""

    adjusted_rand: float
    classes: list[Any]
    clusters: list[int]
    cells: list[list[int]]

    def frame(self) -> Any:
        import pandas as pd

        counts = np.zeros((len(self.classes), len(self.clusters)), np.int64)
        rows, columns, values = np.transpose(self.cells)
        counts[rows, columns] = values
        return pd.DataFrame(counts, self.classes, self.clusters)


def agreement_with(reader: RunReader, classes: Labels, settings: Settings) -> Agreement:
    """Rows that the fit left out are left out here too."""
    labels = reader.labels(lazily=True)() if reader.result() else None
    if labels is None:
        raise StoreError(f"{reader.root} has no labels to compare with the classes.")
    table = cross_tabulate(classes, open_labels(labels, Reading()), settings)
    if table.column_values[0] == -1:
        kept = table.columns > 0
        cut = table.rows[kept], table.columns[kept] - 1, table.counts[kept]
        table = CrossTab(table.row_values, table.column_values[1:], *cut)
    if len(table.row_values) > _MAX_CLASSES:
        raise InputError(
            f"--truth has {len(table.row_values):,} classes; the limit is {_MAX_CLASSES:,}."
        )
    cells = np.column_stack([table.rows, table.columns, table.counts]).tolist()
    names = [
        name if isinstance(name, int | float) else str(name) for name in table.row_values.tolist()
    ]
    return Agreement(table.adjusted_rand(), names, table.column_values.tolist(), cells)


def store_agreement(store: RunWriter, classes: Labels, settings: Settings) -> Agreement:
    agreement = agreement_with(store, classes, settings)
    store.amend_result(truth=agreement._asdict())
    return agreement


def stored_agreement(reader: RunReader) -> Agreement | None:
    result = reader.result()
    return Agreement(**result.facts["truth"]) if result and "truth" in result.facts else None
