import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dkmeans import KMeans, MiniBatchKMeans
from tests.helpers import blobs, squared_distances


@settings(max_examples=60)
@given(
    st.integers(0, 999),
    st.sampled_from(["lloyd", "elkan", "hartigan"]),
    st.sampled_from([1, 300]),
    st.integers(2, 40),
)
def test_clusters_are_in_the_order_of_their_centres_even_with_ties(seed, algorithm, max_iter, k):
    rows = np.random.default_rng(seed).integers(-2, 3, (60, 3)).astype(float)
    model = KMeans(
        min(k, len(np.unique(rows, axis=0))),
        init="random",
        algorithm=algorithm,
        max_iter=max_iter,
        random_state=seed,
    ).fit(rows)
    centers = model.cluster_centers_.tolist()
    assert centers == sorted(centers)
    np.testing.assert_array_equal(model.labels_, squared_distances(rows, centers).argmin(axis=1))
    np.testing.assert_array_equal(
        model.cluster_sizes_, np.bincount(model.labels_, minlength=len(centers))
    )


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_seeds_that_find_the_same_clusters_number_them_alike(kind):
    rows = blobs(2000, 3, 5)
    np.testing.assert_array_equal(*(kind(5, random_state=s).fit_predict(rows) for s in (0, 1)))


def test_a_refit_keeps_numbers_and_says_how_far_centres_moved():
    rows = blobs(2200, 3, 5)
    old = KMeans(5, random_state=0).fit(rows[:2000])
    old.cluster_centers_ = old.cluster_centers_[[3, 0, 4, 1, 2]]
    new = KMeans(5, init=old).fit(np.random.default_rng(0).permutation(rows))
    np.testing.assert_array_equal(new.predict(rows), old.predict(rows))
    moved = np.linalg.norm(new.cluster_centers_ - old.cluster_centers_, axis=1)
    np.testing.assert_allclose(new.center_movements_, moved)
    assert old.center_movements_ is None
