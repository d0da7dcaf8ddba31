"""One mini-batch step at a time, for rows that arrive in batches."""

from dataclasses import replace
from typing import Any

import numpy as np

from dkmeans.engine import Budget, Site
from dkmeans.errors import SettingsError
from dkmeans.fitting.apply import open_for
from dkmeans.fitting.fit import Fit
from dkmeans.fitting.loop import Loop
from dkmeans.fitting.methods import one_step
from dkmeans.fitting.model import Model
from dkmeans.fitting.prepare import check_settings, prepare
from dkmeans.fitting.settings import MiniBatchSettings, Settings
from dkmeans.sources import open_source, open_weights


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
    if earlier is None:
        opened = open_source(data, settings.absent_chunks)
        extra: dict[str, Any] = {"counts": np.zeros(settings.n_clusters)}
    else:
        opened = open_for(earlier, data, settings.absent_chunks)
        extra = {"counts": earlier.solution.sizes} | earlier.solution.extra
    opened_weights = None if weights is None else open_weights(weights, settings.absent_chunks)
    with Site(Budget(settings.memory_limit), settings.n_threads) as site:
        source, weight_source = site.settle(opened, opened_weights)
        if earlier is None:
            check_settings(settings, source.n_rows, source.n_columns)
        step = settings if earlier is None else _from_model(settings, earlier)
        prepared = prepare(site, source, weight_source, step, None)
        loop = Loop(prepared, one_step(prepared, step, extra["counts"]), settings, None, None)
        loop.iterate()
        loop.write_labels()
        model = loop.model()
    model.solution.extra["n_steps"] = np.array(extra.get("n_steps", 0) + 1)
    model = replace(model, feature_names=(earlier or model).feature_names)
    return Fit(model, loop.labels(model, opened, source))
