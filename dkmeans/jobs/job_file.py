"""What a job file may say. Its settings are those of the estimators, in sections."""

import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from dkmeans.errors import SettingsError
from dkmeans.fitting.csv_settings import CsvSettings
from dkmeans.fitting.family_settings import METHODS, METRICS
from dkmeans.fitting.settings import START_NAMES, Settings, validate
from dkmeans.fitting.sweep_settings import CHOICE_REFS, SweepSettings
from dkmeans.jobs.document import Document, Key, Plain, typed
from dkmeans.jobs.outputs import Output


class Drift(BaseModel):
    model_config = Output.model_config

    max_movement: float = Field(ge=0, description="How far a centre may move, in scaled units.")
    fail: bool = Field(
        default=False, description="If one moves further, exit 1 and write no labels."
    )


_TOP = {
    "values": {
        "type": "object",
        "description": "Text for each ${name}; --set name=... gives another.",
    },
    "input": {
        "type": ["string", "array"],
        "items": {"type": "string"},
        "description": "Paths, globs or URLs.",
    },
    "weight": {"type": "string", "description": "A column or a path: a weight for each row."},
    "truth": {"type": "string", "description": "A column or a path: known classes."},
    "cluster": {"type": "string", "description": "A cluster file."},
}
_PREPARE = (
    "columns", "exclude", "id_column", "csv", "feature_dim", "missing", "nodata", "absent_chunks",
    "scale", "feature_weights", "metric",
)  # fmt: skip
_RESOURCES = ("memory_limit", "n_threads")
_ELSEWHERE = (*_PREPARE, *_RESOURCES, "checkpoint", "overwrite")
_FIT = dict.fromkeys(
    n for kind in METHODS.values() for n in kind.model_fields if n not in _ELSEWHERE
)
SECTIONS: dict[str, Sequence[str]] = {
    "prepare": _PREPARE,
    "choose_k": list(SweepSettings.model_fields),
    "fit": ["method", *_FIT],
    "drift": list(Drift.model_fields),
    "output": list(Output.model_fields),
    "resources": _RESOURCES,
}
_HOMES = {name: f"{section}.{name}" for section, names in SECTIONS.items() for name in names}
_HOMES |= {"k": "fit.n_clusters", "seed": "fit.random_state", "id": "prepare.id_column"}
_PATHS = ("run", "labels", "centers", "report")
_NAMES = ("columns", "exclude", "id_column", "keep", *_PATHS)  # Always text.


class Plan(NamedTuple):
    """A checked job file."""

    inputs: list[str]
    settings: Settings
    asked: SweepSettings | None
    start: str | None  # The path or glob of starting centres.
    has_k: bool
    weight: str | None
    truth: str | None
    output: Output
    drift: Drift | None
    cluster: str | None


def schema() -> dict[str, Any]:
    models: list[type[BaseModel]] = [*METHODS.values(), SweepSettings, Drift, Output]
    fields = {
        n: f for m in reversed(models) for n, f in m.model_json_schema()["properties"].items()
    }
    for name, about in fields.items():
        loose = {
            "init": ["string", "array"],
            "memory_limit": ["string", "integer"],
            "columns": ["string", "array"],
            "exclude": ["string", "array"],
            "keep": ["string", "array"],
            "sample_size": ["string", "integer"],
        }
        if name in loose:  # These take more forms than their stored type.
            fields[name] = {"type": loose[name], "description": about.get("description", "")}
    fields |= {"method": {"enum": list(METHODS)}, "csv": CsvSettings.model_json_schema()}
    fields["metric"] |= {"enum": list(METRICS)}
    fields["max_iter"] |= {"minimum": 0}
    fields["random_state"] |= {"default": 0}
    fields["n_refs"] |= {"default": CHOICE_REFS}

    def section(names: Sequence[str]) -> dict[str, Any]:
        properties = {name: fields[name] for name in names}
        return {"type": ["object", "null"], "properties": properties, "additionalProperties": False}

    sections = {name: section(names) for name, names in SECTIONS.items()}
    sections["output"] |= {"type": "object", "required": ["run"]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A dkmeans job",
        "type": "object",
        "properties": _TOP | sections,
        "required": ["input", "output"],
        "additionalProperties": False,
    }


