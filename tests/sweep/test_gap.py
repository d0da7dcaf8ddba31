import numpy as np
import pytest
from sklearn.cluster import KMeans as Reference

from dkmeans import KMeans, SettingsError, gap_statistic
from dkmeans.sources.uniform import UniformRows
from dkmeans.sweep.rules import pick
from tests.helpers import blobs, r_oracle, r_rows


def test_the_rules_are_those_of_r(reference_data):
    cases = [
        (c["f"], np.multiply(c["SE.f"], c["SE.factor"]), c)
        for c in r_oracle(reference_data, "maxSE")
    ]
    cases += [(c["gap"], c["SE.sim"], c) for c in r_oracle(reference_data, "clusGap")]
    for gap, se, case in cases:
        for rule, k in case["chosen_k"].items():
            name = rule.replace("Tibs2001SEmax", "tibshirani")
            assert pick(np.array(gap, float), np.array(se), name) + 1 == k, (case, rule)


@pytest.mark.parametrize("number", range(12))
def test_the_curve_is_that_of_r(reference_data, load_set, number):
    case = r_oracle(reference_data, "clusGap")[number]
    rows, scale = r_rows(case, load_set)
    reference = "box" if case["spaceH0"] == "original" else "pca"
    gap = gap_statistic(rows, 8, reference=reference, scale=scale, random_state=0)
    assert (gap.log_w <= np.add(case["logW"], np.log(2) + 1e-9)).all()  # R halves its sums.
    assert gap.log_w[0] == pytest.approx(case["logW"][0] + np.log(2))
    # Four standard errors of the difference of two means of 100, and R's own distance from optimal.
    slack = 4 * np.sqrt(2 / 100) * gap.se + np.add(case["logW"], np.log(2)) - gap.log_w
    assert (np.abs(gap.gap - case["gap"]) <= slack).all()
    np.testing.assert_allclose(gap.se, case["SE.sim"], rtol=0.4)


def test_the_figures_follow_the_definition():
    rows = blobs(400, 3, 4)
    gap = gap_statistic(rows, 6, n_refs=7, random_state=0)
    np.testing.assert_allclose(gap.gap, gap.reference_log_w.mean(axis=0) - gap.log_w)
    spread = gap.reference_log_w.std(axis=0, ddof=1)
    np.testing.assert_allclose(gap.se, np.sqrt(1 + 1 / 7) * spread)
    assert np.exp(gap.log_w[3]) == pytest.approx(
        Reference(4, n_init=10, random_state=0).fit(rows).inertia_
    )
    assert (gap.k, gap.k_by("globalmax"), gap.sampled) == (4, 4, False)
    assert "tibshirani rule picks k=4" in repr(gap)


def test_references_have_the_range_of_the_data():
    rows = blobs(600, 2, 3)
    gap, moved = (
        gap_statistic(x, 6, n_refs=10, random_state=0) for x in (rows, 1000 * rows + 5000)
    )
    np.testing.assert_allclose(moved.gap, gap.gap, atol=1e-6)
    assert gap.k == moved.k == 3
    box = gap_statistic(rows, 1, n_refs=50, reference="box", random_state=0)
    expected = 599 * (np.ptp(rows, axis=0) ** 2).sum() / 12
    assert np.exp(box.reference_log_w).mean() == pytest.approx(expected, rel=0.02)


def test_the_principal_box_ignores_rotation():
    rows = np.random.default_rng(0).random((2000, 2)) * [10, 1]
    turned = rows @ np.array([[1, 1], [-1, 1]]) / np.sqrt(2)
    plain, along, across = (
        gap_statistic(x, 4, n_refs=10, reference=reference, random_state=0).gap
        for x, reference in ((rows, "pca"), (turned, "pca"), (turned, "box"))
    )
    np.testing.assert_allclose(along, plain, atol=1e-4)
    assert across[3] > along[3] + 0.5


@pytest.mark.parametrize("seed", range(5))
def test_cost_falls_with_k_and_matches_restarts(seed):
    rows = np.random.default_rng(0).lognormal(size=(5000, 4))
    costs = np.exp(gap_statistic(rows, 12, k_min=2, n_refs=2, random_state=seed).log_w)
    restarts = [Reference(k, n_init=10, random_state=seed).fit(rows).inertia_ for k in range(2, 13)]
    assert (np.diff(costs) < 0).all()
    assert (costs <= np.multiply(restarts, 1.01)).all()
    fits = [KMeans(k, random_state=seed).fit(rows).inertia_ for k in range(2, 13)]
    assert (np.diff(fits) < 0).all()
    assert (fits <= np.multiply(restarts, 1.002)).all()


def test_a_sample_stands_for_every_row_and_says_so():
    rows = blobs(60_000, 5, 4, spread=4)
    sampled, some, literal = (
        gap_statistic(rows, 6, n_refs=3, sample_size=size, random_state=0)
        for size in ("auto", 30_000, None)
    )
    assert (sampled.sampled, some.sample_size, literal.sampled) == (True, 30_000, False)
    assert "of the 60,000 rows" in sampled.notes[-1]
    assert not any("sample" in note for note in literal.notes)
    assert np.exp(literal.log_w[3]) == pytest.approx(KMeans(4, random_state=0).fit(rows).inertia_)
    for gap in (sampled, some):
        np.testing.assert_allclose(gap.gap, literal.gap, atol=0.03)
        np.testing.assert_allclose(gap.log_w, literal.log_w, atol=0.03)


def test_weights_count_as_copies_and_weightless_rows_do_not_widen_the_box():
    rows, weights = blobs(300, 2, 3), np.random.default_rng(0).integers(1, 4, 300)
    options = {"k_max": 4, "n_refs": 30, "reference": "box", "random_state": 0}
    copies = gap_statistic(np.repeat(rows, weights, axis=0), **options)
    weighted = gap_statistic(np.vstack([rows, [1e4, 1e4]]), sample_weight=[*weights, 0], **options)
    np.testing.assert_allclose(weighted.log_w[:3], copies.log_w[:3])
    np.testing.assert_allclose(weighted.gap, copies.gap, atol=0.08)


def test_a_wide_range_takes_steps():
    gap = gap_statistic(blobs(4000, 8, 30), 50, k_min=10, k_step=10, n_refs=3, random_state=0)
    assert (gap.ks.tolist(), gap.verdict.k) == ([10, 20, 30, 40, 50], 30)


def test_a_reference_is_the_same_however_it_is_cut():
    part = UniformRows(np.array([1000, 7, 2**20], np.float32), 3)
    pieces = [part[start:stop] for start, stop in ((0, 1), (1, 334), (334, 1001))]
    np.testing.assert_array_equal(np.vstack(pieces), part[0:1001])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k_max": 50}, "below the 50 rows"),
        ({"k_min": 11}, "at most k_max"),
        ({"n_refs": 1}, "n_refs"),
        ({"rule": "best"}, "firstSEmax"),
        ({"sample_size": 0.5}, "sample_size"),
        ({"scales": "standard"}, "Did you mean scale"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(SettingsError, match=message):
        gap_statistic(blobs(50, 2, 2), **options)


def test_a_small_input_is_fitted_as_well_past_the_largest_k_that_has_a_summary():
    rows = np.random.default_rng(5).lognormal(size=(900, 4))
    swept = gap_statistic(rows, 40, n_refs=2, random_state=0).log_w[24:]
    alone = [KMeans(k, random_state=0).fit(rows).inertia_ for k in range(25, 41)]
    assert np.mean(swept - np.log(alone)) < 0.01
