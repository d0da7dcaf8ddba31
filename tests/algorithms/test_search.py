"""The default start."""

import json

import numpy as np
import pytest
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

from dkmeans import KMeans
from dkmeans.fitting.sample import Sample
from tests.helpers import assert_same_fit, blobs, small_blocks, to_zarr


def test_the_best_known_sums_of_squares(reference_data, load_set):
    known = json.loads((reference_data / "best_known.json").read_text())
    entries = known["entries"] + known["from_true_centres"]
    sets = {file: load_set(file) for file in {entry["file"] for entry in entries}}
    excess = [
        KMeans(e["k"], random_state=seed).fit(sets[e["file"]]).inertia_ / e["sse"] - 1
        for e in entries
        for seed in range(5)
    ]
    assert len(excess) == 52 * 5
    assert np.mean(excess) < 0.001
    assert max(excess) < 0.01


def test_bounds_skip_most_distances(load_set):
    rows = load_set("birch1.csv.gz")
    for algorithm in ("auto", "elkan"):
        assert (
            KMeans(100, init="k-means++", algorithm=algorithm, random_state=0)
            .fit(rows)
            .skipped_share_
            > 0.9
        )


@pytest.mark.parametrize("seed", range(5))
def test_cost_falls_with_k_and_matches_ten_restarts(seed):
    rows = np.random.default_rng(9).lognormal(size=(5000, 4))
    ours = [KMeans(k, random_state=seed).fit(rows).inertia_ for k in range(2, 13)]
    theirs = [
        cluster.KMeans(k, n_init=10, random_state=seed).fit(rows).inertia_ for k in range(2, 13)
    ]
    assert (np.diff(ours) < 0).all()
    assert np.mean(np.divide(ours, theirs)) < 1
    assert (np.divide(ours, theirs) < 1.005).all()  # Ten restarts are sometimes lucky.


def test_many_clusters_in_sorted_rows():
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(1000, 8)) * 30).repeat(400, axis=0) + rng.normal(size=(400_000, 8))
    assert (KMeans(1000, random_state=0).fit(rows).cluster_sizes_ == 400).all()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("distance", "deserves_a_centre"), [(2000, True), (60, False)])
def test_a_few_far_rows_get_a_centre_if_that_pays(seed, distance, deserves_a_centre):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((4_000_000, 2), np.float32)
    rows[::2, 0] += 12
    far = rng.choice(len(rows), 6, replace=False)
    rows[far, 1] += distance
    model = KMeans(4, random_state=seed).fit(rows)
    assert (model.cluster_sizes_[model.labels_[far]] == 6).all() == deserves_a_centre


@pytest.mark.parametrize(("n_columns", "k", "seed"), [(7, 12, 0), (7, 12, 1), (2, 40, 1)])
def test_heavy_tails(n_columns, k, seed):
    rows = np.random.default_rng(seed).standard_cauchy((1_000_000, n_columns))
    # Its seeding sees every row, so it finds the farthest.
    theirs = cluster.KMeans(k, max_iter=5, random_state=0).fit(rows)
    assert KMeans(k, random_state=seed).fit(rows).inertia_ < 1.03 * theirs.inertia_


def test_faint_groups_among_thousands_of_noisy_columns():
    rng, truth = np.random.default_rng(0), np.arange(30_000) % 8
    rows = rng.standard_normal((len(truth), 3072), np.float32)
    rows += rng.normal(0, 0.12, (8, 3072)).astype("f4")[truth]
    assert adjusted_rand_score(truth, KMeans(8, random_state=0).fit(rows).labels_) > 0.99


def test_several_far_groups_when_streamed(tmp_path):
    rows = blobs(2_000_000, 3, 4).astype(np.float32)
    for group, start in enumerate((100, 900_000, 1_999_000)):
        rows[start : start + 5, group] += 30_000
    expected = KMeans(7, random_state=0).fit(rows)
    assert sorted(expected.cluster_sizes_)[:3] == [5, 5, 5]
    with small_blocks(2**21):
        assert_same_fit(
            KMeans(7, random_state=0).fit(to_zarr(tmp_path / "x.zarr", rows, (150_000, 3))),
            expected,
        )


def test_a_sample_larger_than_the_budget_is_streamed(tmp_path, monkeypatch):
    rows, held, to_fill = blobs(330_000, 48, 60, spread=1).astype(np.float32), [], Sample.to_fill
    expected = KMeans(60, random_state=0).fit(rows)
    monkeypatch.setattr(Sample, "to_fill", lambda sample: held.append(to_fill(sample)) or held[-1])
    assert_same_fit(
        KMeans(60, random_state=0, memory_limit="190MB").fit(
            to_zarr(tmp_path / "x.zarr", rows, (9000, 48))
        ),
        expected,
    )
    assert [isinstance(gathered.rows, np.ndarray) for gathered in held] == [False]


def test_streamed_input_is_read_four_times_at_most(tmp_path):
    path = to_zarr(tmp_path / "x.zarr", blobs(1_500_000, 8, 40, spread=1).astype("f4"), (50_000, 8))
    with small_blocks(2**21):
        assert (
            2
            <= KMeans(16, random_state=0, checkpoint=tmp_path / "run.zarr").fit(path).n_passes_
            <= 4
        )
