import json
import pickle
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr

import dkmeans
from dkmeans import KMeans, RunHeldError, StoreError
from dkmeans.fitting.fit import fit
from dkmeans.fitting.settings import KMeansSettings
from dkmeans.sources.grid import Grid
from dkmeans.store import arrays
from dkmeans.store.reader import RunReader
from dkmeans.store.writer import RunWriter
from dkmeans.sweep.results import stored_gap
from tests.helpers import assert_same_fit, blobs, files_under, to_zarr

ROWS = blobs(1000, 3, 4)


@pytest.fixture
def run(tmp_path):
    KMeans(4, random_state=0, checkpoint=tmp_path / "run.zarr").fit(ROWS)
    return tmp_path / "run.zarr"


def test_plain_zarr_and_xarray_open_a_run(run):
    expected = KMeans(4, random_state=0).fit(ROWS)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        dataset, group = xr.open_zarr(run), zarr.open_group(run, mode="r")
    assert {name: array.dims for name, array in dataset.items()} == {
        "centers": ("cluster", "feature"),
        "sizes": ("cluster",),
        "labels": ("row",),
    }
    assert dataset.labels.dtype == np.int32
    np.testing.assert_array_equal(dataset.labels, expected.labels_)
    np.testing.assert_array_equal(group["centers"][:], expected.cluster_centers_)
    np.testing.assert_array_equal(group["sizes"][:], expected.cluster_sizes_)
    assert_same_fit(dkmeans.load(run), expected)


def test_save_and_load(tmp_path):
    model = KMeans(4, init=ROWS[:4], scale="standard", feature_weights=[1, 2, 3]).fit(ROWS)
    for _ in range(2):
        model.save(tmp_path / "model.zarr")
    loaded = pickle.loads(pickle.dumps(dkmeans.load(tmp_path / "model.zarr")))
    np.testing.assert_array_equal(loaded.transform(ROWS), model.transform(ROWS))
    assert (loaded.history_, loaded.inertia_) == (model.history_, model.inertia_)
    assert not hasattr(loaded, "labels_")
    assert_same_fit(loaded.fit(ROWS), model)


def test_save_does_not_replace_a_fit_unasked(run):
    model, before = KMeans(2).fit(ROWS), files_under(run)
    with pytest.raises(StoreError, match="holds a fit"):
        model.save(run)
    assert files_under(run) == before
    model.save(run, overwrite=True)
    assert sorted(xr.open_zarr(run)) == ["centers", "sizes"]


@pytest.mark.parametrize(
    "output",
    ["x.zarr", "x.zarr/run", ".", "link", "notes", "notes/a.txt", "notes/a.txt/b", "other.zarr"],
)
def test_only_our_own_runs_are_written_to(tmp_path, output):
    path = to_zarr(tmp_path / "x.zarr", ROWS)
    to_zarr(tmp_path / "other.zarr", ROWS)
    (tmp_path / "link").symlink_to(path)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/a.txt").write_text("mine")
    before = files_under(tmp_path)
    with pytest.raises(StoreError, match=r"overwrite the input|not a dkmeans run|not a folder"):
        KMeans(2, checkpoint=tmp_path / output, overwrite=True).fit(path)
    assert files_under(tmp_path) == before


def test_one_writer_at_a_time(run):
    with closing(RunWriter(run)), pytest.raises(RunHeldError):
        KMeans(4, random_state=0, checkpoint=run).fit(ROWS)


def test_a_later_format_is_refused(run):
    zarr.open_group(run).attrs["dkmeans"] = {"format": 99}
    with pytest.raises(StoreError, match="format 99"):
        dkmeans.load(run)


def test_damage_is_noticed_and_overwrite_mends_it(run):
    (file,) = run.rglob("model.npz")
    file.write_bytes(file.read_bytes()[:-1] + b"x")
    with pytest.raises(StoreError, match="damaged"):
        dkmeans.load(run)
    assert_same_fit(
        KMeans(4, random_state=0, checkpoint=run, overwrite=True).fit(ROWS), dkmeans.load(run)
    )
    (run / "labels/c/0").unlink()
    with pytest.raises(StoreError, match="row 0 is lost"):
        dkmeans.load(run).labels_.compute()
    with pytest.raises(StoreError, match="labels are lost"):
        KMeans(4, random_state=0, checkpoint=run).fit(ROWS)
    assert_same_fit(
        KMeans(4, random_state=0, checkpoint=run, overwrite=True).fit(ROWS), dkmeans.load(run)
    )