def read_job_file(path: Path, assignments: Sequence[str] = ()) -> Plan:
    document = Document(path)
    for assignment in assignments:
        _assign(document, assignment)
    document.refuse_unknown((), document.values, [*_TOP, *SECTIONS], _HOMES)
    variables = document.values.pop("values", None) or {}
    document.refuse_unknown(("values",), variables, variables)
    given = _substituted(document, (), document.values, variables)
    sections = {name: _section(document, name, given.get(name) or {}) for name in SECTIONS}

    inputs = given.get("input")
    inputs = inputs if isinstance(inputs, list) else [inputs]
    if not (inputs and all(isinstance(item, str) and item for item in inputs)):
        raise document.error(("input",), "should be a path, or a list of paths.")
    paths = {name: str(sections["output"][name]) for name in _PATHS if sections["output"].get(name)}
    resolved = {name: document.resolve(value) for name, value in paths.items()}
    output = _checked(document, Output, sections["output"] | resolved)

    fit: dict[str, Any] = sections["fit"]
    method, start = fit.pop("method", "kmeans"), fit.get("init")
    if not isinstance(method, str) or method not in METHODS:
        raise document.error(("fit", "method"), f"should be one of {', '.join(METHODS)}.")
    own = [name for name in METHODS[method].names() if name not in _ELSEWHERE]
    document.refuse_unknown(("fit",), fit, own)
    fit = ({"random_state": 0} if "random_state" in own else {}) | fit
    if "choose_k" in given and (
        method == "dbscan" or sections["prepare"].get("metric") == "precomputed"
    ):
        raise document.error(("choose_k",), "is not for dbscan, or for precomputed distances.")
    start = (
        document.resolve(fit.pop("init"))
        if isinstance(start, str) and start not in START_NAMES
        else None
    )
    if "choose_k" in given and "n_clusters" in fit:
        raise document.error(("fit", "n_clusters"), "cannot be given beside choose_k.")
    stored = {"checkpoint": output.run, "overwrite": output.overwrite}
    settings = _checked(
        document, METHODS[method], fit | sections["prepare"] | sections["resources"] | stored
    )
    asked = {"n_refs": CHOICE_REFS} | sections["choose_k"]
    if "drift" in given and start is None:
        raise document.error(("drift",), "needs fit.init to name an earlier run.")
    weight, truth, cluster = (
        _text(document, given, name) for name in ("weight", "truth", "cluster")
    )

    def column_or_path(name: str | None) -> str | None:
        is_path = name and ("://" in name or Path(document.resolve(name)).exists())
        return document.resolve(name) if name and is_path else name

    return Plan(
        [document.resolve(item) for item in inputs],
        settings,
        _checked(document, SweepSettings, asked) if "choose_k" in given else None,
        start,
        "n_clusters" in fit,
        column_or_path(weight),
        column_or_path(truth),
        output,
        _checked(document, Drift, sections["drift"]) if "drift" in given else None,
        cluster and document.resolve(cluster),
    )


def _assign(document: Document, assignment: str) -> None:
    name, equals, text = assignment.partition("=")
    if not equals or not name:
        raise SettingsError(f"--set takes key=value, not {assignment!r}.")
    variables = document.values.get("values")
    if isinstance(variables, dict) and name in variables:
        name = f"values.{name}"
    elif "." not in name:
        known = [*_TOP, *SECTIONS, *(variables if isinstance(variables, dict) else ())]
        if name not in known:
            document.set((name,), text)
            document.refuse_unknown((), {name: text}, known, _HOMES)
    document.set(tuple(name.split(".")), text, as_text=name.startswith("values."))


def _substituted(document: Document, key: Key, value: Any, variables: dict[str, Any]) -> Any:
    """Once parsed, so that no value can add a key."""
    if isinstance(value, dict):
        return {
            name: _substituted(document, (*key, name), v, variables) for name, v in value.items()
        }
    if isinstance(value, list):
        return [_substituted(document, key, item, variables) for item in value]
    if "${" not in value:
        return value
    try:
        # Quotes may be only YAML's need, so the result may still be a number.
        return Plain(string.Template(value).substitute(variables))
    except (KeyError, ValueError) as error:
        raise document.error(key, f"uses a name that is not under values ({error}).") from None


def _section(document: Document, name: str, given: Any) -> dict[str, Any]:
    document.refuse_unknown((name,), given, SECTIONS[name], _HOMES)
    if given.get("csv"):
        document.refuse_unknown((name, "csv"), given["csv"], CsvSettings.model_fields)
    is_null = {
        key: isinstance(value, Plain) and typed(value) is None for key, value in given.items()
    }
    return {
        key: value if key in _NAMES and not is_null[key] else typed(value)
        for key, value in given.items()
    }


def _text(document: Document, given: dict[str, Any], name: str) -> str | None:
    if not isinstance(value := given.get(name, ""), str):
        raise document.error((name,), "should be one name or path.")
    return None if typed(value) in (None, "") else str(value)


def _checked[Validated: BaseModel](
    document: Document, kind: type[Validated], values: dict[str, Any]
) -> Validated:
    try:
        return validate(kind, **values)
    except SettingsError as error:
        name, _, problem = str(error).partition(" ")
        home = f"prepare.csv.{name}" if name in CsvSettings.model_fields else _HOMES.get(name, name)
        raise document.error(tuple(home.split(".")), problem) from None
