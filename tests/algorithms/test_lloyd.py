import numpy as np
import pytest
from sklearn import cluster, datasets

from dkmeans import EmptyClusterError, FewDistinctRowsWarning, KMeans
from tests.helpers import assert_same_fit, blobs, plain_lloyd, r_cases, squared_distances


def test_a_worked_example():
    rows = [(1, 1), (1.5, 2), (3, 4), (5, 7), (3.5, 5), (4.5, 5)]
    model = KMeans(2, init=[(3, 4), (5, 7)]).fit(rows)
    assert [step.inertia for step in model.history_] == pytest.approx(
        [21.5, 16.375, 32 / 3, 32 / 3]
    )
    assert [step.scatter for step in model.history_] == pytest.approx([107.5, 61.25, 32, 32])
    np.testing.assert_array_equal(model.cluster_centers_, [(11 / 6, 7 / 3), (13 / 3, 17 / 3)])
    assert (model.n_iter_, model.stop_reason_) == (4, "converged")


def test_standardised_iris():
    rows = datasets.load_iris().data
    model = KMeans(3, scale="standard", n_init=50, random_state=0).fit(rows)
    assert model.inertia_ == pytest.approx(138.8884, abs=5e-5)
    assert sorted(model.cluster_sizes_) == [47, 50, 53]
    assert model.total_ss_ == pytest.approx(149 * 4)
    np.testing.assert_allclose(
        model.cluster_centers_, [rows[model.labels_ == c].mean(axis=0) for c in range(3)]
    )


def test_lloyd_matches_r(reference_data, load_set):
    cases = list(r_cases(reference_data, load_set))
    assert len(cases) >= 12
    for case, rows, scale in cases:
        model = KMeans(case["k"], init=rows[case["start_rows"]], scale=scale).fit(rows)
        expected = case["Lloyd"]
        centers = (
            (model.cluster_centers_ - rows.mean(axis=0)) / rows.std(axis=0, ddof=1)
            if scale
            else model.cluster_centers_
        )
        assert model.labels_.tolist() == expected["labels"]
        assert model.n_iter_ == expected["iter"]
        np.testing.assert_allclose(centers, expected["centers"], atol=1e-12)
        np.testing.assert_allclose(model.cluster_inertias_, expected["withinss"], rtol=1e-11)
        assert model.total_ss_ - model.inertia_ == pytest.approx(expected["betweenss"], rel=1e-11)


def test_weighted_lloyd_matches_scikit_learn():
    rows, weights = blobs(3000, 6, 7, spread=1), np.random.default_rng(0).exponential(size=3000)
    ours = KMeans(7, init=rows[:7]).fit(rows, sample_weight=weights)
    theirs = cluster.KMeans(7, init=rows[:7], n_init=1, tol=0).fit(rows, sample_weight=weights)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.transform(rows), theirs.transform(rows))
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert ours.score(rows, sample_weight=weights) == pytest.approx(-theirs.inertia_)


def test_weights_are_repeated_rows():
    rows, counts = blobs(500, 3, 4, spread=1) + 1e9, np.random.default_rng(0).integers(0, 4, 500)
    weighted = KMeans(4, init=rows[:4]).fit(rows, sample_weight=counts)
    repeated = KMeans(4, init=rows[:4]).fit(rows.repeat(counts, axis=0))
    np.testing.assert_array_equal(weighted.cluster_centers_, repeated.cluster_centers_)
    np.testing.assert_allclose(weighted.history_, repeated.history_, rtol=1e-12)


def test_feature_weights_scale_squared_differences():
    rows, feature_weights = blobs(800, 3, 4, spread=1), np.array([9, 0, 0.3])
    model = KMeans(4, feature_weights=feature_weights, scale="standard", random_state=0).fit(rows)
    distances = squared_distances(
        rows, model.cluster_centers_, np.sqrt(feature_weights) / rows.std(axis=0, ddof=1)
    )
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    np.testing.assert_allclose(model.transform(rows) ** 2, distances)
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum())


def test_scaling_survives_offsets_and_constant_columns():
    rows = np.round(blobs(1000, 2, 3) * 64)
    awkward = np.column_stack(
        [(rows[:, 0] + 2**45) * 2.0**200, rows[:, 1] * 2.0**-100, np.full(1000, 0.1)]
    )
    plain, model = (KMeans(3, init=x[:3], scale="standard").fit(x) for x in (rows, awkward))
    np.testing.assert_array_equal(model.labels_, plain.labels_)
    assert model.inertia_ == pytest.approx(plain.inertia_)
    assert (model.cluster_centers_[:, 2] == 0.1).all()


