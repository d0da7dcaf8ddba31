import os
from contextlib import ExitStack

import pytest
from distributed import Client

import dkmeans
from tests.conftest import start_cluster
from tests.engine.budgets import BUDGET, fit_and_peak, peak_of
from tests.helpers import blobs


@pytest.fixture
def within_budget(request):
    """Runs a command, and checks the peak memory of it and of any workers."""
    dkmeans.KMeans(2, metric="cosine", missing="skip").fit(blobs(99, 20, 2))  # Compile first.
    with ExitStack() as stack:
        options = ["--memory-limit", BUDGET]
        if request.param == "workers":
            cluster = stack.enter_context(start_cluster(n_workers=2, threads_per_worker=1))
            options += ["--scheduler", cluster.scheduler_address]

        def run(command, *arguments):
            facts, peak = fit_and_peak(*arguments, *options, command=command)
            assert peak < BUDGET
            if request.param == "workers":
                with Client(cluster) as client:
                    assert max(map(peak_of, client.run(os.getpid).values())) < BUDGET
            return facts

        run.options = options
        yield run
