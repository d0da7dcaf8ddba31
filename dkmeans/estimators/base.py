"""What the estimators share, with scikit-learn's conventions."""

import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np
from sklearn import exceptions
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)

from dkmeans.errors import Error, FewDistinctRowsWarning, SettingsError
from dkmeans.fitting import apply, outputs, tables
from dkmeans.fitting.fit import Fit, fit
from dkmeans.fitting.model import Model
from dkmeans.fitting.settings import APPLYING, Settings, validate
from dkmeans.sources.places import Location

SHARED = Settings()


class NotFittedError(Error, exceptions.NotFittedError):
    """The estimator was used before `fit`."""


@dataclass_transform(eq_default=False)
def parameters(kind: type[Any]) -> Any:
    """Make a class's annotated names its parameters, after those of its bases."""
    return dataclass(kind, repr=False, eq=False)


@parameters
class Estimator(BaseEstimator):
    """Its subclasses have a parameter for each setting of their `_kind`."""

    _kind: ClassVar[type[Settings]]
    _renamed: ClassVar[dict[str, str]] = {}  # Settings that scikit-learn has other names for.

    _: KW_ONLY
    scale: str | None = SHARED.scale
    columns: Any = SHARED.columns
    exclude: Any = SHARED.exclude
    id_column: str | None = SHARED.id_column
    csv: Any = SHARED.csv
    feature_dim: str | int | None = SHARED.feature_dim
    missing: str = SHARED.missing
    nodata: float | None = SHARED.nodata
    absent_chunks: str = SHARED.absent_chunks
    checkpoint: str | os.PathLike[str] | None = SHARED.checkpoint
    overwrite: bool = SHARED.overwrite
    memory_limit: int | str | None = SHARED.memory_limit
    n_threads: int | None = SHARED.n_threads

    def __sklearn_clone__(self) -> Self:
        """A fitted model given as `init` stays fitted, which a plain clone would undo."""
        twin: Self = super().__sklearn_clone__()
        if hasattr(getattr(self, "init", None), "cluster_centers_"):
            twin.init = self.init
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "skip"
        return tags

    def _values(self) -> dict[str, Any]:
        return {name: getattr(self, self._renamed.get(name, name)) for name in self._kind.names()}

    @classmethod
    def _of_settings(cls, values: dict[str, Any]) -> Self:
        kept = values.keys() & cls._kind.names()
        return cls(**{cls._renamed.get(name, name): values[name] for name in kept})

    def _settings(self) -> Any:
        try:
            return validate(self._kind, **self._values())
        except SettingsError as error:
            ours = re.sub(r"^\w+", lambda name: self._renamed.get(name[0], name[0]), str(error))
            raise SettingsError(ours) from None

    def _applying(self) -> Settings:
        return validate(Settings, **{name: getattr(self, name) for name in APPLYING})

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster `X`. `sample_weight` has a number for each row, or names a column of `X`."""
        # A warm start's own order.
        features = getattr(getattr(self, "init", None), "feature_names_in_", None)
        result = fit(X, sample_weight, self._settings(), features=features)
        self._adopt(result)
        if remark := result.model.remark:
            warnings.warn(remark, FewDistinctRowsWarning, stacklevel=2)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def _adopt(self, result: Fit) -> None:
        self._model, self._labels, self._details = model, *_ = result[:3]
        self.cluster_sizes_, self.stop_reason_ = model.solution.sizes, model.solution.stop_reason
        self.n_passes_, self.n_skipped_ = model.n_passes, model.n_skipped
        self.seed_, self.n_features_in_ = model.settings["random_state"], model.space.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if model.feature_names:
            self.feature_names_in_ = np.array(model.feature_names, object)

    @property
    def labels_(self) -> Any:
        """Each row's cluster."""
        labels = self._fitted() and self._labels()
        if labels is None:
            raise AttributeError("A saved model has no labels_; call predict.")
        return labels

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model


class Predictor(Estimator):
    """An estimator that can label new rows."""

    def _per_row(self, X: Any, function: str, **form: Any) -> Any:
        model, settings = self._fitted(), self._applying()
        opened, fill = apply.open_for(model, X, settings), getattr(model.labeller, function)
        return apply.per_row(model, opened, fill, settings.n_threads, **form)

    def predict(self, X: Any) -> Any:
        """Each row's cluster; the lowest number on a tie."""
        return self._per_row(X, "fill", dtype=np.int32)

    def write_labels(
        self,
        X: Any,
        path: Location,
        distance: bool = False,
        overwrite: bool = False,
        keep: str | Sequence[str] = (),
    ) -> None:
        """Label `X` into a .parquet, .csv, .tif or .zarr path, beside its ids if it has any.

        `keep` names more of a table's columns to write, or is "all".
        """
        settings = self._applying().model_copy(update={"overwrite": overwrite})
        extras = outputs.Extras(distance, [keep] if isinstance(keep, str) else keep)
        outputs.write_labels(self._fitted(), X, path, settings, extras)

    def nearest_rows(self, X: Any, count: int = 1) -> Any:
        """A pandas frame of each cluster's `count` rows that are nearest its centre."""
        return tables.nearest_rows(self._fitted(), X, count, self._applying()).to_pandas()

    def centers_table(self) -> Any:
        """A pandas frame with each cluster's number, size and centre."""
        return tables.centers_table(self._fitted()).to_pandas()

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Store the model, without labels. Only a saved model is replaced without `overwrite`."""
        from dkmeans.fitting.stored import save_model

        save_model(self._fitted(), path, overwrite)


@parameters
class CenterEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Predictor):
    """A row belongs to its nearest centre."""

    n_clusters: int = SHARED.n_clusters
    _: KW_ONLY
    n_init: int = SHARED.n_init
    feature_weights: Any = SHARED.feature_weights
    random_state: Any = SHARED.random_state

    fit_predict = Estimator.fit_predict

    def _adopt(self, result: Fit) -> None:
        super()._adopt(result)
        model, solution = result.model, result.model.solution
        self.cluster_centers_: Any = solution.centers.copy()
        self.inertia_, self.cluster_inertias_ = solution.inertia, solution.within
        self.history_: list[Any] = [step.inertia for step in solution.history]
        self.n_iter_, self.start_inertias_ = len(self.history_), np.array(model.start_inertias)
        self.center_movements_, self._n_features_out = model.movements, len(solution.sizes)

    def _fitted(self) -> Model:
        model = super()._fitted()
        # As in scikit-learn, centres that the user has edited or reordered take effect.
        if self.cluster_centers_ is not None:
            self._model = model.with_centers(self.cluster_centers_)
        return self._model

    def transform(self, X: Any) -> Any:
        """Each row's distance to each centre, in scaled units, shape (n_samples, n_clusters)."""
        return self._per_row(X, "fill_distances", is_by_cluster=True)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return each row's distance to each centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of `X` at the fitted centres."""
        return -apply.total_cost(self._fitted(), X, sample_weight, self._applying())[0]


@parameters
class MeansEstimator(CenterEstimator):
    """Its inertia is a sum of squares."""

    _: KW_ONLY
    init: Any = SHARED.init
    empty: str = SHARED.empty
    metric: str = SHARED.metric

    def _adopt(self, result: Fit) -> None:
        super()._adopt(result)
        self.history_ = list(result.model.solution.history)
        self.total_ss_ = result.model.solution.total
        self.skipped_share_ = result.model.skipped_share
