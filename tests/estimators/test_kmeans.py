import pickle

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dkmeans
from dkmeans import KMeans
from tests.helpers import assert_same_fit, blobs, to_zarr

ROWS = blobs(300, 3, 4)


def test_pipelines_and_searches():
    pipeline = make_pipeline(StandardScaler(), KMeans(4, random_state=0)).set_output(
        transform="pandas"
    )
    expected = KMeans(4, random_state=0).fit_predict(StandardScaler().fit_transform(ROWS))
    np.testing.assert_array_equal(pipeline.fit(ROWS).predict(ROWS), expected)
    assert list(pipeline.transform(ROWS)) == [f"kmeans{i}" for i in range(4)]
    assert GridSearchCV(pipeline, {"kmeans__n_clusters": [1, 4]}).fit(ROWS).best_params_ == {
        "kmeans__n_clusters": 4
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 0}, "n_clusters should be greater than or equal to 1"),
        ({"n_clusters": 2.5}, "n_clusters should be a whole number"),
        ({"n_clusters": 301}, "more clusters than rows"),
        ({"init": "kmeans++"}, "init should be one of auto, k-means"),
        ({"init": np.zeros((8, 2))}, r"init has shape \(8, 2\)"),
        ({"init": np.full((8, 3), np.nan)}, "NaN"),
        ({"tol": -1}, "tol should be"),
        ({"empty": "drop"}, "'relocate', 'keep' or 'error'"),
        ({"feature_weights": [1, 1]}, "2 values for 3 columns"),
        ({"feature_weights": [1, -1, 1]}, "between 0 and"),
        ({"memory_limit": "lots"}, "such as 500MB"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(dkmeans.Error, match=message) as caught:
        KMeans(**options).fit(ROWS)
    assert isinstance(caught.value, ValueError)


def test_not_fitted():
    with pytest.raises(NotFittedError) as caught:
        KMeans().predict(ROWS)
    assert isinstance(caught.value, dkmeans.Error)


def test_predict_takes_either_float_width():
    single = ROWS.astype(np.float32)
    for fitted, new in [(single, single.astype(float)), (single.astype(float), single)]:
        model = KMeans(4, random_state=0).fit(fitted)
        np.testing.assert_array_equal(model.predict(new), model.labels_)


def test_a_drawn_seed_is_recorded():
    model = KMeans(20, init="random").fit(ROWS)
    assert_same_fit(KMeans(20, init="random", random_state=model.seed_).fit(ROWS), model)


def test_edited_centres_take_effect():
    model = KMeans(4, random_state=0).fit(ROWS)
    model.cluster_centers_ = model.cluster_centers_[::-1]
    np.testing.assert_array_equal(model.predict(ROWS), 3 - model.labels_)


def test_a_model_with_lazy_labels_can_be_pickled(tmp_path):
    model = KMeans(4, random_state=0).fit(to_zarr(tmp_path / "x.zarr", ROWS))
    assert_same_fit(pickle.loads(pickle.dumps(model)), model)
