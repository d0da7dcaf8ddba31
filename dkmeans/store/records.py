"""Numbered commit records, and the data files that they name."""

import hashlib
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dkmeans.errors import RunHeldError, StoreError
from dkmeans.kernels.arrays import Array
from dkmeans.sources.places import is_within
from dkmeans.store.disk import children, create_if_absent, read_if_there, write_durably


class Entry(NamedTuple):
    """A checkpoint or a result: facts that JSON can hold, and arrays."""

    facts: dict[str, Any]
    arrays: dict[str, Array]


class Record(NamedTuple):
    number: int
    body: dict[str, Any]  # For each slot: facts, and the data file's name and hash.


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _canonical(body: dict[str, Any]) -> bytes:
    return json.dumps(body, sort_keys=True, separators=(",", ":")).encode()


class Journal:
    """The `records` folder. A reader trusts only what a whole record names."""

    def __init__(self, home: Path) -> None:
        self.home, self.folder = home, home / "records"

    def paths(self) -> list[Path]:
        """Newest first."""
        found = (path for path in children(self.folder) if path.match("[0-9]" * 10 + ".json"))
        return sorted(found, key=lambda path: path.name, reverse=True)

    def records(self) -> Iterator[Record]:
        """Newest first, without those that are damaged."""
        for path in self.paths():
            try:
                stored = json.loads(read_if_there(path) or "")
                if stored["sha256"] == _digest(_canonical(stored["body"])):
                    yield Record(int(path.stem), stored["body"])
            except ValueError, KeyError, TypeError:
                continue

    def commit(self, record: Record) -> None:
        content = _canonical({"sha256": _digest(_canonical(record.body)), "body": record.body})
        if not create_if_absent(self.path_of(record.number), content):
            raise RunHeldError(f"Another process has written to {self.home.parent}.")

    def path_of(self, number: int) -> Path:
        return self.folder / f"{number:010}.json"

    def put(self, entry: Entry, path: Path) -> dict[str, Any]:
        """Write an entry's data, and return what a record says of it."""
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **entry.arrays)
        content = buffer.getvalue()
        write_durably(path, content)
        return {
            "facts": entry.facts,
            "file": self.name_of(path),
            "sha256": _digest(content),
        }

    def name_of(self, path: Path) -> str:
        return "/".join(path.parts[len(self.home.parts) :])

    def locate(self, name: str) -> Path:
        """A path that a record names. A store from elsewhere may not point outside itself."""
        path = self.home / name
        if not is_within(path, self.home):
            raise StoreError(
                f"{self.home.parent} is damaged: a record names {name}, which lies outside it."
            )
        return path

    def get(self, named: dict[str, Any]) -> Entry | None:
        """The entry that a record names; None if its data is lost or damaged."""
        content = read_if_there(self.locate(named["file"]))
        if content is None or _digest(content) != named["sha256"]:
            return None
        return Entry(named["facts"], dict(np.load(io.BytesIO(content), allow_pickle=False)))
