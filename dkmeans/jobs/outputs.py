"""What a job writes beside its run, each only if it is not there yet."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from dkmeans.errors import SettingsError, StoreError
from dkmeans.fitting import outputs, tables
from dkmeans.fitting.job import Job
from dkmeans.fitting.model import Model
from dkmeans.fitting.settings import Settings
from dkmeans.fitting.sinks import check_form
from dkmeans.sources.places import locate
from dkmeans.store.writer import check_creatable, refuse_overlap


class Output(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    run: str = Field(min_length=1, description="The run store.")
    labels: str | None = Field(default=None, description="A .parquet, .csv, .tif or .zarr path.")
    distance: bool = Field(default=False, description="Add each row's distance to its centre.")
    keep: tuple[str, ...] | None = Field(
        default=None, description="The input's columns to write beside the labels, or all."
    )
    centers: str | None = Field(default=None, description="A .parquet or .csv path.")
    report: str | None = Field(default=None, description="An HTML file.")
    overwrite: bool = Field(default=False, description="Replace a run of other settings or input.")

    @field_validator("keep", mode="before")
    @classmethod
    def _names(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value

    @property
    def targets(self) -> dict[str, str]:
        named = {name: getattr(self, name) for name in ("labels", "centers", "report")}
        return {name: path for name, path in named.items() if path}


def check_outputs(output: Output, job: Job, settings: Settings) -> None:
    """Refuse now what would otherwise be refused after the fit."""
    if not output.labels and output.keep:
        raise SettingsError("Columns are kept beside the labels, so give a path for those too.")
    if output.labels:
        check_form(locate(output.labels), output.distance, bool(output.keep))
        if output.distance and settings.method == "dbscan":
            raise SettingsError("DBSCAN has no centres to measure a distance to.")
        if output.keep:
            outputs.kept_names(job.known, output.keep)
    if output.centers and check_form(locate(output.centers), False, False) != "table":
        raise SettingsError("output.centers should end in .parquet, .csv or .tsv.")
    taken = [*job.files[0], locate(output.run)] if output.targets else []
    for name, path in output.targets.items():
        try:
            refuse_overlap(locate(path), taken)
        except StoreError:
            raise StoreError(
                f"output.{name}, {path}, lies in or around the input, or another output."
            ) from None
        check_creatable(locate(path).parent)
        taken.append(locate(path))


def write_outputs(output: Output, job: Job, model: Model, settings: Settings) -> None:
    run, caller = job.run, outputs.Caller(job.listener, owns_process=True)
    assert run is not None

    def labels(path: Path) -> None:
        data = job.data if output.keep else job.opened  # A text table is parsed for what is used.
        job.release()  # The rows that the fit kept, so that this pass has the whole budget.
        stored = run.store.label_runs() if settings.method == "dbscan" else None
        extras = outputs.Extras(output.distance, output.keep or ())
        outputs.write_labels(model, data, path, settings, extras, caller, stored)

    def centers(path: Path) -> None:
        tables.table_output(path, (), output.overwrite)(tables.centers_table(model))

    def report(path: Path) -> None:
        from dkmeans.report import write_report

        job.tell("Drawing the report")
        write_report(output.run, path, None, output.overwrite)

    writers: dict[str, Callable[[Path], None]] = {
        "labels": labels, "centers": centers, "report": report,
    }  # fmt: skip
    for name, path in output.targets.items():
        run.write_once(name, locate(path), (output.distance, output.keep), writers[name])
