"""One run store: what it holds, and the only ways in which that changes."""

import contextlib
import functools
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

import filelock
import zarr
from zarr.storage import LocalStore

from dkmeans.errors import RunHeldError, StoreError
from dkmeans.kernels.arrays import Array
from dkmeans.store.arrays import LabelWriter, consolidate, is_whole, read_labels, write_whole
from dkmeans.store.records import Entry, Journal, Record, flush_folder, write_durably

FORMAT = 1
_HOME = "dkmeans"
_DRAFT = ".dkmeans-%s.draft"
_ROOT_ARRAYS = ("centers", "sizes", "labels")


def format_of(root: Path) -> Any:
    """A run's format version; None if the path is no run of ours."""
    try:
        return json.loads((root / "zarr.json").read_bytes())["attributes"]["dkmeans"]["format"]
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None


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
        if named is None and (self.root / "centers").exists():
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
        for name in _ROOT_ARRAYS[: 2 + bool(named["n_labels"])] if named else ():
            if not is_whole(self.root / name):
                raise StoreError(f"{self.root} is damaged: its {name} are lost, or some of them.")

    def labels(self, lazily: bool) -> Callable[[], Any]:
        """A function that gives the present result's labels, or None if it has none."""
        named = self.latest()["result"]
        if named["n_labels"] is None:
            return type(None)  # Unlike a lambda, it can be pickled with its estimator.
        staged = self.journal.locate(named["folder"])
        folder = staged / "labels" if (staged / "labels").exists() else self.root / "labels"
        return functools.partial(read_labels, folder, staged.name, named["n_labels"], lazily)


