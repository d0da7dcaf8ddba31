"""Paths and URLs alike. A URL is a `UPath`, which has the methods of a `Path`."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from dkmeans.errors import InputError

Location = str | os.PathLike[str]
_READ_AHEAD = 2**22


def locate(location: Location) -> Path:
    """A URL may hold no secret, so that every path can be printed."""
    text = os.fspath(location).removeprefix("file://")
    if not re.match(r"[A-Za-z][\w+.-]+://", text):
        return Path(text).expanduser()
    scheme = text.partition("://")[0]
    if re.search(r"://[^/]*:.*@|\?.*=", text):
        raise InputError(
            f"A {scheme}:// URL has a password or a query in it. Give credentials as its library"
            " takes them, such as by AWS_ACCESS_KEY_ID or a profile."
        )
    from upath import UPath

    # Another process may have written since any listing.
    options: Any = {} if scheme.startswith("http") else {"use_listings_cache": False}
    try:
        place: Any = UPath(text, **options)
        place.fs  # noqa: B018
    except (ImportError, ValueError) as error:
        hint = " Install dkmeans[s3]." if scheme == "s3" else ""
        raise InputError(f"{scheme}:// URLs cannot be opened: {error}.{hint}") from error
    return place  # type: ignore[no-any-return]


def is_remote(place: Path) -> bool:
    return not isinstance(place, Path)


def remote(place: Any) -> tuple[Any, str]:
    """A URL's file system, and its path there."""
    return place.fs, place.path


def is_within(inner: Path, outer: Path) -> bool:
    first, second = (f"{str(place.resolve()).rstrip('/')}/" for place in (inner, outer))
    return first.replace(os.sep, "/").startswith(second.replace(os.sep, "/"))


def zarr_store(place: Path, read_only: bool = False) -> Any:
    from zarr.storage import FsspecStore, LocalStore

    if is_remote(place):
        options = getattr(place, "storage_options", {})
        return FsspecStore.from_url(str(place), dict(options), read_only=read_only)
    return LocalStore(place.absolute(), read_only=read_only)


def open_bytes(place: Path) -> IO[bytes]:
    if is_remote(place):
        files, path = remote(place)
        return files.open(path, "rb", block_size=_READ_AHEAD)  # type: ignore[no-any-return]
    return place.open("rb")


def make_folder(place: Path) -> None:
    """An object store has no folders, and is never given a new bucket."""
    if not is_remote(place):
        place.mkdir(parents=True, exist_ok=True)


def remove(place: Path) -> None:
    """Delete a file, or a folder with all that it holds, if it is there."""
    if is_remote(place):
        files, path = remote(place)
        if names := files.find(path):
            files.rm(names)
    elif place.is_dir():
        shutil.rmtree(place)
    else:
        place.unlink(missing_ok=True)


@contextmanager
def replacing(place: Path) -> Iterator[IO[bytes]]:
    """A file to write, which takes the path's place only once it is whole."""
    if is_remote(place):
        files, path = remote(place)
        upload = files.open(path, "wb", autocommit=False, block_size=2 * _READ_AHEAD)
        try:
            with upload:
                yield upload
        except BaseException:
            upload.discard()
            raise
        upload.commit()
        return
    make_folder(place.parent)
    draft = place.with_name(f".{place.name}.{uuid.uuid4().hex}.draft")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(place)
    finally:
        draft.unlink(missing_ok=True)
