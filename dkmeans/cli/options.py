"""Command-line options, made from the settings model."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar, get_args, get_origin

import click
from click.core import ParameterSource
from pydantic import BaseModel

from dkmeans.errors import SettingsError
from dkmeans.fitting.settings import (
    CHOICE_REFS,
    METHODS,
    START_NAMES,
    Settings,
    SweepSettings,
    validate,
)

Command = TypeVar("Command", bound=Callable[..., Any])

# Where methods share a name, the first one's help and default are shown.
FIELDS: dict[str, Any] = {}
_KINDS: list[type[BaseModel]] = [*METHODS.values(), SweepSettings]
for _kind in _KINDS:
    FIELDS |= {name: field for name, field in _kind.model_fields.items() if name not in FIELDS}


def _count_or_auto(text: str) -> int | str:
    try:
        return text if text == "auto" else int(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither a whole number nor auto.") from None


_FLAGS = {
    "n_clusters": ("-k", "--n-clusters"),
    "random_state": ("--seed",),
    "n_threads": ("--threads", "--n-threads"),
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
}


def _choices(annotation: Any) -> tuple[str, ...]:
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return tuple(choice for part in get_args(annotation) for choice in _choices(part))


def _option(name: str) -> Callable[[Command], Command]:
    field = FIELDS[name]
    details: dict[str, Any] = {"help": field.description, "show_default": True}
    if field.default is not None:
        details["default"] = field.default
    if choices := _choices(field.annotation):
        details["type"] = click.Choice(choices)
    flags = _FLAGS.get(name, (f"--{name.replace('_', '-')}",))
    return click.option(*flags, name, **details | _EXTRAS.get(name, {}))


def setting_options(*names: str) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for name in reversed(names):
            command = _option(name)(command)
        return command

    return decorate


def cluster_options(command: Command) -> Command:
    workers = click.option(
        "--workers", type=click.IntRange(1), help="Start this many worker processes here."
    )
    scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
    return workers(scheduler(command))


json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object on stdout."
)


def _is_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT


def sweep_from(values: dict[str, Any]) -> SweepSettings | None:
    """Take a sweep's options out of the values; None unless k is to be chosen."""
    own = {name: values.pop(name) for name in SweepSettings.model_fields}
    if values["n_clusters"] == "auto":
        del values["n_clusters"]
        return validate(SweepSettings, **own)
    for name in filter(_is_given, own):
        raise click.UsageError(f"--{name.replace('_', '-')} needs -k auto.")
    return None


def settings_from(values: dict[str, Any]) -> Settings:
    """Validate options, reading the lists and files that they name."""
    kind = METHODS[values.pop("method", "kmeans")]
    for name in set(values) - set(Settings.model_fields):
        if not _is_given(name):
            del values[name]
        elif name not in kind.model_fields:
            raise click.UsageError(
                f"--{name.replace('_', '-')} is not an option of --method {kind.method}."
            )
    if values.get("feature_weights"):
        values["feature_weights"] = values["feature_weights"].split(",")
    if values.get("init", "auto") not in START_NAMES:
        from dkmeans.fitting.stored import read_centers

        try:
            values["init"] = read_centers(values["init"])
        except FileNotFoundError:
            names = ", ".join(START_NAMES)
            raise SettingsError(
                f"--init should be one of {names}, or a path; {values['init']} does not exist."
            ) from None
    return validate(kind, **values)
