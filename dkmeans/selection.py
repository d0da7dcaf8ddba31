"""Choose the number of clusters."""

from typing import Any

from dkmeans.errors import SettingsError
from dkmeans.fitting.job import Job
from dkmeans.fitting.settings import KMeansSettings, reading_settings, validate
from dkmeans.fitting.sweep_settings import CHOICE_REFS, SampleSize, SweepSettings
from dkmeans.sweep.choose import choose_and_fit, measure_gap
from dkmeans.sweep.results import Choice, Gap

__all__ = ["Choice", "Gap", "choose_k", "gap_statistic"]
_DEFAULTS = SweepSettings()


def gap_statistic(
    X: Any,
    k_max: int = _DEFAULTS.k_max,
    *,
    n_refs: int = _DEFAULTS.n_refs,
    reference: str = _DEFAULTS.reference,
    rule: str = _DEFAULTS.rule,
    sample_size: SampleSize = _DEFAULTS.sample_size,
    k_min: int = _DEFAULTS.k_min,
    k_step: int = _DEFAULTS.k_step,
    sample_weight: Any = None,
    **settings: Any,
) -> Gap:
    """The gap statistic (Tibshirani, Walther and Hastie 2001), for k from `k_min` to `k_max`.

    The references are fitted on the active Dask cluster if there is one, and else on threads.

    Parameters
    ----------
    X : any input that `KMeans` takes
    n_refs : int
        The number of reference samples, B.
    reference : {"pca", "box"}
        Whether their box lies along the principal components, or along the columns.
    rule : {"tibshirani", "firstSEmax", "globalSEmax", "firstmax", "globalmax"}
        The first takes the smallest k with Gap(k) >= Gap(k+1) - s'(k+1). The others are R's.
    sample_size : "auto", int or None
        The rows to compare, and so the size of each reference. None takes every row.
    **settings
        Those of `KMeans` that say how rows are read and measured, with `random_state`,
        `checkpoint` and `overwrite`. A sweep resumes from its checkpoint, and one with a larger
        `n_refs` or `k_max` reuses what is there.
    """
    asked, reading = _asked(locals()), reading_settings(**settings)
    with Job(X, sample_weight, reading) as job:
        return measure_gap(job, reading, asked)


def choose_k(
    X: Any,
    k_max: int = _DEFAULTS.k_max,
    *,
    n_refs: int = CHOICE_REFS,
    reference: str = _DEFAULTS.reference,
    rule: str = _DEFAULTS.rule,
    sample_size: SampleSize = _DEFAULTS.sample_size,
    k_min: int = _DEFAULTS.k_min,
    k_step: int = _DEFAULTS.k_step,
    sample_weight: Any = None,
    **settings: Any,
) -> Choice:
    """Recommend a k from the whole gap curve and the other criteria, and fit `KMeans` at it.

    Parameters are those of `gap_statistic`; `rule` bears only on `choice.gap.k`. Further
    keywords are those of `KMeans`.
    """
    from dkmeans.estimators import KMeans

    asked = _asked(locals())
    if "n_clusters" in settings:
        raise SettingsError("choose_k chooses n_clusters; give it k_min and k_max.")
    given = validate(KMeansSettings, **settings)
    with Job(X, sample_weight, given) as job:
        gap, used, result = choose_and_fit(job, given, asked)
    model = KMeans(used.n_clusters, **settings).set_params(random_state=used.random_state)
    model._adopt(result)
    return Choice(gap, model)


def _asked(arguments: dict[str, Any]) -> SweepSettings:
    return validate(SweepSettings, **{name: arguments[name] for name in SweepSettings.model_fields})
