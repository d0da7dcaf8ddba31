"""Run a job: the fit, and then whichever of its outputs are not yet written."""

import glob
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dkmeans.errors import DriftError, SettingsError, StoreError
from dkmeans.fitting import outputs, tables
from dkmeans.fitting.describe import describe_input, describe_model
from dkmeans.fitting.events import Listener
from dkmeans.fitting.fit import Fit, fit_job
from dkmeans.fitting.job import Job
from dkmeans.fitting.settings import Settings
from dkmeans.fitting.stored import read_start
from dkmeans.fitting.sweep_settings import SweepSettings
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
    before = natural_order(locate(own).absolute())
    for path in reversed(matching(locate(pattern))):
        if natural_order(path.absolute()) < before and RunReader(path).result() is not None:
            return path
    return None


def _started(plan: "Plan") -> tuple[Settings, tuple[str, ...] | None, str | None]:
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


def _targets(plan: "Plan") -> dict[str, str]:
    named = {name: getattr(plan.output, name) for name in ("labels", "centers", "report")}
    return {name: path for name, path in named.items() if path}


def _check_targets(plan: "Plan", job: Job) -> None:
    """Refuse now what would otherwise be refused after the fit."""
    from dkmeans.store.tables import is_table
    from dkmeans.store.writer import check_creatable, refuse_overlap

    taken = [*job.files[0], locate(plan.output.run)]
    for name, path in _targets(plan).items():
        if name != "report" and not is_table(locate(path)) and name != "labels":
            raise SettingsError("output.centers should end in .parquet, .csv or .tsv.")
        try:
            refuse_overlap(locate(path), taken)
        except StoreError:
            raise StoreError(
                f"output.{name}, {path}, lies in or around the input, or another output."
            ) from None
        check_creatable(locate(path).parent)
        taken.append(locate(path))


def dry_run(plan: "Plan") -> dict[str, Any]:
    """What the job would read, hold and write. Only a text table's rows are read."""
    settings, features, start = _started(plan)
    with Job(plan.inputs, plan.weight, settings, None, True, features, plan.truth) as job:
        _check_targets(plan, job)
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
    return facts | {
        "reads": reads,
        "start": start,
        "outputs": {"run": plan.output.run} | _targets(plan),
    }


def run_job(plan: "Plan", listener: Listener) -> dict[str, Any]:
    settings, features, start = _started(plan)
    with Job(plan.inputs, plan.weight, settings, listener, True, features, plan.truth) as job:
        _check_targets(plan, job)
        result, facts = fit_and_describe(job, settings, None if start else plan.asked, plan.truth)
        facts |= {
            "start": start,
            "drifted": _drifted(plan, facts["movements"] or []),
            "outputs": _targets(plan),
        }
        assert job.run is not None
        writers = _writers(plan, job, result, settings)
        for name, path in _targets(plan).items():
            job.run.write_once(name, locate(path), plan.output.distance, writers[name])
    return facts


def _drifted(plan: "Plan", movements: list[float]) -> list[int]:
    drift = plan.drift
    found = [i for i, far in enumerate(movements) if drift and far > drift.max_movement]
    if drift and drift.fail and found:
        raise DriftError(
            f"Clusters {found[:20]} moved further than {drift.max_movement:g}, by up to"
            f" {max(movements):.3g}. The run is stored, and no other output was written."
        )
    return found


def _writers(
    plan: "Plan", job: Job, result: Fit, settings: Settings
) -> dict[str, Callable[[Path], Any]]:
    output, caller = plan.output, outputs.Caller(job.listener, owns_process=True)

    def labels(path: Path) -> None:
        data = job.opened
        job.release()  # The rows that the fit kept, so that this pass has the whole budget.
        outputs.write_labels(result.model, data, path, settings, output.distance, caller)

    def centers(path: Path) -> None:
        tables.table_output(path, (), output.overwrite)(tables.centers_table(result.model))

    def report(path: Path) -> None:
        from dkmeans.report import write_report

        job.tell("Drawing the report")
        write_report(output.run, path, None, output.overwrite)

    return {"labels": labels, "centers": centers, "report": report}
