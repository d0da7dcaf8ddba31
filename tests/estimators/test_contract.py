"""What holds for every method: on every engine, from a run store, and by scikit-learn's rules."""

import inspect
import pickle
import warnings
from contextlib import ExitStack
from unittest import mock

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from click.testing import CliRunner
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import dkmeans
from dkmeans.algorithms import density
from dkmeans.cli import main
from dkmeans.fitting.apply import ESTIMATOR_NAMES
from dkmeans.fitting.family_settings import METHODS
from dkmeans.store.writer import RunWriter
from tests.helpers import blobs, small_blocks, to_zarr

ROWS = blobs(2600, 3, 5, spread=2.5) + 1e4
WEIGHTS = np.random.default_rng(0).random(len(ROWS)) * 2
CLASSES = [getattr(dkmeans, name) for name in ESTIMATOR_NAMES.values()]
MODELS = {
    "kmeans": dkmeans.KMeans(5),
    "minibatch": dkmeans.MiniBatchKMeans(5),
    "kmedians": dkmeans.KMedians(5, init="random", max_iter=4, n_init=2),
    "pam": dkmeans.KMedoids(5),
    "clara": dkmeans.KMedoids(5, method="clara", clara_size=200, metric="manhattan"),
    "full": dkmeans.GaussianMixture(5, max_iter=4, tol=0),
    "tied": dkmeans.GaussianMixture(5, covariance_type="tied", max_iter=2, n_init=2),
    "dbscan": dkmeans.DBSCAN(0.5),
    "spectral": dkmeans.SpectralClustering(5),
    "landmarks": dkmeans.SpectralClustering(5, n_landmarks=40),
    "tree": dkmeans.AgglomerativeClustering(5, linkage="average"),
    "micro": dkmeans.AgglomerativeClustering(5, n_micro_clusters=40),
}


@pytest.fixture(params=list(MODELS))
def model(request):
    model = clone(MODELS[request.param])
    with mock.patch.multiple(density, _CACHED_TILE=2**15, _SPILLED_TILE=2**15):
        yield model.set_params(random_state=3) if "random_state" in model.get_params() else model


def assert_same(model, expected):
    """Every fitted attribute, bit for bit."""
    names = {name for name in vars(expected) if name.endswith("_")} | {"labels_"}
    names |= {"core_sample_indices_"} if isinstance(model, dkmeans.DBSCAN) else set()
    for name in names - {"n_passes_", "skipped_share_"}:
        np.testing.assert_array_equal(
            np.asarray(getattr(model, name)), getattr(expected, name), name
        )


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_any_chunks_and_threads(model, weights, tmp_path):
    expected = clone(model).set_params(n_threads=1).fit(ROWS, sample_weight=weights)
    with small_blocks():
        for data in (
            ROWS,
            to_zarr(tmp_path / "x.zarr", ROWS, (317, 3)),
            da.from_array(ROWS, (700, 2)),
        ):
            assert_same(model.set_params(n_threads=3).fit(data, sample_weight=weights), expected)
    assert_same(pickle.loads(pickle.dumps(model)), expected)


def test_workers(model, client, tmp_path):
    expected = clone(model).fit(ROWS, sample_weight=WEIGHTS)
    assert_same(model.fit(da.from_array(ROWS, (900, 3)), sample_weight=WEIGHTS), expected)
    model.set_params(checkpoint=tmp_path / "run.zarr")
    assert_same(
        model.fit(to_zarr(tmp_path / "x.zarr", ROWS, (317, 3)), sample_weight=WEIGHTS), expected
    )


class Stopped(BaseException):
    pass


def test_a_resume_from_any_checkpoint(model, tmp_path):
    expected, save = clone(model).fit(ROWS), RunWriter.save
    model.set_params(checkpoint=tmp_path / "run.zarr")

    def save_and_stop(*arguments):
        save(*arguments)
        raise Stopped

    with mock.patch.object(RunWriter, "save", save_and_stop):
        for _ in range(60):
            try:
                model.fit(ROWS)
                break
            except Stopped:
                continue
    assert_same(model, expected)
    assert_same(loaded := dkmeans.load(tmp_path / "run.zarr"), expected)
    assert loaded.get_params() == expected.get_params()
    assert not (tmp_path / "run.zarr/dkmeans/shelves").exists()
    with pytest.raises(dkmeans.StoreError, match="other input"):
        model.fit(ROWS + 1)


