"""Imported by the process from which jobs are forked. It starts no threads."""

import dask.threaded  # noqa: F401
import numpy as np

import dkmeans.cli.fitting
import dkmeans.store.tables
import dkmeans.sweep.choose
import tests.jobs.test_kills  # noqa: F401
from dkmeans.fitting.apply import ESTIMATOR_NAMES

for name in ESTIMATOR_NAMES.values():
    getattr(dkmeans, name)(3, n_threads=1).fit(
        np.random.default_rng(0).random((500, 4), np.float32)
    )
