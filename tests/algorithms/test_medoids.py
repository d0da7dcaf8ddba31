from unittest import mock

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import dkmeans
from dkmeans import InputError, KMedoids, SettingsError
from dkmeans.algorithms import pam
from dkmeans.algorithms.pairs import Pairs, by_row
from tests.helpers import blobs, r_oracle, r_rows

SCIPY = {"euclidean": "euclidean", "manhattan": "cityblock", "cosine": "cosine"}


@pytest.mark.parametrize("seed", range(5))
def test_the_objective_is_no_higher_than_rs(reference_data, load_set, seed):
    for case in r_oracle(reference_data, "pam"):
        rows, scale = r_rows(case, load_set)
        model = KMedoids(case["k"], metric=case["metric"], scale=scale, random_state=seed).fit(rows)
        assert model.inertia_ <= case["total_distance"] * (1 + 1e-12), case["set"]


@pytest.mark.parametrize("metric", list(SCIPY))
@pytest.mark.parametrize(("n_rows", "k"), [(37, 1), (300, 7), (2100, 4)])
def test_no_swap_helps(metric, n_rows, k):
    rows = blobs(n_rows, 9, 5, spread=1)
    weights = np.random.default_rng(0).integers(1, 4, n_rows)
    model = KMedoids(k, metric=metric, random_state=0).fit(rows, sample_weight=weights)
    distances = cdist(rows, rows, SCIPY[metric])
    to_medoids = distances[:, model.medoid_indices_]
    np.testing.assert_allclose(model.transform(rows), to_medoids, atol=1e-12)
    np.testing.assert_array_equal(model.labels_, to_medoids.argmin(axis=1))
    assert model.inertia_ == pytest.approx(weights @ to_medoids.min(axis=1), rel=1e-12)
    for leaving in range(k):
        others = np.delete(to_medoids, leaving, axis=1).min(axis=1, initial=np.inf)
        assert (weights @ np.minimum(distances, others[:, None])).min() > model.inertia_ * (
            1 - 1e-7
        )


@pytest.mark.parametrize("method", ["pam", "clara"])
def test_a_function_and_a_matrix_give_what_the_name_does(method, tmp_path):
    rows, new = blobs(120, 3, 4, spread=3), blobs(20, 3, 4, seed=1)
    options = {"method": method, "clara_size": 60, "random_state": 0}
    named = KMedoids(4, metric="manhattan", **options).fit(rows)
    by_function = KMedoids(4, metric=lambda a, b: np.abs(a - b).sum(), **options).fit(rows)
    by_matrix = KMedoids(4, metric="precomputed", **options).fit(cdist(rows, rows, "cityblock"))
    by_matrix.save(tmp_path / "m.zarr")
    by_matrix = dkmeans.load(tmp_path / "m.zarr")
    for model, given in ((by_function, new), (by_matrix, cdist(new, rows, "cityblock"))):
        assert model.inertia_ == pytest.approx(named.inertia_)
        np.testing.assert_array_equal(
            model.medoid_indices_[model.predict(given)], named.medoid_indices_[named.predict(new)]
        )
    with pytest.raises(SettingsError, match="function cannot be stored"):
        by_function.save(tmp_path / "f.zarr")


def test_many_rows_have_real_medoids_in_1_gb():
    rows = blobs(200_000, 3, 4)
    model = KMedoids(4, memory_limit="1GB", random_state=0).fit(rows)
    assert model.stop_reason_ == "best_sample"
    np.testing.assert_array_equal(rows[model.medoid_indices_], model.cluster_centers_)
    means = dkmeans.KMeans(4, random_state=0).fit(rows).cluster_centers_
    assert model.inertia_ == pytest.approx(cdist(rows, model.cluster_centers_).min(axis=1).sum())
    assert model.inertia_ < 1.02 * cdist(rows, means).min(axis=1).sum()


def test_a_matrix_that_is_not_kept_gives_the_same_medoids():
    rows = blobs(6000, 2, 9, spread=2)
    kept, remade = (KMedoids(9, random_state=0, memory_limit=m).fit(rows) for m in ("4GB", "160MB"))
    np.testing.assert_array_equal(kept.medoid_indices_, remade.medoid_indices_)


def test_row_numbers_count_missing_rows():
    rows = blobs(500, 2, 3)
    rows[::3, 0] = np.nan
    model = KMedoids(3, missing="skip").fit(rows)
    np.testing.assert_array_equal(rows[model.medoid_indices_], model.cluster_centers_)


@pytest.mark.parametrize(
    ("options", "rows", "error", "words"),
    [
        ({"metric": "precomputed"}, np.ones((5, 4)), InputError, "square"),
        ({"metric": "precomputed"}, np.eye(5) - 1, InputError, "not negative"),
        ({"metric": lambda a, b: np.nan}, np.eye(5), InputError, "finite"),
        ({"metric": max, "checkpoint": "run.zarr"}, np.eye(5), SettingsError, "checkpoint"),
        ({"method": "pam"}, np.zeros((100_001, 1)), SettingsError, "at most 100,000"),
        ({"method": "fast"}, np.eye(5), SettingsError, "^method should be"),
    ],
)
def test_refusals(options, rows, error, words):
    with pytest.raises(error, match=words):
        KMedoids(2, **options).fit(rows)


def test_long_rows_give_the_same_medoids_however_much_of_the_matrix_is_kept():
    rows = blobs(2100, 100, 5, spread=0.3)
    whole = KMedoids(6, random_state=0).fit(rows)
    with mock.patch.object(pam, "_LONG_ROW", 999):
        assert KMedoids(6, random_state=0).fit(rows).history_ == whole.history_
    matrix = pam.matrix_of(Pairs(whole._model.space, "euclidean"), rows, pam.in_turn, 9e6)
    found = by_row(np.concatenate([strip for _, strip in matrix.strips()]), 2100, 2100)
    np.testing.assert_allclose(found / whole._model.space.unit, cdist(rows, rows), rtol=1e-6)


@pytest.mark.parametrize("offset", [0, 30, 1e4, 1e9])
def test_long_rows_in_far_groups_have_the_medoids_of_a_plain_matrix(offset):
    rows = blobs(1100, 130, 6)
    rows[::3] += offset
    ours = KMedoids(9, method="pam", random_state=0).fit(rows)
    plain = KMedoids(9, metric="precomputed", random_state=0).fit(cdist(rows, rows))
    assert sorted(ours.medoid_indices_) == sorted(plain.medoid_indices_)
