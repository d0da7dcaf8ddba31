"""The only ways in which a run store changes."""

import contextlib
import json
import os
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import zarr

from dkmeans.errors import RunHeldError, StoreError
from dkmeans.kernels.arrays import Array
from dkmeans.sources.grid import Grid
from dkmeans.sources.places import is_remote, is_within, make_folder, remove, zarr_store
from dkmeans.store import disk
from dkmeans.store.arrays import DETAILS, RowWriter, consolidate, is_whole, write_whole
from dkmeans.store.lease import Lease
from dkmeans.store.reader import FORMAT, RunReader, format_of, may_name_an_array, metadata_of
from dkmeans.store.records import Entry, Record
from dkmeans.store.shelves import FolderShelf

_OWN_NAMES = ("centers", "sizes", "feature", "cluster", "labels", "id", "distance", *DETAILS)


def refuse_overlap(output: Path, inputs: Iterable[Path]) -> None:
    target = output.resolve()
    for path in inputs:
        if is_within(target, path) or is_within(path, target):
            raise StoreError(
                f"The output {output} would overwrite the input {path}. Choose another path."
            )


def check_creatable(path: Path) -> None:
    if is_remote(path):
        return
    parent = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise StoreError(f"Cannot create {path}: {parent} is not a folder that can be written to.")


def check_replaceable(path: Path, inputs: Iterable[Path], may_replace: Callable[[], bool]) -> None:
    """Refuse to write a file there, if anything would be lost."""
    refuse_overlap(path, inputs)
    check_creatable(path.parent)
    if path.exists() and not (path.is_file() and may_replace()):
        raise StoreError(
            f"{path} exists, and is not an earlier output of this kind. Pass"
            " overwrite=True (--overwrite) to replace a file, or choose another path."
        )