@pytest.mark.parametrize("has_run", [False, True])
def test_missing_pixels_take_no_part(model, has_run, tmp_path):
    is_kept = np.arange(len(ROWS)) % 13 > 0
    image = np.where(is_kept[:, None], ROWS, np.nan).reshape(52, 50, 3)
    expected = clone(model).fit(ROWS[is_kept])
    with pytest.raises(dkmeans.InputError, match="NaN at row 0"):
        model.set_params(feature_dim=2).fit(image)
    model.set_params(missing="skip", checkpoint=tmp_path / "run.zarr" if has_run else None)
    for data in (image, to_zarr(tmp_path / "x.zarr", image, (9, 50, 3))):
        labels = np.asarray(model.fit(data).labels_)
        assert labels.shape == (52, 50)
        np.testing.assert_array_equal(labels.ravel()[is_kept], expected.labels_)
        assert (labels.ravel()[~is_kept] == -1).all()


def test_sparse_rows_tables_and_saved_models(model, tmp_path):
    labels = model.fit_predict(
        scipy.sparse.csr_array(ROWS) if get_tags(model).input_tags.sparse else ROWS
    )
    frame = pd.DataFrame(ROWS, columns=["a", "b", "c"])
    np.testing.assert_array_equal(model.fit_predict(frame), labels)
    np.testing.assert_array_equal(model.cluster_sizes_, np.bincount(labels + 1)[1:])
    if hasattr(model, "predict"):
        model.save(tmp_path / "model.zarr")
        saved = dkmeans.load(tmp_path / "model.zarr")
        np.testing.assert_array_equal(saved.predict(frame[["c", "a", "b"]]), labels)
        nearest = saved.nearest_rows(frame)
        np.testing.assert_array_equal(labels[nearest["row"]], nearest["cluster"])


@pytest.mark.parametrize("method", list(METHODS))
def test_the_command_line(method, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)))

    np.save(rows := tmp_path / "x.npy", ROWS)
    store, out, is_dbscan = tmp_path / "run.zarr", tmp_path / "labels.csv", method == "dbscan"
    kind = getattr(dkmeans, ESTIMATOR_NAMES[method])
    expected = (kind(0.6) if is_dbscan else kind(4, random_state=0)).fit(ROWS)
    line = (
        "fit",
        rows,
        "--method",
        method,
        *(("--eps", 0.6) if is_dbscan else ("-k", 4)),
        "-o",
        store,
    )
    assert f"Cluster sizes: {expected.cluster_sizes_[0]:,} " in run(*line).stdout
    assert "already finished" in run(*line).stdout
    assert_same(dkmeans.load(store), expected)
    assert run("report", store, "-o", tmp_path / "report.html").exit_code == 0
    assert "A finished fit" in run("inspect", store).stdout
    predicted = run("predict", store, rows, "-o", out, "--distance")
    if is_dbscan:
        assert (predicted.exit_code, "labels only the rows" in predicted.stderr) == (2, True)
        assert "-k is not an option of --method dbscan" in run(*line, "-k", 3).stderr
    else:
        np.testing.assert_array_equal(pd.read_csv(out)["cluster"], expected.labels_)
        assert "--eps is not an option" in run(*line, "--eps", 1).stderr


@pytest.mark.parametrize("kind", CLASSES)
def test_defaults_are_the_settings(kind):
    assert dict(kind()._settings()) == dict(kind._kind())
    assert len(set(inspect.signature(kind).parameters) - {"init_params", "warm_start"}) == len(
        kind._kind.names()
    )


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("n_distinct", [1, 2])
def test_fewer_distinct_rows_than_clusters(kind, n_distinct):
    rows = np.tile(np.eye(2)[:n_distinct] * 9, (20, 1))
    with ExitStack() as stack:
        if kind is not dkmeans.DBSCAN:
            stack.enter_context(pytest.warns(dkmeans.FewDistinctRowsWarning))
        warnings.simplefilter("error", RuntimeWarning)
        labels = kind(3).fit_predict(rows)
    assert len(set(labels)) == n_distinct
    assert (labels.reshape(20, -1) == labels[:n_distinct]).all()


def excused(estimator):
    """As scikit-learn excuses its own: a seeded start depends on row numbers."""
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    is_seeded = isinstance(estimator, dkmeans.KMeans | dkmeans.MiniBatchKMeans)
    return dict.fromkeys(names if is_seeded else (), "a seeded start depends on row numbers")


@pytest.mark.filterwarnings("ignore::dkmeans.FewDistinctRowsWarning")
@parametrize_with_checks([kind() for kind in CLASSES], expected_failed_checks=excused)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
