"""Which of a table's columns are clustered, which is the id, and which are set aside."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dkmeans.errors import InputError
from dkmeans.sources.reading import Reading
from dkmeans.sources.tables.numbers import (
    Feature,
    is_list,
    is_mostly_numbers,
    is_number,
    is_text,
)

_KEY_NAME = re.compile(
    r"(?i:(.*[\W_])(id|key|uuid|guid|pk)|id[\W_].*|uuid|guid|pk|index|rowid|level_0|unnamed: \d+)"
    r"|.*[a-z](Id|ID)"
)
_LEAST_RUN = 8


class Header(NamedTuple):
    """What is known of a table before its rows are read."""

    owner: str
    fields: Sequence[tuple[str, Any]]  # Names, with Arrow types.
    head: Callable[[list[str]], dict[str, list[Any]]]  # The first values of some columns.
    aside: Mapping[str, str]  # Those that are not data, and what they are.
    has_names: bool = True


class Chosen(NamedTuple):
    features: list[Feature]
    id_column: str | None
    set_aside: dict[str, str]  # Why, by name.
    extras: list[str]  # The id, the columns of weights or classes, and any that are kept.


def lacks(owner: str, name: str, names: Sequence[str]) -> str:
    near = difflib.get_close_matches(name, names, 1)
    listed = ", ".join(map(repr, names[:30])) + ", ..." * (len(names) > 30)
    hint = f"Did you mean {near[0]!r}?" if near else f"It has {listed}."
    return f"There is no column {name!r} in {owner}. {hint}"


def choose(header: Header, reading: Reading) -> Chosen:
    types, names = dict(header.fields), [name for name, _ in header.fields]
    wanted = _models_columns(header, reading.features) or reading.columns
    for name in (*(wanted or ()), *(reading.exclude or ()), *filter(None, [reading.id_column])):
        if name not in types:
            raise InputError(lacks(header.owner, name, names))
    usual = [name for name in names if name == reading.usual_id]
    ids = [
        name
        for name in (*usual, *(n for n in names if n.lower() == "id"))
        if name not in (wanted or ())
    ]
    id_column = reading.id_column or next(iter(ids), None)
    roles = {name: role for name, role in reading.roles if name in types}
    roles |= {id_column: "the id"} if id_column else {}
    aside = roles | dict.fromkeys(reading.exclude or (), "excluded")
    if wanted:
        aside = dict.fromkeys(types.keys() - set(wanted), "not asked for") | aside
        if clash := next((name for name in wanted if name in roles), None):
            raise InputError(f"Column {clash!r} cannot be both clustered and {roles[clash]}.")
    else:
        aside = dict(header.aside) | dict.fromkeys((*ids, *reading.aside), "an id") | aside
    candidates = [name for name in wanted or names if name not in aside]
    counts = Counter(names) + Counter(candidates) - Counter(set(candidates))
    if twice := next((name for name in (*candidates, *roles) if counts[name] > 1), None):
        raise InputError(f"The column {twice!r} is named twice, in {header.owner}.")

    unsure = [name for name in candidates if not (wanted and is_number(types[name]))]
    head = header.head([name for name in unsure if _needs_a_look(types[name])])
    features = []
    for name in candidates:
        feature = _feature(name, types[name], head.get(name, []), bool(wanted))
        if isinstance(feature, Feature):
            features.append(feature)
        elif wanted:
            raise InputError(f"Column {name!r} of {header.owner} is {feature}, not numbers.")
        else:
            aside[name] = feature
    if not features:
        listed = ", ".join(f"{name!r} ({why})" for name, why in list(aside.items())[:20])
        raise InputError(f"There are no numeric columns in {header.owner}: {listed}.")
    if not wanted and len(features) > 1:
        _refuse_keys(header.owner, features, head)
    extras = list(dict.fromkeys((*roles, *kept_among(header.owner, types, reading.keep))))
    return Chosen(features, id_column, {n: aside[n] for n in names if n in aside}, extras)


def kept_among(owner: str, types: Mapping[str, Any], keep: Sequence[str]) -> list[str]:
    """The columns to keep. "all" is those that have single values, unless it is one's name."""
    if tuple(keep) == ("all",) and "all" not in types:
        return [name for name, kind in types.items() if not kind.num_fields]
    for name in keep:
        if name not in types:
            raise InputError(lacks(owner, name, list(types)))
    return list(dict.fromkeys(keep))


def _models_columns(header: Header, features: Sequence[str] | None) -> list[str] | None:
    """The columns that give a model's features: `emb[3]` comes from the list `emb`."""
    if not features or not header.has_names:
        return None
    types = dict(header.fields)
    columns = list(dict.fromkeys(n if n in types else re.sub(r"\[\d+\]$", "", n) for n in features))
    if missing := [name for name in columns if name not in types]:
        raise InputError(
            f"The model was fitted with the columns {missing}, which {header.owner} lacks."
        )
    return columns


def _needs_a_look(kind: Any) -> bool:
    return (
        is_text(kind)
        or (is_list(kind) and not hasattr(kind, "list_size"))
        or str(kind).startswith(("int", "uint"))
    )


def _feature(name: str, kind: Any, values: list[Any], is_wanted: bool) -> Feature | str:
    """The feature, or what the column is instead."""
    if is_list(kind) and is_number(kind.value_type):
        lengths = Counter(len(value) for value in values if value)
        width = getattr(kind, "list_size", None) or max(lengths, key=lengths.__getitem__, default=0)
        if not width:
            raise InputError(
                f"The first rows of column {name!r} have no lists to show their length."
            )
        return Feature(name, width)
    if is_text(kind):
        codes = (value for value in values if value and re.fullmatch(r"0\d+", value.strip()))
        is_code = len(set(map(len, filter(None, values)))) == 1 and any(
            len(code) > 2 for code in codes
        )
        return Feature(name) if is_wanted or (is_mostly_numbers(values) and not is_code) else "text"
    if str(kind).startswith("dictionary"):
        return Feature(name) if is_wanted else "categories"
    return Feature(name) if is_number(kind) or str(kind) == "null" else str(kind)


def _refuse_keys(owner: str, features: list[Feature], head: dict[str, list[Any]]) -> None:
    for name, width in features:
        if width is None and (_KEY_NAME.fullmatch(name) or _counts_up(head.get(name, []))):
            raise InputError(
                f"Column {name!r} of {owner} looks like a key, and would dominate the fit. Pass it"
                " to --id (id_column) or --exclude, or name the columns to use with --columns."
            )


def _counts_up(values: list[Any]) -> bool:
    if len(values) < _LEAST_RUN or not all(
        re.fullmatch(r"\s*\d+\s*", str(v)) for v in values[:_LEAST_RUN]
    ):
        return False
    numbers = [int(text) if (text := str(value).strip()).isdecimal() else -2 for value in values]
    return bool((np.diff(np.array(numbers, object)) == 1).all())
