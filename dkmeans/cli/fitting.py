"""What `fit`, `choose-k` and `demo` do, from checked options to the facts that they print."""

from typing import Any

from dkmeans.cli.workers import working
from dkmeans.fitting.job import Job
from dkmeans.fitting.settings import Settings
from dkmeans.fitting.sweep_settings import SweepSettings
from dkmeans.jobs.outputs import Output, check_outputs, write_outputs
from dkmeans.jobs.runner import fit_and_describe


def fit_facts(
    inputs: list[str],
    settings: Settings,
    cluster: dict[str, Any],
    asked: SweepSettings | None = None,
    features: tuple[str, ...] | None = None,
    weight: str | None = None,
    truth: str | None = None,
    **wanted: Any,
) -> dict[str, Any]:
    """`wanted` are the further outputs, by their names in a job file."""
    output = Output(run=str(settings.checkpoint), overwrite=settings.overwrite, **wanted)
    with (
        working(inputs, settings, cluster) as listener,
        Job(inputs, weight, settings, listener, True, features, truth) as job,
    ):
        check_outputs(output, job, settings)
        result, facts = fit_and_describe(job, settings, asked, truth)
        write_outputs(output, job, result.model, settings)
    return facts | {"outputs": output.targets}