class RunWriter(RunReader):
    """Holds the run against other writers until it is closed. Nothing is made before `begin`."""

    def __init__(self, root: Path, inputs: Iterable[Path] = ()) -> None:
        super().__init__(root)
        refuse_overlap(root, inputs)
        self._lease = Lease(self.journal.home)
        self._work = self.journal.home / "work" / uuid.uuid4().hex
        self._shelves = self.journal.home / "shelves"
        self._committed: list[Record] = []
        self._next_number = 1
        self._is_new = self._has_begun = False
        if not self.exists:
            self._check_free()
        else:
            self._acquire()

    def _check_free(self) -> None:
        root = self.root
        # A kill during `begin` can leave a draft of the root's metadata.
        is_taken = any(not path.match(disk.DRAFT % "*") for path in disk.children(root))
        if root.is_file() or is_taken:
            if format_of(root) is not None:
                raise RunHeldError(f"Another process has started {root}.")
            raise StoreError(
                f"{root} exists and is not a dkmeans run, so it is left alone. Choose another path."
            )
        check_creatable(root)

    def _acquire(self) -> None:
        may_wake = self._lease.acquire()
        try:
            self._committed = list(self.journal.records())[::-1]
            self._next_number = max((int(p.stem) for p in self.journal.paths()), default=0) + 1
            if may_wake and self._committed:  # Take the number that it would commit next.
                self._commit(self._body())
            self._install()
        except BaseException:
            self._lease.release()
            raise

    def begin(self) -> None:
        if self._has_begun:
            return
        if not self.exists:
            if format_of(self.root) is None:
                self._check_free()  # Again, since a survey may have taken hours.
                make_folder(self.root)
                disk.create_if_absent(self.root / disk.METADATA, _root_metadata({}))
            self.exists = True
            self._acquire()
            if self._committed:
                raise RunHeldError(f"Another process has started {self.root}.")
            self._is_new = True
        make_folder(self.journal.folder)
        make_folder(self._work)
        if not disk.is_node(self.journal.home):
            zarr.create_group(zarr_store(self.journal.home), zarr_format=3)
        self._has_begun = True

    def close(self) -> None:
        if not self._lease.is_taken:
            return
        # Tidying may race with a task that was cancelled, and is no reason to fail.
        with contextlib.suppress(Exception):
            self._prune(keeps_drafts=False)
            if self._is_new and not self.journal.paths():  # It failed with nothing to keep.
                remove(self.journal.home)
                remove(self.root / disk.METADATA)
                if not is_remote(self.root):
                    self.root.rmdir()
        with contextlib.suppress(Exception):
            self._lease.release()

    def check_lease(self) -> None:
        self._lease.check()

    def _unlist_arrays(self) -> None:
        self._lease.check()
        known = metadata_of(self.root).get("attributes", {})
        disk.write_over(self.root / disk.METADATA, _root_metadata(known))

    def _commit(self, body: dict[str, Any]) -> None:
        record = Record(self._next_number, body)
        self._lease.check()
        self.journal.commit(record)
        self._next_number += 1
        self._committed.append(record)

    def _body(self, *without: str) -> dict[str, Any]:
        body = self._committed[-1].body if self._committed else {}
        return {slot: named for slot, named in body.items() if slot not in without}

    def save(self, slot: Literal["checkpoint", "sweep"], entry: Entry) -> None:
        try:
            named = self.journal.put(entry, self._work / f"{slot}-{self._next_number}.npz")
        except FileNotFoundError:
            self._lease.check()  # A writer that took over has deleted our folder.
            raise
        self._commit(self._body() | {slot: named})
        self._prune(keeps_drafts=True)

    def drop(self, *slots: str) -> None:
        self.begin()
        self._commit(self._body(*slots))
        self._committed = self._committed[-1:]

    def amend_result(self, **facts: Any) -> None:
        body = self._committed[-1].body
        self.begin()
        self._commit(body | {"result": body["result"] | {"facts": body["result"]["facts"] | facts}})

    def row_writer(self, grid: Grid, more: Mapping[str, Any] | None = None) -> RowWriter:
        """New arrays for labels, and any `more`, in place of those that were not published."""
        self._lease.check()
        for draft in disk.children(self._work):
            if draft.name.startswith("result-") and draft not in self._named():
                remove(draft)
        kept = tuple(
            c for c in grid.coordinates if may_name_an_array(c[0]) and c[0] not in _OWN_NAMES
        )
        return RowWriter.at(self._new_folder(), grid._replace(coordinates=kept), more or {})

    def shelf(self, name: str) -> FolderShelf:
        """The shelf that a checkpoint names; or with no name, a new one in place of all others."""
        self._lease.check()
        if not name:
            remove(self._shelves)
            make_folder(self._shelves / (name := uuid.uuid4().hex))
        return FolderShelf(self.journal.locate(f"shelves/{name}"), outlives=True)

    def _new_folder(self) -> Path:
        return self._work / f"result-{uuid.uuid4().hex}"

    def publish(self, entry: Entry, rows: RowWriter | None) -> None:
        """Commit a result, and put its arrays at the root."""
        self._lease.check()
        folder = rows.folder if rows else self._new_folder()
        if rows and not all(is_whole(folder / name) for name in rows.arrays):
            raise StoreError(f"Some labels did not reach {folder}.")
        small: dict[str, tuple[Any, ...]] = {
            "centers": (entry.arrays["centers"], ("cluster", "feature")),
            "sizes": (entry.arrays["sizes"], ("cluster",)),
        }
        if names := entry.facts.get("feature_names"):
            small["feature"] = np.array(names, object), ("feature",)
        for name, (dims, values, attributes) in rows.grid.coordinates if rows else ():
            small[name] = values, dims, attributes
        for name, details in small.items():
            write_whole(folder / name, *details)
        named = self.journal.put(entry, folder / "model.npz") | {
            "folder": self.journal.name_of(folder),
            "shape": rows and rows.grid.shape,
            "arrays": [*small, *reversed(rows.arrays if rows else {})],  # The labels come last.
            "replaces": self._body().get("result", {}).get("arrays", []),
        }
        disk.flush(folder, deep=True)
        for parent in (self._work, self._work.parent, self.journal.home):
            disk.flush(parent)
        self._commit(self._body("checkpoint") | {"result": named})
        disk.flush(self.journal.folder)
        self._committed = self._committed[-1:]
        remove(self._shelves)
        self._install()

    def show_sweep(self, table: dict[str, Array] | None) -> None:
        """Put a finished sweep's table where plain readers find it; with None, take it away."""
        shown, staged = self.root / "sweep", self._work / f"sweep-{uuid.uuid4().hex}"
        if table is not None:
            zarr.create_group(zarr_store(staged), zarr_format=3)
            for name, column in table.items():
                write_whole(staged / name, column, ("k",))
            disk.flush(staged, deep=True)
        elif not disk.is_node(shown):
            return
        self._unlist_arrays()
        disk.withdraw(shown, self._work)
        if table is not None:
            disk.move(staged, shown)
        consolidate(self.root)

    def _install(self) -> None:
        """Swap the committed result's arrays in. Run again, it finishes what a kill cut short."""
        named = self._body().get("result")
        if named is None:
            return
        staged = self.journal.locate(named["folder"])
        if disk.is_node(staged / "centers"):  # All the old arrays go before any new one comes.
            self._unlist_arrays()
            old = dict.fromkeys(["labels", *named["replaces"], *named["arrays"]])
            for name in filter(may_name_an_array, old):
                disk.withdraw(self.root / name, staged.parent)
        for name in filter(may_name_an_array, named["arrays"]):
            if disk.is_node(staged / name):
                disk.move(staged / name, self.root / name)
        if not metadata_of(self.root).get("consolidated_metadata"):
            consolidate(self.root)
            disk.flush(self.root)

    def _named(self) -> set[Path]:
        entries = (entry for record in self._committed for entry in record.body.values())
        return {self.journal.home / entry.get("folder", entry["file"]) for entry in entries}

    def _prune(self, keeps_drafts: bool) -> None:
        """Delete all but the last two records, and whatever they do not name."""
        self._committed, records = self._committed[-2:], self.journal.paths()
        if not self._committed and records:
            return  # Every record is damaged: leave the remains.
        kept = self._named() | {self.journal.path_of(record.number) for record in self._committed}
        found = {work: disk.children(work) for work in disk.children(self._work.parent)}
        self._lease.check()  # After the listing, so that nothing in it is a later writer's.
        for path in set(records) - kept:
            remove(path)
        for work, paths in found.items():
            is_in_use = keeps_drafts and work == self._work
            if not is_in_use and kept.isdisjoint(paths):
                remove(work)
                continue
            for path in set(paths) - kept:
                if not is_in_use or path.suffix == ".npz":
                    remove(path)


def _root_metadata(attributes: dict[str, Any]) -> bytes:
    """With no list of arrays."""
    attributes = attributes | {"dkmeans": {"format": FORMAT}}
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()
