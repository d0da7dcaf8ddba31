"""GaussianMixture."""

import math
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils import check_random_state

from dkmeans.errors import InputTypeError, SettingsError
from dkmeans.estimators.base import Predictor, parameters
from dkmeans.fitting import apply
from dkmeans.fitting.describe import information_criteria
from dkmeans.fitting.family_settings import MixtureSettings
from dkmeans.fitting.fit import Fit
from dkmeans.fitting.model import Model

DEFAULTS = MixtureSettings()
_STARTS = {
    "kmeans": "auto",
    "k-means++": "k-means++",
    "random_from_data": "random",
    "random": "partition",
}


@parameters
class GaussianMixture(DensityMixin, Predictor):
    """A mixture of Gaussians, fitted by EM: for elongated or overlapping groups, and soft labels.

    It reads input as `KMeans` does, and has its parameters for that. Means, covariances and
    likelihoods are in the input's units, whatever the `scale`.

    Parameters
    ----------
    n_components : int
    covariance_type : {"full", "tied", "diag", "spherical"}
    tol : float
        Stop when the mean log-likelihood changes by less than this.
    reg_covar : float
        Added to each variance, in scaled units.
    max_iter, n_init : int
    init_params : {"kmeans", "k-means++", "random_from_data", "random"}
        How the first centres are found. Each row then starts in the nearest one's component.
    weights_init, means_init, precisions_init : arrays, optional
    warm_start : bool
        Start a further `fit` from the last one's result.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_ : arrays
        Shaped as in scikit-learn.
    converged_ : bool
    n_iter_ : int
    lower_bounds_ : list of float
        The mean log-likelihood at which each iteration began; `lower_bound_` is the last.
    labels_ : array of shape (n_samples,)
    """

    _kind = MixtureSettings
    _renamed: ClassVar[dict[str, str]] = {"n_clusters": "n_components", "init": "means_init"}

    n_components: int = DEFAULTS.n_clusters
    _: KW_ONLY
    covariance_type: str = DEFAULTS.covariance_type
    tol: float = DEFAULTS.tol
    reg_covar: float = DEFAULTS.reg_covar
    max_iter: int = DEFAULTS.max_iter
    n_init: int = DEFAULTS.n_init
    init_params: str = "kmeans"
    weights_init: Any = None
    means_init: Any = None
    precisions_init: Any = None
    warm_start: bool = False
    random_state: Any = DEFAULTS.random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit `X`. `sample_weight` has a number for each row, or names a column of `X`."""
        if hasattr(X, "tocsr"):
            raise InputTypeError("A mixture does not take a sparse matrix; pass X.toarray().")
        return super().fit(X, sample_weight=sample_weight)

    def _values(self) -> dict[str, Any]:
        if self.init_params not in list(_STARTS):
            raise SettingsError(
                f"init_params should be one of {', '.join(_STARTS)}, not {self.init_params!r}."
            )
        values = super()._values()
        if self.warm_start and hasattr(self, "_model"):
            return values | {
                "init": self.means_,
                "weights_init": self.weights_,
                "precisions_init": self.precisions_,
            }
        return values | {
            "init": _STARTS[self.init_params] if self.means_init is None else self.means_init
        }

    @classmethod
    def _of_settings(cls, values: dict[str, Any]) -> Self:
        estimator = super()._of_settings(values)
        if isinstance(start := estimator.means_init, str):
            names = {ours: theirs for theirs, ours in _STARTS.items()}
            estimator.means_init, estimator.init_params = None, names.get(start, "kmeans")
        return estimator

    def _adopt(self, result: Fit) -> None:
        super()._adopt(result)
        solution, form = result.model.solution, result.model.settings["covariance_type"]
        covariances, roots = solution.extra["covariances"], solution.extra["roots"]
        precisions = roots**2 if roots.ndim == 2 else roots @ roots.transpose(0, 2, 1)
        is_one_value = form == "spherical" and result.model.settings["scale"] is None
        part: Any = 0 if form == "tied" else np.s_[:, 0] if is_one_value else ...
        self.weights_, self.means_ = solution.extra["weights"].copy(), solution.centers.copy()
        self.covariances_, self.precisions_ = covariances[part].copy(), precisions[part]
        self.precisions_cholesky_ = roots[part].copy()
        self.lower_bounds_ = [-step.inertia for step in solution.history]
        self.lower_bound_ = self.lower_bounds_[-1] if solution.history else -math.inf
        self.n_iter_, self.converged_ = len(solution.history), solution.stop_reason == "likelihood"

    def _fitted(self) -> Model:
        """As in scikit-learn, parameters that the user has edited take effect."""
        model = super()._fitted().with_centers(self.means_)
        extra, roots = model.solution.extra, np.asarray(self.precisions_cholesky_, np.float64)
        roots = np.broadcast_to(roots[:, None] if roots.ndim == 1 else roots, extra["roots"].shape)
        edited = {"weights": np.array(self.weights_, np.float64), "roots": roots.copy()}
        return replace(model, solution=replace(model.solution, extra=extra | edited))

    def predict_proba(self, X: Any) -> Any:
        """Each component's share of each row, shape (n_samples, n_components)."""
        return self._per_row(X, "fill_shares", is_by_cluster=True)

    def score_samples(self, X: Any) -> Any:
        """Each row's log-likelihood."""
        return self._per_row(X, "fill_likelihoods")

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows."""
        cost, n_rows = apply.total_cost(self._fitted(), X, None, self._applying())
        return -cost / n_rows

    def _criteria(self, X: Any) -> dict[str, float]:
        model = self._fitted()
        return information_criteria(model, *apply.total_cost(model, X, None, self._applying()))

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion. Lower is better."""
        return self._criteria(X)["bic"]

    def aic(self, X: Any) -> float:
        """Akaike's information criterion. Lower is better."""
        return self._criteria(X)["aic"]

    def sample(self, n_samples: int = 1) -> tuple[Any, Any]:
        """Rows drawn from the mixture, and the component of each."""
        roots, rng = self._fitted().solution.extra["roots"], check_random_state(self.random_state)
        counts = rng.multinomial(n_samples, self.weights_ / self.weights_.sum())
        parts = []
        for component, count in enumerate(counts):
            root = roots[component % len(roots)]
            noise = rng.standard_normal((count, self.n_features_in_))
            gaps = noise / root if root.ndim == 1 else np.linalg.solve(root.T, noise.T).T
            parts.append(self.means_[component] + gaps)
        return np.concatenate(parts), np.repeat(np.arange(len(counts)), counts)
