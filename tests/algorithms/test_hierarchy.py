import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.cluster import hierarchy
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

import dkmeans
from dkmeans import AgglomerativeClustering, SettingsError
from tests.helpers import blobs, r_oracle, r_rows, rings, to_zarr

LINKAGES = ["ward", "average", "complete", "single"]


def test_merge_heights_are_rs(reference_data, load_set):
    for case in r_oracle(reference_data, "hclust"):
        rows, scale = r_rows(case, load_set)
        model = AgglomerativeClustering(linkage=case["method"].removesuffix(".D2"), scale=scale)
        np.testing.assert_allclose(model.fit(rows).distances_, case["height"], rtol=1e-12)


@pytest.mark.parametrize(
    ("linkage", "metric"),
    [*((name, "euclidean") for name in LINKAGES), ("average", "manhattan"), ("average", "cosine")],
)
def test_the_tree_is_scikit_learns(linkage, metric):
    rows, options = blobs(333, 5, 6, spread=2), {"linkage": linkage, "metric": metric}
    theirs = cluster.AgglomerativeClustering(6, compute_distances=True, **options).fit(rows)
    ours = AgglomerativeClustering(6, **options).fit(rows)
    np.testing.assert_array_equal(ours.children_, np.sort(theirs.children_))
    np.testing.assert_allclose(ours.distances_, theirs.distances_, rtol=1e-9)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    height = theirs.distances_[-6:-4].mean()
    by_height = AgglomerativeClustering(None, distance_threshold=height, **options).fit(rows)
    np.testing.assert_array_equal(by_height.labels_, ours.labels_)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_micro_clusters_count_for_their_rows(linkage):
    points, copies = blobs(60, 3, 4, spread=2), np.arange(60) % 7 + 1
    rows = points.repeat(copies, axis=0)
    expected = hierarchy.linkage(rows, linkage)[-59:, 2]
    micro = AgglomerativeClustering(4, linkage=linkage, n_micro_clusters=100).fit(rows)
    weighted = AgglomerativeClustering(4, linkage=linkage).fit(points, sample_weight=copies)
    assert (micro.stop_reason_, weighted.stop_reason_) == ("micro_clusters", "exact")
    for model in (micro, weighted):
        np.testing.assert_allclose(model.distances_, expected, rtol=1e-9)
        assert hierarchy.is_valid_linkage(model.linkage_matrix_)
    np.testing.assert_array_equal(micro.labels_, weighted.labels_.repeat(copies))


def test_single_linkage_on_many_rows_finds_rings_and_a_rare_far_group():
    rows, truth = rings(400_000, noise=0.02)
    rows[7:10], truth[7:10] = [[9, 9], [9, 9.01], [9.01, 9]], 2
    model = AgglomerativeClustering(3, linkage="single", random_state=0).fit(rows)
    assert adjusted_rand_score(truth, model.labels_) == 1


@pytest.mark.parametrize("form", ["array", "path", "run"])
def test_another_cut_is_what_a_refit_gives(form, tmp_path):
    rows = blobs(4000, 3, 8, spread=3)
    rows[5] = np.nan
    options = {"n_micro_clusters": 80, "missing": "skip", "random_state": 0}
    data = rows if form == "array" else to_zarr(tmp_path / "x.zarr", rows, (500, 3))
    run = tmp_path / "run.zarr" if form == "run" else None
    model = AgglomerativeClustering(2, checkpoint=run, **options).fit(data)
    again = (dkmeans.load(run) if run else model).cut(7)
    refit = AgglomerativeClustering(7, **options).fit(rows)
    np.testing.assert_array_equal(again.labels_, refit.labels_)
    np.testing.assert_array_equal(again.predict(rows), refit.labels_)
    np.testing.assert_allclose(again.centers_table(), refit.centers_table())
    np.testing.assert_allclose(again._model.solution.within, refit._model.solution.within)
    with pytest.raises(SettingsError, match="only 80 leaves"):
        model.cut(81)


def test_the_dendrogram_has_the_top_heights_and_every_row():
    model = AgglomerativeClustering(3).fit(blobs(200, 2, 3))
    ax = dkmeans.plots.dendrogram(model, 12, Figure().add_subplot())
    heights = {line[-1, 1] for line in ax.collections[0].get_segments()}
    assert sorted(heights) == model.distances_[-11:].tolist()
    assert sum(int(text.get_text()) for text in ax.get_xticklabels()) == 200


def test_refusals():
    with pytest.raises(SettingsError, match="linkage should be another"):
        AgglomerativeClustering(metric="cosine").fit(np.eye(3))
    with pytest.raises(SettingsError, match="n_clusters should be None"):
        AgglomerativeClustering(distance_threshold=1).fit(np.eye(3))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("n_columns", [2, 60])
def test_single_linkage_with_ties_and_copies(metric, n_columns):
    rows = np.random.default_rng(0).integers(1, 9, (301, n_columns))
    expected = hierarchy.linkage(rows, "single", metric.replace("manhattan", "cityblock"))
    tree = AgglomerativeClustering(linkage="single", metric=metric).fit(rows).linkage_matrix_
    np.testing.assert_allclose(hierarchy.cophenet(tree), hierarchy.cophenet(expected), atol=1e-12)