def test_a_fit_cut_short_reports_the_inertia_of_what_it_returns():
    rows = np.random.default_rng(0).random((2000, 5))
    model = KMeans(8, init=rows[:8], max_iter=1).fit(rows)
    np.testing.assert_allclose(model.cluster_centers_, plain_lloyd(rows, rows[:8], 1))
    assert model.inertia_ == pytest.approx(
        squared_distances(rows, model.cluster_centers_).min(axis=1).sum(), rel=1e-13
    )
    assert (model.n_iter_, model.stop_reason_) == (1, "max_iter")


def test_tol_is_a_share_of_the_inertia_over_every_row():
    rows = np.random.default_rng(0).normal(size=(90_000, 4))
    model = KMeans(3, init="random", tol=1e-3, random_state=0).fit(rows)
    assert model.stop_reason_ == "tol"
    assert model.inertia_ == pytest.approx(
        squared_distances(rows, model.cluster_centers_).min(axis=1).sum()
    )
    moved = plain_lloyd(rows, model.cluster_centers_, 1)
    assert 0 < 1 - ((rows - moved[model.labels_]) ** 2).sum() / model.inertia_ < 1e-3
    for exponent in (-20, 20):
        scaled = KMeans(3, init="random", tol=1e-3, random_state=0).fit(np.ldexp(rows, exponent))
        np.testing.assert_array_equal(scaled.labels_, model.labels_)
        assert scaled.n_iter_ == model.n_iter_
    assert (
        KMeans(3, init="random", tol=0, max_iter=2000, random_state=0).fit(rows).stop_reason_
        == "converged"
    )


def test_small_input_ignores_tol():
    rows = blobs(2000, 2, 4, spread=1)
    assert_same_fit(*(KMeans(4, init=rows[:4], tol=tol).fit(rows) for tol in (0.5, 0)))


def test_history_keeps_its_precision_for_tight_far_clusters():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 2)) + np.repeat([[0], [1e9], [3e9]], 200, axis=0)
    model = KMeans(3, init=[[4e8, 4e8], [1.3e9, 1.3e9], [2.5e9, 2.5e9]]).fit(rows)
    expected = squared_distances(rows, model.cluster_centers_).min(axis=1).sum()
    assert [step.inertia for step in model.history_] == pytest.approx([expected] * 2, rel=1e-9)


def test_empty_clusters():
    rows, start = np.array([[0.0], [1], [2], [10], [30]]), [[1], [1000], [2000]]
    assert KMeans(3, init=start, empty="keep").fit(rows).cluster_centers_.ravel().tolist() == [
        8.6,
        1000,
        2000,
    ]
    assert KMeans(3, init=start, max_iter=1).fit(rows).cluster_centers_.ravel().tolist() == [
        8.6,
        30,
        0,
    ]
    assert sorted(KMeans(3, init=start).fit(rows).cluster_sizes_) == [1, 1, 3]
    with pytest.raises(EmptyClusterError, match="Cluster 1 has no rows"):
        KMeans(3, init=start, empty="error").fit(rows)


@pytest.mark.parametrize("copies", [1000, 100_000])
@pytest.mark.parametrize("init", ["auto", "random", np.ones((5, 2))])
def test_fewer_distinct_rows_than_clusters(copies, init):
    rows = np.repeat([[0.1, 0.0], [0.1, -0.0], [7.3, 1], [2, 1 / 3]], copies, axis=0)
    with pytest.warns(FewDistinctRowsWarning, match="only 3 distinct rows"):
        model = KMeans(5, init=init).fit(rows)
    assert (model.inertia_, model.n_iter_, model.stop_reason_) == (0, 1, "few_distinct_rows")
    np.testing.assert_array_equal(model.cluster_centers_[model.labels_], rows)


def test_float32_far_from_the_origin():
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2], 500)
    rows = (rng.normal(size=(1500, 2)) * 3 + truth[:, None] * 50 + [450_000, 5_400_000]).astype(
        np.float32
    )
    model = KMeans(3, random_state=0).fit(rows)
    assert len(set(zip(truth, model.labels_, strict=True))) == 3
    means = [rows[model.labels_ == c].mean(axis=0, dtype=float) for c in range(3)]
    np.testing.assert_allclose(model.cluster_centers_, means, rtol=1e-15)


def test_integers_neither_truncate_nor_wrap():
    model = KMeans(2, random_state=0).fit(np.array([[0], [1], [254], [255]], np.uint8))
    assert (sorted(model.cluster_centers_.ravel()), model.inertia_) == ([0.5, 254.5], 1)


def test_many_empty_centres_are_relocated_at_once_among_copies():
    rows = np.random.default_rng(0).random((300, 2)).repeat(400, axis=0)
    model = KMeans(100, init=np.zeros((100, 2)), max_iter=1).fit(rows)
    assert len(np.unique(model.cluster_centers_, axis=0)) == 100
