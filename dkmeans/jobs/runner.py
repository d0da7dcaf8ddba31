"""Run a job: the fit, and then whichever of its outputs are not yet written."""

import glob
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dkmeans.errors import DriftError, SettingsError, StoreError
from dkmeans.fitting.describe import describe_input, describe_model
from dkmeans.fitting.events import Listener
from dkmeans.fitting.fit import Fit, fit_job
from dkmeans.fitting.job import Job
from dkmeans.fitting.settings import Settings
from dkmeans.fitting.stored import read_start
from dkmeans.fitting.sweep_settings import SweepSettings
from dkmeans.jobs.outputs import check_outputs, write_outputs
from dkmeans.sources.files import matching, natural_order
from dkmeans.sources.labels import open_labels
from dkmeans.sources.places import locate
from dkmeans.store.reader import RunReader

if TYPE_CHECKING:
    from dkmeans.jobs.job_file import Plan


def fit_and_describe(
    job: Job, settings: Settings, asked: SweepSettings | None, truth: str | None
) -> tuple[Fit, dict[str, Any]]:
    """Fit, after choosing k if a sweep is asked for."""
    run, more = job.run, dict[str, Any]()  # The run first: it notes the files before they are read.
    assert run is not None
    classes = None if truth is None else open_labels(truth, job.reading, job.opened)
    if classes is not None:
        classes.check_length(job.known.n_rows, truth)
    if asked is None:
        result = fit_job(job, settings)
    else:
        from dkmeans.sweep.choose import choose_and_fit

        gap, _, result = choose_and_fit(job, settings, asked)
        more["choice"] = gap.facts()
    if classes is not None:
        from dkmeans.fitting.truth import store_agreement

        more["adjusted_rand"] = store_agreement(run.store, classes, settings).adjusted_rand
    more |= {"resumed_from": result.resumed_from, "already_finished": result.was_finished}
    return result, describe_model(result.model) | more | {"output": settings.checkpoint}


def earlier_run(pattern: str, own: str) -> Path | None:
    """The last finished run that sorts before this one, so that a rerun starts as the first did."""
    glob_path = locate(pattern)
    depth = len(glob_path.parts) - next(
        i for i, part in enumerate(glob_path.parts) if glob.has_magic(part)
    )

    def order(path: Path) -> list[str | int]:  # By name: the runs may lie in another folder.
        parts = path.absolute().parts
        return natural_order(Path(*(parts if "**" in glob_path.parts else parts[-depth:])))

    for path in reversed(matching(glob_path)):
        if order(path) < order(locate(own)) and RunReader(path).result() is not None:
            return path
    return None


def _started(plan: Plan) -> tuple[Settings, tuple[str, ...] | None, str | None]:
    """The settings with their starting centres; those centres' features; and their path."""
    if plan.start is None:
        return plan.settings, None, None
    start = (
        earlier_run(plan.start, plan.output.run)
        if glob.has_magic(plan.start)
        else locate(plan.start)
    )
    if start is None:
        return plan.settings, None, None
    if start.resolve() == locate(plan.output.run).resolve():
        raise SettingsError(
            "fit.init is the job's own run, so a second try would start elsewhere. Give each run a"
            " dated name, and init a glob of them."
        )
    try:
        centers, features = read_start(start)
    except FileNotFoundError:
        raise SettingsError(f"fit.init is neither a start's name nor a path: {start}") from None
    k = plan.settings.n_clusters if plan.has_k else len(centers)
    return plan.settings.model_copy(update={"init": centers, "n_clusters": k}), features, str(start)


def dry_run(plan: Plan) -> dict[str, Any]:
    """What the job would read, hold and write. Only a text table's rows are read."""
    settings, features, start = _started(plan)
    with Job(plan.inputs, plan.weight, settings, None, True, features, plan.truth) as job:
        check_outputs(plan.output, job, settings)
        k = plan.asked.k_max if plan.asked else settings.n_clusters
        facts = describe_input(job.known, settings.model_copy(update={"n_clusters": k}))
        skips = bool(job.known.screen and job.known.screen.skips)
    is_held = facts["plan"]["rows_kept_in_memory"] == facts["rows"]
    reads = {"to find missing rows": skips, "to survey": 1}
    reads |= {
        "to choose k": 2 * bool(plan.asked and not is_held),
        "for each iteration": not is_held,
    }
    reads |= {"to label": skips + bool(plan.output.labels)}
    reads = {why: int(count) for why, count in reads.items() if count}
    outputs = {"run": plan.output.run} | plan.output.targets
    return facts | _start_facts(plan, start) | {"reads": reads, "outputs": outputs}


def run_job(plan: Plan, listener: Listener) -> dict[str, Any]:
    settings, features, start = _started(plan)
    try:
        with Job(plan.inputs, plan.weight, settings, listener, True, features, plan.truth) as job:
            check_outputs(plan.output, job, settings)
            result, facts = fit_and_describe(
                job, settings, None if start else plan.asked, plan.truth
            )
            facts |= _start_facts(plan, start) | {"outputs": plan.output.targets}
            facts["drifted"] = _drifted(plan, facts["movements"] or [])
            write_outputs(plan.output, job, result.model, settings)
    except StoreError as error:  # A job has a key where a command has an option.
        words = re.sub(
            r"Pass (overwrite=True \(--overwrite\)|--overwrite)",
            "Set output.overwrite to true",
            str(error),
        )
        raise StoreError(words) from error.__cause__
    return facts


def _start_facts(plan: Plan, start: str | None) -> dict[str, Any]:
    return {"start": start, "unmatched": None if start else plan.start}


def _drifted(plan: Plan, movements: list[float]) -> list[int]:
    drift = plan.drift
    found = [i for i, far in enumerate(movements) if drift and far > drift.max_movement]
    if drift and drift.fail and found:
        more = f" and {len(found) - 20:,} more" * (len(found) > 20)
        raise DriftError(
            f"Clusters {found[:20]}{more} moved further than {drift.max_movement:g}, by up to"
            f" {max(movements):.3g}. The run is stored, and no other output was written."
        )
    return found
