"""The few ways in which a store is changed, on a disk and in an object store."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dkmeans.sources.places import is_remote, make_folder, remote, remove

METADATA = "zarr.json"
DRAFT = ".dkmeans-%s.draft"


def write_durably(path: Path, content: bytes | memoryview, flushes: bool = True) -> None:
    if is_remote(path):
        files, name = remote(path)
        files.pipe_file(name, bytes(content))
        return
    with path.open("xb") as file:
        file.write(content)
        if flushes:
            file.flush()
            os.fsync(file.fileno())


def write_over(path: Path, content: bytes | memoryview, flushes: bool = True) -> None:
    """A reader finds the old content or the new."""
    draft = path if is_remote(path) else path.with_name(DRAFT % uuid.uuid4().hex)
    try:
        write_durably(draft, content, flushes)
        if draft is not path:
            draft.replace(path)
    finally:
        if draft is not path:
            draft.unlink(missing_ok=True)


def create_if_absent(path: Path, content: bytes) -> bool:
    """Whether the file was made. Of several processes that try, one succeeds."""
    if is_remote(path):
        files, name = remote(path)
        try:
            files.pipe_file(name, content, mode="create")
        except FileExistsError:  # It may be our own first try, whose answer was lost.
            return read_if_there(path) == content
        return True
    draft = path.with_name(DRAFT % uuid.uuid4().hex)
    try:
        write_durably(draft, content)
        os.link(draft, path)  # Unlike a rename, it never replaces.
    except FileExistsError:
        return False
    finally:
        draft.unlink(missing_ok=True)
    return True


def read_if_there(path: Path) -> bytes | None:
    try:
        if is_remote(path):
            files, name = remote(path)
            return bytes(files.cat_file(name))
        return path.read_bytes()
    except FileNotFoundError, NotADirectoryError:
        return None


def children(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except FileNotFoundError, NotADirectoryError:
        return []


@contextmanager
def drafts_beside(output: Path) -> Iterator[Path]:
    """A hidden folder for an output's parts."""
    prefix = f".{output.name}."
    for left in children(output.parent):  # By a writer that was killed.
        if left.name.startswith(prefix) and left.name.endswith(".draft"):
            remove(left)
    make_folder(folder := output.with_name(f"{prefix}{uuid.uuid4().hex}.draft").absolute())
    try:
        yield folder
    finally:
        remove(folder)


def flush(folder: Path, deep: bool = False) -> None:
    """Make a file or a folder's names last through a power cut; if `deep`, all under it too."""
    if os.name == "posix" and not is_remote(folder):  # Windows journals names by itself.
        for path in [*(folder.rglob("*") if deep else ()), folder]:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def is_node(folder: Path) -> bool:
    """Whether a zarr array or group is there."""
    return read_if_there(folder / METADATA) is not None


def withdraw(node: Path, bin_folder: Path) -> None:
    """Take an array or a group from readers' sight at one stroke."""
    if is_remote(node):
        remove(node / METADATA)
        remove(node)
    elif node.exists():
        node.rename(bin_folder / f"old-{uuid.uuid4().hex}")


def move(node: Path, target: Path) -> None:
    """Put an array or a group where none is, so that readers find it whole or not at all."""
    if not is_remote(node):
        node.rename(target)
        return
    (files, old), (_, new) = remote(node), remote(target)
    names = files.find(old)
    inner = [name for name in names if name.endswith(METADATA) and name != f"{old}/{METADATA}"]
    for some in ([n for n in names if not n.endswith(METADATA)], inner, [f"{old}/{METADATA}"]):
        if some:
            files.copy(some, [new + name[len(old) :] for name in some], on_error="raise")
    withdraw(node, node.parent)
