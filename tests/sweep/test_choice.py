import math

import dask.array as da
import numpy as np
import pytest

from dkmeans import KMeans, SettingsError, choose_k
from tests.helpers import assert_same_fit, blobs

TRUE_K = {
    "s1": 15, "s2": 15, "s3": 15, "s4": 15, "a1": 20, "a2": 35, "a3": 50, "d31": 31, "r15": 15,
    "unbalance": 8, "hepta": 7, "r_ruspini": 4,
}  # fmt: skip


def on_a_grid(n_blobs, size, seed):
    centers = 20.0 * np.column_stack(np.divmod(np.arange(n_blobs), math.isqrt(n_blobs) + 1))
    return np.repeat(centers, size, axis=0) + np.random.default_rng(seed).normal(
        size=(n_blobs * size, 2)
    )


@pytest.mark.parametrize(("name", "k"), TRUE_K.items())
def test_it_finds_the_k_of_labelled_sets(load_set, name, k):
    choice = choose_k(load_set(f"{name}.csv"), max(math.ceil(1.5 * k), 10), random_state=0)
    assert (choice.k, choice.may_lie_beyond) == (k, False)
    assert choice.reason.startswith(f"k={k} is recommended")


@pytest.mark.parametrize("n_rows", [1000, 10**7])
@pytest.mark.parametrize("shape", ["random", "standard_normal"])
def test_it_finds_no_structure_where_there_is_none(shape, n_rows):
    rows = getattr(da.random.default_rng(0), shape)((n_rows, 3), chunks=(10**6, 3))
    choice = choose_k(rows, random_state=0)
    assert (choice.k, choice.may_lie_beyond) == (1, False)
    assert "no cluster structure" in choice.reason
    assert choice.model.cluster_sizes_.tolist() == [n_rows]


@pytest.mark.parametrize("seed", range(10))
def test_three_clear_blobs_are_three_for_every_seed(seed):
    assert choose_k(on_a_grid(3, 1000, seed), 12, n_refs=5, random_state=seed).k == 3


def test_it_says_when_the_range_is_too_short():
    choice = choose_k(on_a_grid(20, 1000, 0), 6, random_state=0)
    assert choice.may_lie_beyond
    assert "may lie beyond the range" in repr(choice)


def test_it_points_out_unequal_scales():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.uniform(0, 100, 60), np.arange(60) % 2 + rng.normal(0, 0.05, 60)])
    choice = choose_k(rows, 8, random_state=0)
    assert choice.table["k"].tolist() == list(range(1, 9))
    assert (choice.table["se"] > 0).all()
    assert all(words in repr(choice) for words in ("tibshirani", "column 0", 'scale="standard"'))
    assert not any(
        "scale" in note for note in choose_k(rows, 8, scale="standard", random_state=0).notes
    )


def test_it_points_out_an_outlier():
    rows = blobs(500, 2, 3)
    assert not any("Outliers" in note for note in choose_k(rows, 5, random_state=0).notes)
    rows[7] = 1e4
    assert any("Outliers" in note for note in choose_k(rows, 5, random_state=0).notes)


@pytest.mark.parametrize("k", [1, 4])
def test_few_distinct_rows_are_the_clusters(k):
    choice = choose_k(
        np.repeat(np.arange(2.0 * k).reshape(k, 2) ** 2, 50, axis=0), 6, random_state=0
    )
    assert (choice.k, choice.model.inertia_) == (k, 0)
    assert not np.isnan(choice.gap.gap).any()


def test_the_model_is_the_plain_fit_at_that_k():
    rows = blobs(900, 3, 5)
    choice = choose_k(rows, scale="standard", n_init=2)
    expected = KMeans(5, scale="standard", n_init=2, random_state=choice.gap.seed).fit(rows)
    assert_same_fit(choice.model, expected)
    assert "<td>* 5<td>" in choice._repr_html_()


@pytest.mark.parametrize("options", [{"n_clusters": 3}, {"init": [[0, 0], [1, 1]]}])
def test_k_cannot_be_given_too(options):
    with pytest.raises(SettingsError, match="cho"):
        choose_k(blobs(50, 2, 2), **options)
