"""Command-line options, made from the settings model."""

import csv
import re
from collections.abc import Callable, Iterable
from typing import Any, Literal, get_args, get_origin

import click
from click.core import ParameterSource
from pydantic import BaseModel

from dkmeans.errors import SettingsError
from dkmeans.fitting.csv_settings import CsvSettings
from dkmeans.fitting.family_settings import METHODS, METRICS
from dkmeans.fitting.settings import APPLYING, AS_FITTED, START_NAMES, Settings, validate
from dkmeans.fitting.sweep_settings import CHOICE_REFS, SweepSettings

type Command = Callable[..., Any]

# Where methods share a name, the first one's help and default are shown.
FIELDS: dict[str, Any] = {}
_KINDS: list[type[BaseModel]] = [*METHODS.values(), CsvSettings, SweepSettings]
for _kind in _KINDS:
    FIELDS |= {name: field for name, field in _kind.model_fields.items() if name not in FIELDS}
del FIELDS["csv"]  # Each of its own fields is an option.
del FIELDS["weights_init"], FIELDS["precisions_init"]  # Arrays are for Python and job files.
READING = [name for name in (*APPLYING, *CsvSettings.model_fields) if name != "csv"]


def _count_or_auto(text: str) -> int | str:
    try:
        return text if text == "auto" else int(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither a whole number nor auto.") from None


_FLAGS = {
    "n_clusters": ("-k", "--n-clusters"),
    "random_state": ("--seed",),
    "n_threads": ("--threads", "--n-threads"),
    "id_column": ("--id", "--id-column"),
    "separator": ("--separator", "--delimiter"),
    "header": ("--header/--no-header",),
    "checkpoint": ("-o", "--output"),
}
_EXTRAS: dict[str, dict[str, Any]] = {
    "n_clusters": {"type": _count_or_auto, "metavar": "K"},
    "n_refs": {"default": CHOICE_REFS},
    "sample_size": {"type": str, "metavar": "ROWS"},
    "random_state": {"type": int, "default": 0},
    "n_threads": {"type": int},
    "checkpoint": {"required": True, "metavar": "PATH"},
    "init": {"metavar": "NAME|PATH"},
    "feature_weights": {"metavar": "W1,W2,..."},
    "memory_limit": {"metavar": "SIZE"},
    "overwrite": {"is_flag": True},
    "columns": {"metavar": "A,B,...", "multiple": True},
    "exclude": {"metavar": "A,B,...", "multiple": True},
    "id_column": {"metavar": "NAME"},
    "feature_dim": {"metavar": "NAME|POSITION"},
    "metric": {"type": click.Choice(METRICS)},
    **{name: {"type": float} for name in ("nodata", "distance_threshold")},
    **{
        name: {"type": int}
        for name in ("clara_size", "n_components", "n_landmarks", "n_micro_clusters")
    },
    "header": {"default": None},
}


def _choices(annotation: Any) -> tuple[str, ...]:
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return tuple(choice for part in get_args(annotation) for choice in _choices(part))


def _option(name: str, **more: Any) -> Callable[[Command], Command]:
    field = FIELDS[name]
    details: dict[str, Any] = {"help": field.description, "show_default": True}
    if field.default is not None:
        details["default"] = field.default
    if choices := _choices(field.annotation):
        details["type"] = click.Choice(choices)
    flags = _FLAGS.get(name, (f"--{name.replace('_', '-')}",))
    return click.option(*flags, name, **details | _EXTRAS.get(name, {}) | more)


def setting_options(*names: str) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for name in reversed(names):
            command = _option(name)(command)
        return command

    return decorate


def applying_options(command: Command) -> Command:
    """Those of a command that reads rows as a run's fit did."""
    for name in reversed(READING):
        as_fitted = {"show_default": "as in the fit"} if name in AS_FITTED else {}
        command = _option(name, **as_fitted)(command)
    return overwrite_option(cluster_options(command))


def cluster_options(command: Command) -> Command:
    workers = click.option(
        "--workers", type=click.IntRange(1), help="Start this many worker processes here."
    )
    scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
    cluster = click.option(
        "--cluster", metavar="FILE", help="Start or join the cluster in this file."
    )
    return workers(scheduler(cluster(command)))


overwrite_option = _option("overwrite", help="Replace a file that is not an earlier such output.")
keep_option = click.option(
    "--keep", metavar="A,B,...|all", multiple=True, callback=lambda _c, _p, lists: names_in(lists),
    help="The input's columns to write beside the labels.",
)  # fmt: skip
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object on stdout."
)


def _is_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT


def sweep_from(values: dict[str, Any]) -> SweepSettings | None:
    """Take a sweep's options out of the values; None unless k is to be chosen."""
    own = {name: values.pop(name) for name in SweepSettings.model_fields}
    if values["n_clusters"] == "auto":
        if values["method"] == "dbscan" or values["metric"] == "precomputed":
            raise click.UsageError("k cannot be chosen for dbscan, or from precomputed distances.")
        del values["n_clusters"]
        return validate(SweepSettings, **own)
    for name in filter(_is_given, own):
        raise click.UsageError(f"--{name.replace('_', '-')} needs -k auto.")
    return None


def names_in(lists: Iterable[str]) -> list[str]:
    """A name with a comma goes in quotes."""
    return [cell.strip() for line in csv.reader(lists) for cell in line]


def _read_lists(values: dict[str, Any]) -> None:
    own = {name: values.pop(name) for name in CsvSettings.model_fields if name in values}
    if given := {name: value for name, value in own.items() if _is_given(name)}:
        values["csv"] = validate(CsvSettings, **given)
    for name in values.keys() & {"columns", "exclude"}:
        values[name] = names_in(values[name]) or None
    if re.fullmatch(r"-?\d+", values.get("feature_dim") or ""):
        values["feature_dim"] = int(values["feature_dim"])
    if values.get("feature_weights"):
        values["feature_weights"] = values["feature_weights"].split(",")


def settings_from(values: dict[str, Any], usual: dict[str, Any] | None = None) -> Settings:
    """Validate options. Where one was not given, `usual` may have a value for it."""
    kind = METHODS[values.pop("method", "kmeans")]
    _read_lists(values)
    usual = {"random_state": 0} | (usual or {})
    for name in list(values):
        if not _is_given(name):
            del values[name]
            values |= {name: usual[name]} if name in usual and name in kind.names() else {}
        elif name not in kind.names():
            flag = _FLAGS.get(name, [f"--{name.replace('_', '-')}"])[0]
            raise click.UsageError(f"{flag} is not an option of --method {kind.method}.")
    return validate(kind, **values)


def start_from(values: dict[str, Any]) -> tuple[dict[str, Any], tuple[str, ...] | None]:
    """Read the centres that --init may name: the k that they imply, and their features."""
    if values["init"] in START_NAMES:
        return {}, None
    from dkmeans.fitting.stored import read_start

    try:
        values["init"], features = read_start(values["init"])
    except FileNotFoundError:
        names = ", ".join(START_NAMES)
        raise SettingsError(
            f"--init should be one of {names}, or a path; {values['init']} does not exist."
        ) from None
    return {"n_clusters": len(values["init"])}, features
