import numpy as np
import pytest
from sklearn.metrics import silhouette_score

import dkmeans
from dkmeans import InputError, KMeans, MiniBatchKMeans, SettingsError, choose_k, metrics
from dkmeans.fitting.describe import describe_model
from dkmeans.metrics import sums_of_squares
from tests.helpers import assert_same_fit, blobs, small_blocks, to_zarr

ROWS = blobs(3000, 13, 6, spread=0.7).astype("f4")


def unit(rows):
    return rows / np.linalg.norm(np.asarray(rows, float), axis=1, keepdims=True)


def test_it_is_spherical_k_means():
    rows, centers = unit(ROWS), unit(ROWS[:6])
    for _ in range(5):
        labels = (rows @ centers.T).argmax(axis=1)
        centers = unit(np.array([rows[labels == i].sum(axis=0) for i in range(6)]))
    model = KMeans(6, metric="cosine", init=ROWS[:6], max_iter=5).fit(ROWS)
    np.testing.assert_allclose(model.cluster_centers_, centers, atol=1e-13)
    np.testing.assert_array_equal(model.labels_, (rows @ centers.T).argmax(axis=1))
    assert model.inertia_ == pytest.approx((2 - 2 * (rows @ centers.T).max(axis=1)).sum())
    assert model.total_ss_ == pytest.approx(((rows - rows.mean(axis=0)) ** 2).sum())
    np.testing.assert_allclose(model.transform(ROWS) ** 2, 2 - 2 * rows @ centers.T, atol=1e-12)
    expected = silhouette_score(rows, model.labels_, metric="cosine")
    assert metrics.silhouette_score(ROWS, model.labels_, metric="cosine") == pytest.approx(expected)


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("init", ["auto", "k-means||", "partition", "box"])
def test_rows_split_by_direction_whatever_their_length(kind, init):
    rng = np.random.default_rng(0)
    angles = np.arange(400) % 2 * np.pi / 3 + rng.normal(0, 0.03, 400)
    rows = np.column_stack([np.cos(angles), np.sin(angles)]) * 10 ** rng.uniform(
        -200, 130, (400, 1)
    )
    rows[200] = 0
    with pytest.raises(InputError, match="only zeros at row 200"):
        kind(2, metric="cosine", init=init).fit(rows)
    model = kind(2, metric="cosine", init=init, missing="skip", random_state=0).fit(rows)
    np.testing.assert_array_equal(
        model.labels_, np.where(rows.any(axis=1), 1 - np.arange(400) % 2, -1)
    )
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)


def test_the_same_bits_anywhere(client, tmp_path):
    expected = KMeans(6, metric="cosine", random_state=0).fit(ROWS.astype(float))
    with small_blocks():
        path = to_zarr(tmp_path / "x.zarr", ROWS, (317, 5))
        KMeans(6, metric="cosine", random_state=0, checkpoint=tmp_path / "run.zarr").fit(path)
    assert_same_fit(dkmeans.load(tmp_path / "run.zarr"), expected)
    np.testing.assert_array_equal(
        dkmeans.load(tmp_path / "run.zarr").predict(8 * ROWS), expected.labels_
    )


def test_opposite_rows_leave_a_centre_of_length_one():
    model = KMeans(1, metric="cosine", init=[[0, 2]]).fit([[1, 0], [-1, 0]])
    assert (model.cluster_centers_.tolist(), model.inertia_) == ([[0, 1]], 4)


def test_k_is_chosen_by_direction():
    rows = blobs(900, 8, 4) * np.random.default_rng(1).lognormal(size=(900, 1))
    assert choose_k(rows, metric="cosine", random_state=0).k == 4


@pytest.mark.parametrize(
    "options", [{"scale": "standard"}, {"algorithm": "hartigan"}, {"init": np.zeros((1, 13))}]
)
def test_what_has_no_meaning_on_a_sphere(options):
    with pytest.raises(SettingsError, match=r"cosine|no direction"):
        KMeans(1, metric="cosine", **options).fit(ROWS)


def test_the_sums_of_squares_add_up_where_rows_point_every_way():
    rows = np.random.default_rng(0).normal(size=(900, 30))
    model = KMeans(3, metric="cosine", random_state=0).fit(rows)
    expected = sums_of_squares(rows / np.linalg.norm(rows, axis=1)[:, None], model.labels_)
    facts = describe_model(model._model)
    assert (facts["total_ss"], facts["between_ss"]) == pytest.approx(
        (expected.total, expected.between)
    )
