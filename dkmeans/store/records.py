"""Numbered commit records, and the data files that they name."""

import hashlib
import io
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dkmeans.errors import RunHeldError, StoreError
from dkmeans.kernels.arrays import Array


class Entry(NamedTuple):
    """A checkpoint or a result: facts that JSON can hold, and arrays."""

    facts: dict[str, Any]
    arrays: dict[str, Array]


class Record(NamedTuple):
    number: int
    body: dict[
        str, Any
    ]  # Under "checkpoint" and "result": facts, and the data file's name and hash.


def write_durably(path: Path, content: bytes) -> None:
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def flush_folder(folder: Path, deep: bool = False) -> None:
    """Make a folder's names last through a power cut; if `deep`, everything under it too."""
    if os.name == "posix":  # Windows cannot open a folder, and journals names by itself.
        for path in [*(folder.rglob("*") if deep else ()), folder]:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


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
        return sorted(self.folder.glob("[0-9]" * 10 + ".json"), reverse=True)

    def records(self) -> Iterator[Record]:
        """Newest first, without those that are damaged."""
        for path in self.paths():
            try:
                stored = json.loads(path.read_bytes())
                if stored["sha256"] == _digest(_canonical(stored["body"])):
                    yield Record(int(path.stem), stored["body"])
            except (ValueError, KeyError, TypeError, FileNotFoundError):
                continue

    def commit(self, record: Record, work: Path) -> None:
        draft = work / f"{uuid.uuid4().hex}.draft"
        write_durably(
            draft, _canonical({"sha256": _digest(_canonical(record.body)), "body": record.body})
        )
        try:
            os.link(draft, self.path_of(record.number))  # Unlike a rename, it never replaces.
        except FileExistsError:
            raise RunHeldError(f"Another process has written to {self.home.parent}.") from None
        finally:
            draft.unlink()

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
            "file": path.relative_to(self.home).as_posix(),
            "sha256": _digest(content),
        }

    def locate(self, name: str) -> Path:
        """A path that a record names. A store from elsewhere may not point outside itself."""
        path = self.home / name
        if not path.resolve().is_relative_to(self.home.resolve()):
            raise StoreError(
                f"{self.home.parent} is damaged: a record names {name}, which lies outside it."
            )
        return path

    def get(self, named: dict[str, Any]) -> Entry | None:
        """The entry that a record names; None if its data is lost or damaged."""
        try:
            content = self.locate(named["file"]).read_bytes()
        except FileNotFoundError:
            return None
        if _digest(content) != named["sha256"]:
            return None
        return Entry(named["facts"], dict(np.load(io.BytesIO(content), allow_pickle=False)))
