"""What `fit`, `choose-k` and `demo` do, from checked options to the facts that they print."""

from typing import Any

from dkmeans.cli.progress import progress
from dkmeans.cli.workers import cluster_for
from dkmeans.fitting.job import Job
from dkmeans.fitting.settings import Settings
from dkmeans.fitting.sweep_settings import SweepSettings
from dkmeans.jobs.runner import fit_and_describe


def fit_facts(
    inputs: list[str],
    settings: Settings,
    cluster: dict[str, Any],
    asked: SweepSettings | None = None,
    features: tuple[str, ...] | None = None,
    weight: str | None = None,
    truth: str | None = None,
) -> dict[str, Any]:
    with (
        cluster_for(settings, cluster),
        progress() as listener,
        Job(inputs, weight, settings, listener, True, features, truth) as job,
    ):
        return fit_and_describe(job, settings, asked, truth)[1]
