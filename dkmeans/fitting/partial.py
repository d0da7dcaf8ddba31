"""One mini-batch step at a time, for rows that arrive in batches."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from dkmeans.errors import SettingsError
from dkmeans.fitting.apply import check_width
from dkmeans.fitting.fit import Fit, fit_of, values_of
from dkmeans.fitting.job import Job
from dkmeans.fitting.loop import Loop
from dkmeans.fitting.methods import one_step
from dkmeans.fitting.model import Model
from dkmeans.fitting.prepare import check_settings
from dkmeans.fitting.settings import MiniBatchSettings, Settings


def _from_model(settings: Settings, earlier: Model) -> Settings:
    """Settings that start from a model's centres, in the scale that its first batch set."""
    space, centers = earlier.space, earlier.solution.centers
    values: dict[str, Any] = {name: getattr(settings, name) for name in Settings.model_fields}
    values |= {"init": centers, "n_clusters": len(centers), "scale": None}
    values["feature_weights"] = (space.factors[: space.n_columns] / space.unit) ** 2
    return Settings.model_construct(**values)


def partial_fit(data: Any, weights: Any, settings: MiniBatchSettings, earlier: Model | None) -> Fit:
    """Make one step with all these rows, from an earlier model or from a start."""
    if settings.checkpoint is not None:
        raise SettingsError("partial_fit takes no checkpoint; call save to keep the model.")
    settings = settings.seeded(earlier.settings["random_state"] if earlier else None)
    with Job(data, weights, settings, features=earlier.feature_names if earlier else None) as job:
        step: Settings = settings
        extra: dict[str, Any] = {"counts": np.zeros(settings.n_clusters)}
        if earlier is None:
            check_settings(settings, job.settled.rows.n_rows, job.known.n_columns)
        else:
            check_width(earlier, job.known)
            step = _from_model(settings, earlier)
            extra = {"counts": earlier.solution.sizes} | earlier.solution.extra
        prepared = job.prepare(step)
        loop = Loop(
            prepared, one_step(prepared, step, extra["counts"]), settings, None, None, job.settled
        )
        loop.iterate()
        loop.write_labels()
        model = replace(loop.model(), movements=None)
        model.solution.extra["n_steps"] = np.array(extra.get("n_steps", 0) + 1)
        model = replace(model, feature_names=(earlier or model).feature_names)
        return fit_of(model, functools.partial(values_of, job, loop.held, model))
