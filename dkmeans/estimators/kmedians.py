"""KMedians."""

from dataclasses import KW_ONLY
from typing import Any

from dkmeans.estimators.base import CenterEstimator, parameters
from dkmeans.fitting.family_settings import MediansSettings

DEFAULTS = MediansSettings()


@parameters
class KMedians(CenterEstimator):
    """k-medians: Manhattan distance, and centres that are each column's exact median.

    Outliers barely move a median. Parameters and attributes are those of `KMeans`, but for
    `algorithm`, `ties` and `metric`, and with these differences.

    Parameters
    ----------
    init : str, array of shape (n_clusters, n_features), or a fitted model
        "auto" starts from the medoids of a sample.
    tol : float
        Stop when an iteration has lowered the inertia by less than this share. At 0, and for
        input no larger than the sample, stop when no centre moves.
    feature_weights : array of shape (n_features,), optional
        Each column's difference is multiplied by the square root of its weight.

    Attributes
    ----------
    inertia_ : float
        The weighted sum of Manhattan distances from the rows to their centres.
    history_ : list of float
        The inertia at which each iteration began.
    """

    _kind = MediansSettings

    _: KW_ONLY
    init: Any = DEFAULTS.init
    empty: str = DEFAULTS.empty
    max_iter: int = DEFAULTS.max_iter
    tol: float = DEFAULTS.tol
