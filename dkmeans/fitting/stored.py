"""Models and labels in run stores: save, load, and label new rows."""

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

from dkmeans.algorithms.measure import Counting, Labelling
from dkmeans.algorithms.nearest import Assigning
from dkmeans.blocks import Together
from dkmeans.engine import Budget, Site
from dkmeans.errors import SettingsError, StoreError
from dkmeans.fitting.apply import open_for, single_pass_engine
from dkmeans.fitting.events import Advanced, Began, Listener
from dkmeans.fitting.model import Model
from dkmeans.fitting.resume import input_paths
from dkmeans.fitting.settings import MAX_CLUSTERS, Settings
from dkmeans.kernels.arrays import Array, Longs
from dkmeans.sources import Source, open_source, read_pieces
from dkmeans.sources.files import local_path
from dkmeans.store.records import Entry
from dkmeans.store.run import RunReader, RunWriter

Location = str | os.PathLike[str]


def open_run(path: Location) -> RunReader:
    reader = RunReader(local_path(path))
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


def load_model(path: Location) -> tuple[Model, Callable[[], Any]]:
    """A run's model, and a function that gives its labels."""
    reader = open_run(path)
    return stored_model(reader), reader.labels(lazily=True)


def _refuse_to_replace(store: RunWriter, kind: str) -> None:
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
    with closing(RunWriter(local_path(path))) as store:
        if not overwrite:
            _refuse_to_replace(store, "model")
        store.begin()
        store.publish(replace(model, preview=None).entry(kind="model"), None)


def write_labels(
    run: Location, data: Any, output: Location, settings: Settings, tell: Listener
) -> Longs:
    """Label the rows by a run's model, into a store of their own. Returns the clusters' sizes."""
    model, _ = load_model(run)
    opened = open_for(model, data, settings.absent_chunks)
    with Site(Budget(settings.memory_limit, owns_process=True), settings.n_threads) as site:
        store = RunWriter(local_path(output), [local_path(run), *input_paths(opened)])
        site.callback(store.close)
        if not settings.overwrite:
            _refuse_to_replace(store, "labels")
        engine = single_pass_engine(site, model, opened, None)
        engine.on_rows = lambda count: tell(Advanced(count))
        store.begin()
        writer = store.label_writer(engine.n_rows)
        tell(Began("Writing labels", engine.n_rows))
        sizes: Longs = engine.fold(
            Assigning(model.nearest, Together((Counting(), Labelling(writer))))
        )[0]
        facts = {"kind": "labels", "settings": model.settings, "n_rows": engine.n_rows}
        store.publish(Entry(facts, {"centers": model.solution.centers, "sizes": sizes}), writer)
    return sizes


def read_centers(path: Location) -> Array:
    """Starting centres from a run, a zarr array or a .npy file."""
    local_path(path).stat()
    if RunReader(local_path(path)).exists:
        return load_model(path)[0].solution.centers
    source = open_source(path)
    assert isinstance(source, Source)
    if source.n_rows > MAX_CLUSTERS:
        raise SettingsError(f"{path} has {source.n_rows:,} rows, which is too many to be centres.")
    return read_pieces(source.pieces(0, source.n_rows), source.dtype)
