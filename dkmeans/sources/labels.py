"""Labels of any kind, as a vector of numbers."""

import functools
import os
from typing import Any, NamedTuple

import numpy as np

from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array
from dkmeans.sources.opening import open_weights
from dkmeans.sources.reading import Reading
from dkmeans.sources.source import Lazy, Source, known_of


class Labels(NamedTuple):
    numbers: Source | Lazy
    names: Array | None  # What each number stands for; None if it stands for itself.

    def check_length(self, n_rows: int, name: object) -> None:
        if isinstance(self.numbers, Source) and self.numbers.n_rows != n_rows:
            raise InputError(f"{name} has {self.numbers.n_rows:,} classes for {n_rows:,} rows.")

    def named(self, values: Array) -> Array:
        if self.names is not None:
            return self.names[values.astype(np.int64)]
        return values.astype(np.int64) if (values % 1 == 0).all() else values


def open_labels(labels: Any, reading: Reading, beside: Source | Lazy | None = None) -> Labels:
    """Open labels, their path, or a column of `beside`. A list of strings is a list of labels."""
    names, table = None, beside and known_of(beside).table
    if table and isinstance(labels, str) and labels in table.names:
        if isinstance(beside, Source):
            from dkmeans.sources.tables.classes import classes_in

            return Labels(*classes_in(table, labels))
        labels = table.frame[labels]
    if hasattr(labels, "to_dask_array"):
        labels = labels.to_dask_array()
    if hasattr(labels, "map_blocks") and labels.dtype.kind not in "biuf":
        names = _numbered(np.asarray(np.unique(labels)))[1]
        labels = labels.map_blocks(functools.partial(np.searchsorted, names), dtype=np.int64)
    elif not isinstance(labels, str | os.PathLike) and not hasattr(labels, "chunks"):
        labels = np.asarray(labels)
        is_plain = labels.dtype.kind in "biuf" and not (np.abs(labels, dtype=float) >= 2**53).any()
        if labels.ndim == 1 and not is_plain:
            labels, names = _numbered(labels)
    return Labels(open_weights(labels, reading, beside, "the labels"), names)


def _numbered(labels: Array) -> tuple[Array, Array]:
    import pandas as pd

    codes, names = pd.factorize(labels, sort=True)
    if len(codes) and codes.min() < 0:
        raise InputError(f"The label of row {codes.argmin()} is missing.")
    return codes, np.asarray(names)
