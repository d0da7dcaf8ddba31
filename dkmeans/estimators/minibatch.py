"""MiniBatchKMeans."""

from dataclasses import KW_ONLY
from typing import Any, Self

from dkmeans.estimators.base import MeansEstimator, parameters
from dkmeans.fitting.fit import Fit
from dkmeans.fitting.partial import partial_fit
from dkmeans.fitting.settings import MiniBatchSettings

DEFAULTS = MiniBatchSettings()


@parameters
class MiniBatchKMeans(MeansEstimator):
    """Mini-batch k-means (Sculley 2010), on batches that are drawn from all over the input.

    Labels and inertia cover every row. Parameters and attributes are those of `KMeans`, but for
    `algorithm` and `ties`, and with these differences.

    Parameters
    ----------
    n_init : int
        Starts to try. The steps run once, from the one that does best on the sample.
    max_iter : int
        The most epochs: an epoch is as many rows as the input has.
    tol : float
        A fall in the smoothed inertia of less than this share is no improvement.
    batch_size : int
    max_no_improvement : int or None
        Stop after this many steps in a row with no improvement.
    reassignment_ratio : float
        Revive a centre that has had less than this share of the centres' mean weight. Not used
        after the default start, whose small clusters are meant.

    Attributes
    ----------
    n_steps_ : int
    history_ : list of (inertia, scatter)
        Estimates from the batches of each of the `n_iter_` pools.
    stop_reason_ : {"no_improvement", "max_iter", "partial_fit", "few_distinct_rows"}
    """

    _kind = MiniBatchSettings

    _: KW_ONLY
    max_iter: int = DEFAULTS.max_iter
    tol: float = DEFAULTS.tol
    batch_size: int = DEFAULTS.batch_size
    max_no_improvement: int | None = DEFAULTS.max_no_improvement
    reassignment_ratio: float = DEFAULTS.reassignment_ratio

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Make one step with all of `X`, which `labels_` and `inertia_` then describe.

        The first call finds the start, and with `scale`, fixes each column's scale.
        """
        earlier = self._fitted() if hasattr(self, "_model") else None
        self._adopt(partial_fit(X, sample_weight, self._settings(), earlier))
        return self

    def _adopt(self, result: Fit) -> None:
        super()._adopt(result)
        self.n_steps_ = int(result.model.solution.extra.get("n_steps", 0))
