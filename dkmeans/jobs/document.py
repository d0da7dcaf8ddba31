"""A YAML file as plain values that remember their lines."""

import difflib
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from dkmeans.errors import SettingsError

MAX_BYTES = 2**20
MAX_DEPTH = 16
Key = tuple[str, ...]
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


class Plain(str):
    """A value with no quotes, which may be a number or a truth value where one is wanted."""


def typed(value: Any) -> Any:
    """As YAML 1.2 reads it: `no`, `007` and dates stay text."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(typed, value))
    if not isinstance(value, Plain):
        return value
    if re.fullmatch(r"[+-]?(0|[1-9][\d_]{0,30})", value):
        return int(value.replace("_", ""))
    if re.fullmatch(r"[+-]?(\d*\.\d+(e[+-]?\d+)?|\d+\.?e[+-]?\d+)", value, re.IGNORECASE):
        return float(value)
    return _WORDS.get(value.lower(), str(value))


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._places: dict[Key, str] = {}
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except FileNotFoundError, IsADirectoryError:
            raise SettingsError(f"There is no file {path}.") from None
        if len(content) > MAX_BYTES:
            raise SettingsError(f"{path} is over the limit of {MAX_BYTES:,} bytes.")
        self.values: dict[str, Any] = self._parse(content, (), str(path))
        if not isinstance(self.values, dict):
            raise SettingsError(
                f"{path} should be YAML, with a line like `key: value` for each setting."
            )

    def _parse(self, content: bytes | str, key: Key, origin: str) -> Any:
        try:
            depth = 0
            for event in yaml.parse(content, yaml.BaseLoader):
                depth += isinstance(event, yaml.CollectionStartEvent)
                depth -= isinstance(event, yaml.CollectionEndEvent)
                if isinstance(event, yaml.AliasEvent):
                    raise SettingsError(
                        f"{origin} has an alias (*{event.anchor}). Write it out, or quote it."
                    )
                if depth > MAX_DEPTH:
                    raise SettingsError(f"{origin} is nested over {MAX_DEPTH} deep.")
            root = yaml.compose(content, yaml.BaseLoader)
        except yaml.YAMLError as error:
            # Not its own text, which quotes the line: that may hold a secret.
            mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
            line = f", line {mark.line + 1}" if mark else ""
            raise SettingsError(
                f"{origin}{line} is not valid YAML: {problem or 'it is not UTF-8 text'}."
            ) from None
        return root and self._convert(root, key, origin)

    def _convert(self, node: Any, key: Key, origin: str) -> Any:
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else Plain(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, key, origin) for item in node.value]
        values = {}
        for name, item in node.value:
            inner, line = (*key, str(name.value)), f", line {name.start_mark.line + 1}"
            self._places[inner] = origin + line * (origin == str(self.path))
            if inner[-1] in values:
                raise self.error(inner, "is given twice.")
            values[inner[-1]] = self._convert(item, inner, origin)
        return values

    def set(self, key: Key, text: str, as_text: bool = False) -> None:
        section = self.values
        for depth, name in enumerate(key, 1):
            if depth == len(key) or not isinstance(section.get(name), dict):
                self._places[key[:depth]] = "--set"
                section[name] = {}
            parent, section = section, section[name]
        is_list = text.startswith(("[", "{")) and not as_text
        parent[key[-1]] = self._parse(text, key, "--set") if is_list else Plain(text)

    def error(self, key: Key, problem: str) -> SettingsError:
        known = (self._places[key[:n]] for n in range(len(key), 0, -1) if key[:n] in self._places)
        return SettingsError(f"{next(known, self.path)}: {'.'.join(key)} {problem}")

    def refuse_unknown(
        self, key: Key, given: Any, known: Collection[str], elsewhere: dict[str, str] | None = None
    ) -> None:
        """`elsewhere` gives the full key of names that belong in other places."""
        if not isinstance(given, dict):
            raise self.error(key, "should have keys beneath it.")
        for name in given:
            if name not in known:
                full = (elsewhere or {}) | {valid: valid for valid in known}
                near = difflib.get_close_matches(name, full, 1)
                hint = (
                    f"Did you mean {full[near[0]]}?" if near else f"There are: {', '.join(known)}."
                )
                raise self.error((*key, name), f"is not a key here. {hint}")

    def resolve(self, path: str) -> str:
        """A path as seen from the file's folder, since a scheduler may start us anywhere."""
        return path if "://" in path else str(self.path.parent / Path(path).expanduser())
