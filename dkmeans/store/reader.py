"""What a run store holds."""

import functools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dkmeans.errors import StoreError
from dkmeans.store.arrays import is_whole, read_labels, read_run
from dkmeans.store.disk import METADATA, is_node, read_if_there
from dkmeans.store.records import Entry, Journal

FORMAT = 1
_HOME = "dkmeans"


def metadata_of(root: Path) -> dict[str, Any]:
    try:
        found = json.loads(read_if_there(root / METADATA) or "{}")
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}


def format_of(root: Path) -> Any:
    """A run's format version; None if the path is no run of ours."""
    try:
        return metadata_of(root)["attributes"]["dkmeans"]["format"]
    except KeyError, TypeError:
        return None


def may_name_an_array(name: str) -> bool:
    """Names come from users' coordinates, and from stores that were made elsewhere."""
    return bool(re.fullmatch(r"\w[\w .-]*", name)) and name not in (_HOME, "sweep", METADATA)


class RunReader:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.journal = Journal(self.root / _HOME)
        found = format_of(root)
        if found not in (None, FORMAT):
            raise StoreError(
                f"{root} has format {found}, and this dkmeans reads format {FORMAT}. Upgrade"
                " dkmeans."
            )
        self.exists = found is not None

    def latest(self) -> dict[str, Any]:
        return next((record.body for record in self.journal.records()), {}) if self.exists else {}

    def checkpoint(self) -> Entry | None:
        """The newest checkpoint that is whole, unless a result has come since."""
        for record in self.journal.records() if self.exists else ():
            if "checkpoint" not in record.body:
                break
            if entry := self.journal.get(record.body["checkpoint"]):
                return entry
        return None

    def result(self) -> Entry | None:
        named = self.latest().get("result")
        if named is None and is_node(self.root / "centers"):
            raise StoreError(
                f"{self.root} is damaged: the record of its result is lost or fails its checksum."
            )
        entry = named and self.journal.get(named)
        if named and not entry:
            raise StoreError(
                f"{self.root} is damaged: {named['file']} is lost or fails its checksum."
            )
        return entry

    def sweep(self) -> Entry | None:
        """The newest state of a sweep over k that is whole."""
        named = (r.body["sweep"] for r in self.journal.records() if "sweep" in r.body)
        return next(filter(None, map(self.journal.get, named)), None) if self.exists else None

    def check_arrays(self) -> None:
        """Refuse a result that has lost an array, or a chunk of one."""
        named = self.latest().get("result")
        for name in filter(may_name_an_array, named["arrays"] if named else ()):
            if not is_whole(self.root / name):
                raise StoreError(f"{self.root} is damaged: its {name} are lost, or some of them.")

    def labels(self, lazily: bool, name: str = "labels") -> Callable[[], Any]:
        """A function that gives the present result's labels, or None if it has none."""
        named = self.latest()["result"]
        if named["shape"] is None:
            return type(None)  # Unlike a lambda, it can be pickled with its estimator.
        return functools.partial(read_labels, *self._place_of(name, named), lazily)

    def label_runs(self) -> Callable[[int, int], Any]:
        """A function that gives the labels from one row up to another."""
        return functools.partial(read_run, *self._place_of("labels", self.latest()["result"]))

    def _place_of(self, name: str, result: dict[str, Any]) -> tuple[Path, str, tuple[int, ...]]:
        staged = self.journal.locate(result["folder"])
        folder = staged / name if is_node(staged / name) else self.root / name
        return folder, staged.name, tuple(result["shape"])
