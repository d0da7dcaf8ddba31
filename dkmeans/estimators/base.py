"""What the centre-based estimators share, with scikit-learn's conventions."""

import os
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)

from dkmeans.errors import Error, FewDistinctRowsWarning
from dkmeans.fitting import apply, outputs
from dkmeans.fitting.fit import fit
from dkmeans.fitting.model import Model
from dkmeans.fitting.settings import APPLYING, Settings, validate
from dkmeans.sources import Lazy, Source
from dkmeans.sources.places import Location


class NotFittedError(Error, exceptions.NotFittedError):
    """The estimator was used before `fit`."""


class CenterEstimator(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator
):
    """Its subclasses have a parameter for each field of their `_kind` of settings."""

    _kind: ClassVar[type[Settings]]
    init: Any
    missing: str

    def _keep_parameters(self, given: dict[str, Any]) -> None:
        for name in self._kind.model_fields:
            setattr(self, name, given[name])

    def __sklearn_clone__(self) -> Self:
        """A fitted model given as `init` stays fitted, which a plain clone would undo."""
        twin: Self = super().__sklearn_clone__()
        if hasattr(self.init, "cluster_centers_"):
            twin.init = self.init
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "skip"
        return tags

    def _settings(self, *names: str) -> Any:
        return validate(
            self._kind, **{name: getattr(self, name) for name in names or self._kind.model_fields}
        )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster `X`. `sample_weight` has a number for each row, or names a column of `X`."""
        features = getattr(self.init, "feature_names_in_", None)  # A warm start's own order.
        result = fit(X, sample_weight, self._settings(), features=features)
        self._adopt(result.model, result.labels)
        if remark := result.model.remark:
            warnings.warn(remark, FewDistinctRowsWarning, stacklevel=2)
        return self

    def _adopt(self, model: Model, labels: Callable[[], Any]) -> None:
        solution = model.solution
        self._model, self._labels = model, labels
        self.cluster_centers_ = solution.centers.copy()
        self.cluster_sizes_, self.cluster_inertias_ = solution.sizes, solution.within
        self.inertia_, self.total_ss_ = solution.inertia, solution.total
        self.history_, self.n_iter_ = list(solution.history), len(solution.history)
        self.stop_reason_, self.n_passes_ = solution.stop_reason, model.n_passes
        self.start_inertias_ = np.array(model.start_inertias)
        self.skipped_share_, self.seed_ = model.skipped_share, model.settings["random_state"]
        self.center_movements_, self.n_skipped_ = model.movements, model.n_skipped
        self._n_features_out, self.n_features_in_ = solution.centers.shape
        self.__dict__.pop("feature_names_in_", None)
        if model.feature_names:
            self.feature_names_in_ = np.array(model.feature_names, object)

    @property
    def labels_(self) -> Any:
        labels = self._fitted() and self._labels()
        if labels is None:
            raise AttributeError("A saved model has no labels_; call predict.")
        return labels

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        # As in scikit-learn, centres that the user has edited or reordered take effect.
        self._model = self._model.with_centers(self.cluster_centers_)
        return self._model

    def _open(self, X: Any) -> tuple[Model, Source | Lazy, Settings]:
        model, settings = self._fitted(), self._settings(*APPLYING)
        return model, apply.open_for(model, X, settings), settings

    def predict(self, X: Any) -> Any:
        """Each row's nearest centre; the lowest index on a tie."""
        model, opened, settings = self._open(X)
        return apply.predict(model, opened, settings.n_threads)

    def transform(self, X: Any) -> Any:
        """Each row's distance to each centre, in scaled units, shape (n_samples, n_clusters)."""
        model, opened, settings = self._open(X)
        return apply.transform(model, opened, settings.n_threads)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of `X` at the fitted centres."""
        return -apply.inertia(self._fitted(), X, sample_weight, self._settings(*APPLYING))

    def write_labels(
        self, X: Any, path: Location, distance: bool = False, overwrite: bool = False
    ) -> None:
        """Label `X` into a .parquet, .csv or .zarr path, in order, beside its ids if it has any."""
        settings = self._settings(*APPLYING).model_copy(update={"overwrite": overwrite})
        outputs.write_labels(self._fitted(), X, path, settings, distance)

    def nearest_rows(self, X: Any, count: int = 1) -> Any:
        """A pandas frame of each cluster's `count` rows that are nearest its centre."""
        return outputs.nearest_rows(self._fitted(), X, count, self._settings(*APPLYING)).to_pandas()

    def centers_table(self) -> Any:
        """A pandas frame with each cluster's number, size and centre."""
        return outputs.centers_table(self._fitted()).to_pandas()

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Store the model, without labels. Only a saved model is replaced without `overwrite`."""
        from dkmeans.fitting.stored import save_model

        save_model(self._fitted(), path, overwrite)
