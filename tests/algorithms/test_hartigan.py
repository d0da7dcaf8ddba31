import numpy as np
import pytest

from dkmeans import KMeans
from dkmeans.algorithms import hartigan
from tests.helpers import assert_same_fit, blobs, r_cases, small_blocks, squared_distances, to_zarr


def best_single_gain(rows, model, weights=None):
    """The most that moving one row would lower the inertia, as a share of it."""
    weights = np.ones(len(rows)) if weights is None else weights
    labels, own = np.asarray(model.labels_), np.arange(len(rows))
    masses = np.bincount(labels, weights)
    means = [
        np.average(rows[labels == c], axis=0, weights=weights[labels == c])
        for c in range(len(masses))
    ]
    np.testing.assert_allclose(model.cluster_centers_, means, atol=1e-12)
    distances = squared_distances(rows, means)
    rest = masses[labels] - weights
    savings = np.where(
        rest > 1e-9, distances[own, labels] * masses[labels] / np.maximum(rest, 1e-9), 0
    )
    prices = distances * masses / (masses + weights[:, None])
    prices[own, labels] = np.inf
    return (weights * (savings - prices.min(axis=1))).max() / model.inertia_


def test_it_reaches_what_r_does(reference_data, load_set):
    cases = list(r_cases(reference_data, load_set))
    assert sum("below" in case["outcome"] for case, _, _ in cases) >= 12
    for case, rows, scale in cases:
        model = KMeans(
            case["k"], init=rows[case["start_rows"]], scale=scale, algorithm="hartigan"
        ).fit(rows)
        assert model.inertia_ == pytest.approx(case["Hartigan-Wong"]["tot.withinss"], rel=1e-10)
        assert model.labels_.tolist() == case["Hartigan-Wong"]["labels"]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("is_weighted", [False, True])
def test_no_single_move_helps(seed, is_weighted):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(400, 1 + 3 * seed)).round(seed % 3)
    weights = rng.integers(0, 9, 400) / 3 if is_weighted else None
    k = 5 if seed == 0 else 25
    lloyd, model = (
        KMeans(k, init="random", algorithm=name, random_state=0).fit(rows, sample_weight=weights)
        for name in ("lloyd", "hartigan")
    )
    assert model.stop_reason_ == "converged"
    assert best_single_gain(rows, model, weights) < 1e-11
    assert seed == 0 or best_single_gain(rows, lloyd, weights) > 1e-6
    np.testing.assert_array_equal(model.labels_, model.predict(rows))


def test_out_of_core_with_a_pool_smaller_than_the_input(tmp_path, monkeypatch):
    monkeypatch.setattr(hartigan, "_POOL_VALUES", 0)
    rows = blobs(6000, 20, 5, spread=0.3)
    model = KMeans(30, init="random", algorithm="hartigan", random_state=0)
    expected = KMeans(**model.get_params()).fit(rows)
    assert hartigan.pool_size(20) < len(rows) / 20
    assert best_single_gain(rows, expected) < 1e-11
    with small_blocks(2**18):
        assert_same_fit(model.fit(to_zarr(tmp_path / "x.zarr", rows, (1700, 20))), expected)


def test_it_ends_far_from_the_origin():
    rows = np.random.default_rng(0).integers(0, 6, (300, 3)) + 1e13
    assert (
        KMeans(20, init="random", algorithm="hartigan", random_state=0).fit(rows).stop_reason_
        == "converged"
    )
