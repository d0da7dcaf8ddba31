import tracemalloc

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.cluster import KMeans as Reference
from sklearn.metrics import adjusted_rand_score

import dkmeans
from dkmeans import InputError, KMeans, MiniBatchKMeans
from dkmeans.engine import site
from tests.helpers import assert_same_fit, blobs, small_blocks


def documents(n_rows, n_columns, per_row, k):
    rng = np.random.default_rng(0)
    topics = rng.integers(k, size=n_rows)
    columns = (rng.zipf(1.3, (n_rows, per_row)) + topics[:, None] * (n_columns // k)) % n_columns
    places = np.arange(n_rows).repeat(per_row), columns.ravel()
    return sp.coo_array(
        (rng.random(n_rows * per_row) + 0.5, places), (n_rows, n_columns)
    ).tocsr(), topics


WIDE, TOPICS = documents(4000, 5000, 20, 4)


def in_blocks(matrix, size):
    return da.from_array(
        sp.csr_matrix(matrix), (size, matrix.shape[1]), asarray=False, meta=sp.csr_matrix((0, 0))
    )


@pytest.mark.parametrize(
    "convert", [sp.csr_array, sp.csc_matrix, sp.coo_array, lambda x: in_blocks(x, 170)]
)
def test_small_or_narrow_rows_give_the_bits_of_dense_ones(convert):
    rows = blobs(600, 30, 4).clip(0).astype("f4")
    for model in (KMeans, MiniBatchKMeans):
        assert_same_fit(
            model(4, random_state=0).fit(convert(rows)), model(4, random_state=0).fit(rows)
        )


@pytest.mark.parametrize(
    "options", [{}, {"metric": "cosine"}, {"feature_weights": np.arange(5000) % 3}]
)
def test_wide_rows_give_the_labels_of_dense_ones(options):
    start, weights = WIDE[:9].toarray(), np.arange(4000) % 5 / 3
    start[:, 0] += np.arange(9) / 7  # So that no two are as near as each other.
    model, dense = (
        KMeans(9, init=start, **options).fit(x, sample_weight=weights)
        for x in (WIDE, WIDE.toarray())
    )
    np.testing.assert_array_equal(model.labels_, dense.labels_)
    np.testing.assert_array_equal(model.predict(WIDE), dense.labels_)
    np.testing.assert_allclose(model.cluster_centers_, dense.cluster_centers_, atol=1e-12)
    np.testing.assert_allclose(model.transform(WIDE), dense.transform(WIDE.toarray()), atol=1e-6)
    assert (model.inertia_, model.total_ss_) == pytest.approx(
        (dense.inertia_, dense.total_ss_), rel=1e-10
    )
    assert model.score(WIDE, sample_weight=weights) == pytest.approx(-dense.inertia_)


@pytest.mark.parametrize("init", ["auto", "k-means++", "random", "box"])
def test_wide_rows_give_the_same_bits_however_they_are_held(init, tmp_path, monkeypatch):
    expected = KMeans(4, init=init, random_state=0).fit(WIDE)
    monkeypatch.setattr(site, "BLOCK_BYTES", 2**50)  # No room, so they are staged on disk.
    with small_blocks(2**16):
        assert_same_fit(KMeans(4, init=init, random_state=0).fit(in_blocks(WIDE, 900)), expected)
        KMeans(4, init=init, random_state=0, checkpoint=tmp_path / "run.zarr").fit(WIDE.tocsc())
    assert_same_fit(dkmeans.load(tmp_path / "run.zarr"), expected)


def test_wide_rows_on_workers(client):
    model = KMeans(4, random_state=0).fit(in_blocks(WIDE, 900))
    assert_same_fit(model, KMeans(4, random_state=0).fit(WIDE))
    assert (
        model.inertia_
        <= Reference(4, n_init=3, random_state=0).fit(sp.csr_matrix(WIDE.toarray())).inertia_
        * 1.0001
    )
    assert adjusted_rand_score(TOPICS, model.labels_.compute()) > 0.95


def test_a_matrix_of_16_gb_is_never_made_dense():
    matrix, _ = documents(20_000, 100_000, 10, 5)
    KMeans(4).fit(WIDE)
    tracemalloc.start()
    model = KMeans(5, random_state=0).fit(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6
    np.testing.assert_array_equal(model.predict(matrix), model.labels_)


def test_methods_with_no_sparse_kernels_widen_a_block_at_a_time():
    options = {
        "n_clusters": 4,
        "scale": "standard",
        "init": "random",
        "max_iter": 2,
        "random_state": 0,
    }
    assert_same_fit(KMeans(**options).fit(WIDE), KMeans(**options).fit(WIDE.toarray()))


def test_bad_and_empty_rows():
    matrix = WIDE.tolil()
    matrix[7], matrix[3000, 12] = 0, np.nan
    with pytest.raises(InputError, match="NaN at row 3000, column 12"):
        KMeans(4).fit(matrix)
    labels = KMeans(4, metric="cosine", missing="skip").fit_predict(matrix)
    assert np.flatnonzero(labels < 0).tolist() == [7, 3000]
