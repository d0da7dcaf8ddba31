from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from dkmeans.algorithms.exact import exact_sums, range_of
from dkmeans.algorithms.survey import Survey
from dkmeans.blocks import Block

MATRICES = arrays(
    float,
    array_shapes(min_dims=2, max_dims=2, max_side=12),
    elements=st.floats(-1e30, 1e30, width=64).map(lambda x: float(np.float32(x)) / 3),
)
exact = np.vectorize(Fraction, [object])


@given(MATRICES)
def test_ranges_and_sums_are_exact(matrix):
    found, values = range_of(matrix), exact(matrix)
    np.testing.assert_array_equal(
        [found.lows, found.highs], [matrix.min(axis=0), matrix.max(axis=0)]
    )
    assert all(
        abs(v) < Fraction(2) ** found.top and v % Fraction(2) ** found.bottom == 0
        for v in values.flat
    )
    for power in (1, 2):
        assert exact_sums(matrix, found, power).tolist() == (values**power).sum(axis=0).tolist()


def digest(matrix, cuts=()):
    survey, found = Survey(wants_digest=True, wants_moments=False), None
    for start, stop in zip((0, *cuts), (*cuts, len(matrix)), strict=True):
        found = survey.chunk(Block(start, matrix[start:stop], np.zeros(0)), found, None)
    return found.digest


def test_the_digest_follows_values_and_places_but_not_blocks():
    matrix = np.random.default_rng(0).normal(size=(101, 3))
    assert digest(matrix) == digest(matrix, (1, 17, 100))
    nudged = matrix.copy()
    nudged[100, 2] = np.nextafter(nudged[100, 2], 9)
    variants = [matrix, nudged, -matrix, matrix[::-1].copy(), matrix[:, ::-1].copy()]
    assert len({digest(variant) for variant in variants}) == len(variants)