class RunWriter(RunReader):
    """Holds the run against other writers until it is closed. Nothing is made before `begin`."""

    def __init__(self, root: Path, inputs: Iterable[Path] = ()) -> None:
        super().__init__(root)
        target = root.resolve()
        for path in inputs:
            if target.is_relative_to(path.resolve()) or path.resolve().is_relative_to(target):
                raise StoreError(
                    f"The output {root} would overwrite the input {path}. Choose another path."
                )
        self._lock = filelock.FileLock(self.journal.home / "lock", timeout=0)
        self._work = self.journal.home / "work" / uuid.uuid4().hex
        self._committed: list[Record] = []
        self._next_number = 1
        self._is_new = False
        if not self.exists:
            self._check_free()
        else:
            self._acquire()

    def _check_free(self) -> None:
        root = self.root
        # A kill during `begin` can leave a draft of the root's metadata.
        if root.is_file() or (
            root.is_dir() and any(not path.match(_DRAFT % "*") for path in root.iterdir())
        ):
            raise StoreError(
                f"{root} exists and is not a dkmeans run, so it is left alone. Choose another path."
            )
        parent = next(folder for folder in (root, *root.parents) if folder.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise StoreError(
                f"Cannot create {root}: {parent} is not a folder that can be written to."
            )

    def _acquire(self) -> None:
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise RunHeldError(f"{self.root} is held by another process.") from None
        self._committed = list(self.journal.records())[::-1]
        self._next_number = max((int(path.stem) for path in self.journal.paths()), default=0) + 1
        self._install()

    def begin(self) -> None:
        if not self.exists:
            if format_of(self.root) is None:
                self._check_free()  # Again, since a survey may have taken hours.
                self._write_root()
            self.exists = True
            self._acquire()
            if self._committed:
                raise RunHeldError(f"Another process has started {self.root}.")
            self._is_new = True
        self.journal.folder.mkdir(exist_ok=True)
        self._work.mkdir(parents=True, exist_ok=True)
        if not (self.journal.home / "zarr.json").exists():
            zarr.create_group(LocalStore(self.journal.home), zarr_format=3)

    def close(self) -> None:
        if self._lock.is_locked:
            # Tidying may race with a task that was cancelled, and is no reason to fail.
            with contextlib.suppress(OSError):
                self._prune(keeps_drafts=False)
            self._lock.release()
            if self._is_new and not self._committed:  # It failed before it had anything to keep.
                with contextlib.suppress(OSError):
                    shutil.rmtree(self.journal.home)
                    (self.root / "zarr.json").unlink()
                    self.root.rmdir()

    def _write_root(self) -> None:
        """Write the root's metadata, with no list of arrays."""
        known = (
            json.loads((self.root / "zarr.json").read_bytes())["attributes"] if self.exists else {}
        )
        attributes = {**known, "dkmeans": {"format": FORMAT}}
        metadata = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        self.root.mkdir(parents=True, exist_ok=True)
        draft = self.root / (_DRAFT % uuid.uuid4().hex)
        write_durably(draft, json.dumps(metadata).encode())
        draft.replace(self.root / "zarr.json")

    def _commit(self, body: dict[str, Any]) -> None:
        record = Record(self._next_number, body)
        self.journal.commit(record, self._work)
        self._next_number += 1
        self._committed.append(record)

    def _body(self, *without: str) -> dict[str, Any]:
        body = self._committed[-1].body if self._committed else {}
        return {slot: named for slot, named in body.items() if slot not in without}

    def save(self, slot: Literal["checkpoint", "sweep"], entry: Entry) -> None:
        named = self.journal.put(entry, self._work / f"{slot}-{self._next_number}.npz")
        self._commit(self._body() | {slot: named})
        self._prune(keeps_drafts=True)

    def drop(self, *slots: str) -> None:
        self._commit(self._body(*slots))
        self._committed = self._committed[-1:]

    def amend_result(self, **facts: Any) -> None:
        body = self._committed[-1].body
        self.begin()
        self._commit(body | {"result": body["result"] | {"facts": body["result"]["facts"] | facts}})

    def label_writer(self, n_rows: int) -> LabelWriter:
        """A new array for labels, in place of any that was not published."""
        for draft in self._work.glob("result-*"):
            shutil.rmtree(draft)
        return LabelWriter.at(self._work / f"result-{uuid.uuid4().hex}" / "labels", n_rows)

    def publish(self, entry: Entry, labels: LabelWriter | None) -> None:
        """Commit a result, and put its arrays at the root."""
        folder = labels.folder.parent if labels else self._work / f"result-{uuid.uuid4().hex}"
        if labels and not is_whole(labels.folder):
            raise StoreError(f"Some labels did not reach {labels.folder}.")
        write_whole(folder / "centers", entry.arrays["centers"], ("cluster", "feature"))
        write_whole(folder / "sizes", entry.arrays["sizes"], ("cluster",))
        named = self.journal.put(entry, folder / "model.npz")
        named["folder"] = folder.relative_to(self.journal.home).as_posix()
        named["n_labels"] = labels.array.shape[0] if labels else None
        flush_folder(folder, deep=True)
        for parent in (self._work, self._work.parent, self.journal.home):
            flush_folder(parent)
        self._commit(self._body("checkpoint") | {"result": named})
        flush_folder(self.journal.folder)
        self._committed = self._committed[-1:]
        self._install()

    def show_sweep(self, table: dict[str, Array] | None) -> None:
        """Put a finished sweep's table where plain readers find it; with None, take it away."""
        shown, staged = self.root / "sweep", self._work / f"sweep-{uuid.uuid4().hex}"
        if table is not None:
            zarr.create_group(LocalStore(staged), zarr_format=3)
            for name, column in table.items():
                write_whole(staged / name, column, ("k",))
            flush_folder(staged, deep=True)
        elif not shown.exists():
            return
        self._write_root()
        if shown.exists():
            shown.rename(self._work / f"old-{uuid.uuid4().hex}")
        if table is not None:
            staged.rename(shown)
        consolidate(self.root)

    def _install(self) -> None:
        """Swap the committed result's arrays in. Run again, it finishes what a kill cut short."""
        named = self._committed[-1].body.get("result") if self._committed else None
        if named is None:
            return
        staged = self.journal.locate(named["folder"])
        if (staged / "centers").exists():  # All the old arrays go before any new one comes.
            self._write_root()
            for name in _ROOT_ARRAYS:
                if (self.root / name).exists():
                    (self.root / name).rename(staged.parent / f"old-{uuid.uuid4().hex}")
        for name in _ROOT_ARRAYS:
            if (staged / name).exists():
                (staged / name).rename(self.root / name)
        if not json.loads((self.root / "zarr.json").read_bytes()).get("consolidated_metadata"):
            consolidate(self.root)
            flush_folder(self.root)

    def _prune(self, keeps_drafts: bool) -> None:
        """Delete all but the last two records, and whatever they do not name."""
        self._committed = self._committed[-2:]
        if not self._committed and self.journal.paths():
            return  # Every record is damaged: leave the remains.
        kept = {self.journal.path_of(record.number) for record in self._committed}
        for path in set(self.journal.paths()) - kept:
            path.unlink()
        named = {
            entry.get("folder", entry["file"])
            for record in self._committed
            for entry in record.body.values()
        }
        for work in filter(Path.is_dir, self._work.parent.glob("*")):
            for path in work.iterdir():
                is_draft = keeps_drafts and work == self._work and path.is_dir()
                if not is_draft and path.relative_to(self.journal.home).as_posix() not in named:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
            if not (keeps_drafts and work == self._work) and not any(work.iterdir()):
                work.rmdir()
