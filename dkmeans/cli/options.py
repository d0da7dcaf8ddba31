"""Command-line options, made from the settings model."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar, get_args, get_origin

import click
from click.core import ParameterSource

from dkmeans.errors import SettingsError
from dkmeans.fitting.settings import METHODS, START_NAMES, Settings, validate

Command = TypeVar("Command", bound=Callable[..., Any])

# Where methods share a name, the first one's help and default are shown.
FIELDS: dict[str, Any] = {}
for _kind in METHODS.values():
    FIELDS |= {name: field for name, field in _kind.model_fields.items() if name not in FIELDS}
_FLAGS = {
    "n_clusters": ("-k", "--n-clusters"),
    "random_state": ("--seed",),
    "n_threads": ("--threads", "--n-threads"),
    "checkpoint": ("-o", "--output"),
}
_EXTRAS: dict[str, dict[str, Any]] = {
    "n_clusters": {"type": int},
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


def settings_from(values: dict[str, Any]) -> Settings:
    """Validate options, reading the lists and files that they name."""
    context, kind = click.get_current_context(), METHODS[values.pop("method", "kmeans")]
    for name in set(values) - set(Settings.model_fields):
        if context.get_parameter_source(name) is ParameterSource.DEFAULT:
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
