"""Paths and globs, and a cheap sign that files have not changed."""

import glob
import hashlib
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dkmeans.errors import InputError


def local_path(path: str | os.PathLike[str]) -> Path:
    if re.match(r"[A-Za-z][\w+.-]+://", os.fspath(path)):
        raise InputError(
            f"URLs are not supported; {os.fspath(path).partition('://')[0]}:// is not a path."
        )
    return Path(path).expanduser()


def _natural_order(name: str) -> list[str | int]:
    return [int(run) if i % 2 else run for i, run in enumerate(re.split(r"(\d+)", name))]


def expand(pattern: str | os.PathLike[str]) -> list[Path]:
    """The path itself, or a glob's matches with part-2 before part-10."""
    path = local_path(pattern)
    if os.path.exists(path):
        return [path]
    matches = sorted(glob.glob(str(path), recursive=True), key=_natural_order)
    matches = [
        match for match in matches if not (Path(match) / "dkmeans" / "records").exists()
    ]  # Runs.
    if not matches:
        is_glob = glob.escape(str(path)) != str(path)
        raise InputError(f"No file matches {path}." if is_glob else f"{path} does not exist.")
    return [Path(match) for match in matches]


def stamp(paths: Iterable[Path]) -> str:
    """A digest of the names, sizes and times of every file at or under these paths."""
    digest = hashlib.sha256()
    for path in paths:
        found = (
            os.path.join(folder, name)
            for folder, _, names in os.walk(path, followlinks=True)
            for name in names
        )
        for file in sorted(found) or [str(path)]:
            status = os.stat(file)
            digest.update(
                repr((file, status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode()
            )
    return digest.hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the path's place only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
