"""Models in run stores: save and load."""

import functools
from contextlib import closing
from dataclasses import replace

from dkmeans.errors import SettingsError, StoreError
from dkmeans.fitting.fit import Fit, fit_of
from dkmeans.fitting.model import Model
from dkmeans.fitting.settings import MAX_CLUSTERS
from dkmeans.kernels.arrays import Array
from dkmeans.sources import Reading, Source, open_source, read_pieces
from dkmeans.sources.places import Location, locate
from dkmeans.store.reader import RunReader
from dkmeans.store.writer import RunWriter


def open_run(path: Location) -> RunReader:
    reader = RunReader(locate(path))
    if not reader.exists:
        raise StoreError(
            f"{path} is not a dkmeans run." if reader.root.exists() else f"{path} does not exist."
        )
    return reader


def stored_model(reader: RunReader) -> Model:
    result = reader.result()
    if result is None:
        raise StoreError(f"{reader.root} is not finished. Run its fit again to resume it.")
    if result.facts["kind"] == "labels":
        raise StoreError(f"{reader.root} holds the labels of a prediction, not a model.")
    return Model.from_entry(result)


def load_fit(path: Location) -> Fit:
    reader = open_run(path)
    return fit_of(stored_model(reader), functools.partial(reader.labels, True))


def refuse_to_replace(store: RunWriter, kind: str) -> None:
    """Only an earlier output of the same kind is replaced unasked: a fit may have taken days."""
    result = store.result()
    held = (
        "fit" if store.checkpoint() or store.sweep() else result.facts["kind"] if result else kind
    )
    if held != kind:
        what = {"fit": "a fit", "model": "a model", "labels": "labels"}[held]
        raise StoreError(
            f"{store.root} holds {what}. Pass overwrite=True (--overwrite) to replace it, or choose"
            " another path."
        )


def save_model(model: Model, path: Location, overwrite: bool) -> None:
    with closing(RunWriter(locate(path))) as store:
        if not overwrite:
            refuse_to_replace(store, "model")
        store.begin()
        store.publish(replace(model, preview=None).entry(kind="model"), None)


def read_start(path: Location) -> tuple[Array, tuple[str, ...] | None]:
    """Starting centres from a run, an array or a table, and their features' names."""
    if not locate(path).exists():
        raise FileNotFoundError(path)
    if RunReader(locate(path)).exists:
        model = stored_model(open_run(path))
        return model.solution.centers, model.feature_names
    source = open_source(path, Reading(aside=("cluster", "size")))
    assert isinstance(source, Source)
    if source.n_rows > MAX_CLUSTERS:
        raise SettingsError(f"{path} has {source.n_rows:,} rows, which is too many to be centres.")
    return read_pieces(source.pieces(0, source.n_rows), source.dtype), source.feature_names