def test_a_store_that_appears_during_the_survey_is_left_alone(tmp_path):
    with closing(RunWriter(tmp_path / "x.zarr")) as writer:
        to_zarr(tmp_path / "x.zarr", ROWS)
        with pytest.raises(StoreError, match="not a dkmeans run"):
            writer.begin()
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "x.zarr")[:], ROWS)


def test_format_1_opens_and_resumes(tmp_path):
    """The fixture holds a sweep, a finished fit of three clusters, and a checkpoint of five."""
    run = shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "run.zarr")
    rows = (np.arange(120.0) ** 2 % 101).reshape(60, 2)
    model = dkmeans.load(run)
    np.testing.assert_array_equal(model.labels_, model.predict(rows))
    assert (len(model.cluster_sizes_), model.score(rows)) == (3, pytest.approx(-model.inertia_))
    assert stored_gap(RunReader(run)).gap == pytest.approx(
        dkmeans.gap_statistic(rows, 4, n_refs=3, random_state=0).gap, abs=0.02
    )
    settings = KMeansSettings(n_clusters=5, init=rows[:5], checkpoint=run, overwrite=True)
    assert fit(rows, None, settings).resumed_from == 2
    assert_same_fit(dkmeans.load(run), KMeans(5, init=rows[:5]).fit(rows))


def test_a_damaged_record_does_not_cost_the_result(run):
    (record,) = run.glob("dkmeans/records/*.json")
    stored = json.loads(record.read_text())
    stored["body"]["result"]["facts"]["total"] += 1
    record.write_text(json.dumps(stored))
    before = files_under(run)
    for use in (dkmeans.load, lambda path: KMeans(2, checkpoint=path).fit(ROWS)):
        with pytest.raises(StoreError, match="damaged"):
            use(run)
    assert files_under(run) == before


def test_lazy_labels_never_come_from_a_later_fit(run):
    labels = dkmeans.load(run).labels_
    KMeans(2, checkpoint=run, overwrite=True).fit(ROWS)
    with pytest.raises(StoreError, match="replaced"):
        labels.compute()


@pytest.mark.parametrize("renames", range(6))
def test_a_crash_while_publishing_never_mixes_two_results(run, monkeypatch, renames):
    rename, done = Path.rename, []

    def failing(path, target):
        if len(done) == renames:
            raise KeyboardInterrupt
        done.append(rename(path, target))

    model = KMeans(2, random_state=0, checkpoint=run, overwrite=True)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", failing)
        with pytest.raises(KeyboardInterrupt):
            model.fit(ROWS)
    visible = dict(zarr.open_group(run, mode="r").arrays())
    assert (
        len(
            {
                array[:].max() + 1 if name == "labels" else array.shape[0]
                for name, array in visible.items()
            }
        )
        <= 1
    )
    expected = KMeans(2, random_state=0).fit(ROWS)
    assert_same_fit(dkmeans.load(run), expected)
    assert_same_fit(model.fit(ROWS), expected)
    np.testing.assert_array_equal(xr.open_zarr(run).labels, expected.labels_)


def test_blocks_that_do_not_line_up_with_label_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "_CHUNK_ROWS", 1000)
    labels = np.random.default_rng(0).integers(0, 99, 10_000, np.int32)
    for attempt in range(20):
        writer = arrays.RowWriter.at(tmp_path / str(attempt), Grid(labels.shape), {})
        starts = np.random.default_rng(attempt).permutation(range(0, 10_000, 130)).tolist()
        with ThreadPoolExecutor(8) as pool:
            partials = list(
                pool.map(
                    lambda start, w=writer: w.chunk(
                        (start, {"labels": labels[start : start + 130]}), None, None
                    ),
                    starts,
                )
            )
            partials = list(
                pool.map(lambda i, w=writer, p=partials: reduce(w.combine, p[i::3]), range(3))
            )
        assert reduce(writer.combine, partials) == {}
        np.testing.assert_array_equal(writer.arrays["labels"][:], labels)
