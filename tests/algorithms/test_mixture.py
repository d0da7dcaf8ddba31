import numpy as np
import pytest
from sklearn import mixture
from sklearn.metrics import adjusted_rand_score

from dkmeans import GaussianMixture, InputError, KMeans, SettingsError
from tests.helpers import blobs

FORMS = ["full", "tied", "diag", "spherical"]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def one_start(rows, k, form, precision=0.5):
    d = rows.shape[1]
    precisions = {
        "full": np.array([np.eye(d)] * k),
        "tied": np.eye(d),
        "diag": np.ones((k, d)),
        "spherical": np.ones(k),
    }
    return {
        "n_components": k,
        "covariance_type": form,
        "weights_init": np.full(k, 1 / k),
        "means_init": rows[:k],
        "precisions_init": precisions[form] * precision,
    }


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("n_rows", "n_columns", "k"), [(700, 1, 2), (1537, 3, 5), (3000, 19, 3)])
def test_one_start_gives_scikit_learns_fit(form, n_rows, n_columns, k):
    rows = blobs(n_rows, n_columns, k, spread=1) @ np.triu(np.ones((n_columns, n_columns))) / 2
    ours, theirs = (
        kind(**one_start(rows, k, form), tol=1e-4).fit(rows)
        for kind in (GaussianMixture, mixture.GaussianMixture)
    )
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)
    for name in (
        "lower_bounds",
        "weights",
        "means",
        "covariances",
        "precisions",
        "precisions_cholesky",
    ):
        expected = getattr(theirs, f"{name}_")
        np.testing.assert_allclose(getattr(ours, f"{name}_"), expected, 1e-7, 1e-9, strict=True)
    for name in ("score", "score_samples", "predict_proba", "predict", "bic", "aic"):
        np.testing.assert_allclose(
            getattr(ours, name)(rows), getattr(theirs, name)(rows), 1e-9, 1e-9
        )
    np.testing.assert_array_equal(ours.labels_, theirs.predict(rows))


@pytest.mark.parametrize("form", FORMS)
def test_a_vanishing_shared_variance_gives_kmeans(form):
    rows = blobs(2000, 4, 6, spread=1)
    start = one_start(rows, 6, form, precision=1e12)
    kmeans = KMeans(6, init=rows[:6], max_iter=1).fit(rows)
    np.testing.assert_allclose(
        GaussianMixture(**start, max_iter=1).fit(rows).means_, kmeans.cluster_centers_
    )
    kmeans = KMeans(6, random_state=0).fit(rows)
    model = GaussianMixture(**start | {"means_init": kmeans.cluster_centers_}, max_iter=0).fit(rows)
    np.testing.assert_array_equal(model.labels_, kmeans.labels_)


@pytest.mark.parametrize("form", FORMS)
def test_float32_far_from_the_origin(form):
    far = (blobs(5000, 2, 3, spread=30) * 3 + [450_000, 5_400_000]).astype(np.float32)
    near = far.astype(np.float64) - [450_000, 5_400_000]
    ours, plain = (
        GaussianMixture(3, covariance_type=form, random_state=0).fit(x) for x in (far, near)
    )
    np.testing.assert_allclose(ours.covariances_, plain.covariances_, rtol=1e-7)
    assert ours.score(far) == pytest.approx(plain.score(near), abs=1e-8)


@pytest.mark.filterwarnings("ignore::dkmeans.FewDistinctRowsWarning")
@pytest.mark.parametrize("form", FORMS)
def test_repeated_rows_equal_columns_and_a_sentinel(form):
    repeated, ordinary = np.tile([[0.0, 1], [5, 5], [9, 2]], (500, 1)), blobs(1500, 2, 2)
    model = GaussianMixture(5, covariance_type=form, random_state=0).fit(repeated)
    assert adjusted_rand_score(np.arange(1500) % 3, model.labels_) == 1
    assert np.isfinite(model.score_samples(repeated)).all()
    assert np.isfinite(
        GaussianMixture(2, covariance_type=form).fit(ordinary[:, [0, 0]] * 1e9).lower_bound_
    )
    plain = GaussianMixture(2, covariance_type=form, random_state=0).fit(ordinary)
    marked = GaussianMixture(3, covariance_type=form, random_state=0).fit(
        np.vstack([ordinary, [1e20, 1e20]])
    )
    np.testing.assert_allclose(marked.covariances_[:2], plain.covariances_, rtol=2e-3)
    with pytest.raises(InputError, match="reg_covar"):
        GaussianMixture(3, covariance_type=form, reg_covar=0).fit(repeated)


def test_weights_are_copies():
    rows, weights = blobs(900, 3, 3, spread=1), np.arange(900) % 4
    ours = GaussianMixture(**one_start(rows, 3, "full")).fit(rows, sample_weight=weights)
    theirs = mixture.GaussianMixture(**one_start(rows, 3, "full")).fit(rows.repeat(weights, axis=0))
    np.testing.assert_allclose(ours.covariances_, theirs.covariances_, rtol=1e-9)


def test_the_default_finds_elongated_groups_and_can_draw_more():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=6000)
    rows = np.array([[-6, 0], [0, 2], [6, 4]])[truth] + rng.normal(size=(6000, 2)) * [3, 0.3]
    model = GaussianMixture(3, random_state=0).fit(rows)
    assert adjusted_rand_score(truth, model.labels_) > 0.99
    drawn, components = model.sample(60_000)
    np.testing.assert_allclose(np.cov(drawn[components == 1].T), model.covariances_[1], 0.05, 0.03)
    assert model.set_params(warm_start=True).fit(rows).n_iter_ == 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("weights_init", [0.5, 0.6]),
        ("precisions_init", -np.array([np.eye(2)] * 2)),
        ("precisions_init", np.eye(2)),
        ("n_components", 0),
        ("init_params", "x"),
    ],
)
def test_refusals(name, value):
    with pytest.raises(SettingsError, match=f"^{name} should"):
        GaussianMixture(**{"n_components": 2, name: value}).fit(blobs(50, 2, 2))
