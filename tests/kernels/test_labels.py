"""Labels and sums against plain float64. test_forms.py runs this file on each vector form."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dkmeans import KMeans
from tests.helpers import assert_same_fit, blobs, plain_lloyd, squared_distances

pytestmark = pytest.mark.filterwarnings("ignore::dkmeans.FewDistinctRowsWarning")
ALGORITHMS = ["lloyd", "hamerly", "elkan", "auto"]


@st.composite
def awkward_rows(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = (
        draw(st.integers(1, 900)),
        draw(st.sampled_from([1, 2, 3, 7, 8, 9, 12, 17, 64, 131, 300])),
    )
    rows = {
        "ties": lambda: rng.integers(0, 3, shape).astype(float),
        "near ties": lambda: rng.integers(0, 3, shape) + 1e-9 * rng.normal(size=shape),
        "normal": lambda: rng.normal(size=shape),
        "heavy tails": lambda: rng.standard_cauchy(shape) ** 3,
        "far groups": lambda: rng.normal(size=shape) + 1e7 * rng.integers(0, 2, (shape[0], 1)),
        "unequal columns": lambda: rng.normal(size=shape) * 10.0 ** rng.integers(-9, 9, shape[1]),
    }[
        draw(
            st.sampled_from(
                ["ties", "near ties", "normal", "heavy tails", "far groups", "unequal columns"]
            )
        )
    ]()
    rows += draw(st.sampled_from([0, 0, 1e3, 5.4e6, -1e12]))
    scale = draw(st.sampled_from([1, 1, 1, 0.1, 1e-30, 1e18, 1e-100, 1e100]))
    is_single = draw(st.booleans()) and 1e-30 <= scale <= 1
    return (rows * scale).astype(np.float32 if is_single else np.float64)


@settings(max_examples=400)
@given(awkward_rows(), st.integers(1, 70), st.sampled_from(ALGORITHMS), st.integers(1, 12))
def test_labels_and_inertia_are_those_of_plain_float64(rows, k, algorithm, max_iter):
    model = KMeans(
        min(k, len(rows)), init="random", algorithm=algorithm, max_iter=max_iter, random_state=0
    ).fit(rows)
    distances = squared_distances(rows, model.cluster_centers_)
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    np.testing.assert_array_equal(model.predict(rows), model.labels_)
    np.testing.assert_array_equal(
        model.cluster_sizes_, np.bincount(model.labels_, minlength=len(distances.T))
    )
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum(), rel=1e-10, abs=0)
    assert -model.score(rows) == pytest.approx(model.inertia_, rel=1e-10, abs=0)


@pytest.mark.parametrize(("n_columns", "k"), [(2, 150), (5, 33), (20, 100), (70, 300)])
@pytest.mark.parametrize("kind", ["blobs", "grid"])
def test_bounds_change_nothing(n_columns, k, kind):
    rows = blobs(20_001, n_columns, 40, spread=2)
    rows = np.round(rows) if kind == "grid" else rows
    fits = [
        KMeans(k, init="random", algorithm=name, max_iter=25, random_state=1).fit(rows)
        for name in ALGORITHMS
    ]
    for model in fits[1:]:
        assert_same_fit(model, fits[0])
    assert fits[0].skipped_share_ == 0
    assert fits[2].skipped_share_ > max(fits[1].skipped_share_, 0.3)


@pytest.mark.parametrize("n_columns", [8, 3000])
@pytest.mark.parametrize("spread", [1e-9, 1e-3, 0.1])
def test_long_rows_near_the_border_of_short_centres(n_columns, spread):
    rng = np.random.default_rng(0)
    centers, rows = spread * rng.normal(size=(2, n_columns)), rng.normal(size=(2000, n_columns))
    model, axis = KMeans(2, init=centers).fit(centers), centers[1] - centers[0]
    offsets = rng.choice([-1, 1], len(rows)) * 10 ** rng.uniform(-9, 0, len(rows)) / spread
    rows += np.outer(offsets - (rows - centers.mean(axis=0)) @ axis / (axis @ axis), axis)
    expected = squared_distances(rows, centers).argmin(axis=1)
    np.testing.assert_array_equal(model.predict(rows), expected)


def test_iterations_follow_plain_lloyd():
    rows = blobs(3000, 13, 9, spread=1)
    model = KMeans(9, init=rows[:9], max_iter=8).fit(rows)
    np.testing.assert_allclose(
        model.cluster_centers_, plain_lloyd(rows, rows[:9], 8), rtol=0, atol=1e-13
    )


@pytest.mark.parametrize(
    "dtype", ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", ">f4", ">i2", "g"]
)
@pytest.mark.parametrize("n_columns", [5, 21])
def test_every_dtype_gives_the_result_of_float64(dtype, n_columns):
    rng, dtype, shape = np.random.default_rng(0), np.dtype(dtype), (501, n_columns)
    if dtype.kind in "iu":
        rows = rng.integers(
            np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype.newbyteorder("="), endpoint=True
        )
    else:
        rows = rng.random(shape) < 0.5 if dtype.kind == "b" else rng.normal(size=shape) ** 5
    rows = rows.astype(dtype)
    assert_same_fit(
        KMeans(4, random_state=0).fit(rows), KMeans(4, random_state=0).fit(rows.astype(np.float64))
    )


def test_every_float16_is_widened_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)][:, None]
    model = KMeans(1).fit([[-1.0]])
    np.testing.assert_array_equal(model.transform(halves), np.abs(halves.astype(float) + 1))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_means_are_correctly_rounded_beside_outliers(is_weighted):
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.normal(size=(400, 2)) * [1e-20, 1], [[9.97e36, -3.4e38]]])
    weights = rng.random(len(rows)) if is_weighted else np.ones(len(rows))
    model = KMeans(2, init=rows[-2:]).fit(rows, sample_weight=weights if is_weighted else None)
    exact = np.vectorize(Fraction, [object])
    mean = exact(weights[:-1]) @ exact(rows[:-1]) / exact(weights[:-1]).sum()
    np.testing.assert_array_equal(model.cluster_centers_, [mean.astype(float), rows[-1]])


@pytest.mark.parametrize("exponent", [-900, -300, -20, 20, 400])
def test_a_power_of_two_scales_the_result_and_nothing_else(exponent):
    rows = blobs(2000, 14, 4, spread=0.5)
    plain, scaled = (KMeans(4, random_state=0).fit(np.ldexp(rows, e)) for e in (0, exponent))
    np.testing.assert_array_equal(scaled.labels_, plain.labels_)
    np.testing.assert_array_equal(
        scaled.cluster_centers_, np.ldexp(plain.cluster_centers_, exponent)
    )
    assert (scaled.n_iter_, scaled.stop_reason_) == (plain.n_iter_, plain.stop_reason_)


@pytest.mark.parametrize("n_columns", [3, 40])
@pytest.mark.parametrize("factor", [1e-30, 1e3, 1e9, 1e40, 1e100])
def test_new_rows_far_outside_the_fitted_range(n_columns, factor):
    rows = blobs(300, n_columns, 5)
    model = KMeans(20, random_state=0).fit(rows)
    expected = squared_distances(rows * factor, model.cluster_centers_).argmin(axis=1)
    np.testing.assert_array_equal(model.predict(rows * factor), expected)
