"""Globs and folders, what kind each file is, and a cheap sign that files have not changed."""

import glob
import hashlib
import importlib
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from dkmeans.errors import InputError
from dkmeans.sources.places import Location, is_remote, locate, open_bytes, remote

_KINDS = {
    "parquet": (".parquet", ".pq", ".parq"),
    "text": (".csv", ".tsv"),
    "npy": (".npy",),
    "hdf5": (".h5", ".hdf5", ".he5"),
    "netcdf": (".nc", ".nc4"),
    "image": (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2"),
}
_MAGIC = {
    b"PAR1": "parquet",
    b"PK\3\4": "archive",
    b"\x93NUM": "npy",
    b"\x89HDF": "hdf5",
    b"CDF\x01": "netcdf",
    **dict.fromkeys((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"\x89PNG"), "image"),
}
_COMPRESSED = (".gz", ".bz2", ".zst", ".xz", ".zip")
_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
_VERSION_KEYS = ("ETag", "etag", "generation", "LastModified", "mtime", "created")


class File(NamedTuple):
    path: Path
    kind: str  # "zarr", or one of _KINDS.
    root: Path  # The folder that was named, or what a glob's matches have in common.
    named: Path  # What was named or matched: the file, or a folder that holds it.
    inner: str = ""  # An array's name within the file.


def are_paths(data: Any) -> bool:
    listed = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(item, str | os.PathLike) for item in listed)


def list_files(data: Any) -> list[File]:
    """The files of a path, folder or glob, or of each of a list of them in turn."""
    listed = data if isinstance(data, list | tuple) else [data]
    return [file for pattern in listed for file in _expand(pattern)]


def natural_order(path: Path) -> list[str | int]:
    return [int(run) if i % 2 else run for i, run in enumerate(re.split(r"(\d+)", str(path)))]


def _expand(pattern: Location) -> Iterator[File]:
    path = locate(pattern)
    if path.exists():
        yield from _files_at(path, path)
        return
    for holder in path.parents:
        if (kind := _kind_by_name(holder)) in ("hdf5", "netcdf") and holder.is_file():
            yield File(holder, kind, holder, holder, str(path)[len(str(holder)) + 1 :])
            return
    if not glob.has_magic(str(path)):
        raise InputError(f"{path} does not exist.")
    root = _fixed_part(path)
    matches = [match for match in matching(path) if not _is_run(match)]
    if not matches:
        raise InputError(f"No file matches {path}.")
    folders = set(matches)  # With **, a folder matches beside all that it holds.
    for match in matches:
        if folders.isdisjoint(match.parents):
            yield from _files_at(match, root)


def _fixed_part(pattern: Path) -> Path:
    return next(folder for folder in pattern.parents if not glob.has_magic(str(folder)))


def matching(pattern: Path) -> list[Path]:
    """A glob's matches, in natural order."""
    if any("**" in name and name != "**" for name in pattern.parts):
        raise InputError(
            f"In a glob, ** must stand alone, as in **/*.parquet; not so in {pattern}."
        )
    root = _fixed_part(pattern)
    found = root.glob("/".join(pattern.parts[len(root.parts) :]))
    return sorted((match for match in found if not _is_hidden(match, root)), key=natural_order)


def _is_hidden(path: Path, root: Path) -> bool:
    """Writers keep their own files, such as _SUCCESS, under these names. A Hive key is not one."""
    return any(name[0] in "._" and "=" not in name for name in path.parts[len(root.parts) :])


def _is_run(path: Path) -> bool:
    return not _kind_by_name(path) and (path / "dkmeans" / "zarr.json").exists()


def _kind_by_name(path: Path) -> str | None:
    name = path.name.lower()
    name = name.rpartition(".")[0] if name.endswith(_COMPRESSED) else name
    return next((kind for kind, endings in _KINDS.items() if name.endswith(endings)), None)


def signature_of(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.read(4)


def _kind_by_content(path: Path) -> str | None:
    return _MAGIC.get(signature_of(path))


def reader_for(path: Path, library: str, extra: str) -> Any:
    """The library of a format that needs an extra, and a file system."""
    if is_remote(path):
        raise InputError(f"{path} must be on a file system, as HDF5, NetCDF and image files must.")
    try:
        return importlib.import_module(library)
    except ImportError as error:
        raise InputError(f"For {path}, install dkmeans[{extra}].") from error


def _files_at(path: Path, root: Path) -> list[File]:
    if path.is_file():
        kind: Any = _kind_by_name(path) or _kind_by_content(path) or "text"
        if kind == "archive":
            raise InputError(
                f"{path} is an archive, such as a workbook or a .npz file. Save it as"
                " CSV, Parquet or .npy."
            )
        return [File(path, kind, root, path)]
    if not path.is_dir():
        raise InputError(f"{path} is neither a regular file nor a folder. Save it to a file first.")
    if any((path / mark).exists() for mark in _ZARR_MARKS):
        return [File(path, "zarr", root, path)]
    if (path / "_delta_log").exists() or any(path.glob("metadata/*.metadata.json")):
        raise InputError(
            f"{path} is a Delta or Iceberg table, whose files may hold rows that were deleted."
            " Export it to plain Parquet first."
        )
    files = [
        File(file, kind, root, path)
        for file in sorted(_under(path), key=natural_order)
        if not _is_hidden(file, path)
        if (kind := _kind_by_name(file) or (not file.suffix and _kind_by_content(file)))
    ]
    files = [file for file in files if file.kind != "image"] or files  # A plot beside the data.
    if not files:
        raise InputError(
            f"{path} is not a zarr array, and has no Parquet, CSV, .npy or image files."
        )
    return files


def _under(path: Path) -> dict[Path, Any]:
    """Every file at or under a path. For a URL, each comes with what the store says of it."""
    if is_remote(path):
        files, name = remote(path)
        found = files.find(name, detail=True)
        return {path / key[len(name) :].lstrip("/"): info for key, info in found.items()}
    walk = os.walk(path, followlinks=True)
    return dict.fromkeys([Path(folder, n) for folder, _, names in walk for n in names] or [path])


def stamp(paths: Iterable[Path], reading: object) -> str:
    """A digest of how the input is read, and of the names, sizes and times of all its files."""
    digest = hashlib.sha256(repr(reading).encode())
    for path in paths:
        for file, info in sorted(_under(path).items(), key=lambda pair: str(pair[0])):
            if info is None:
                status = file.stat()
                signs: Any = status.st_size, status.st_mtime_ns, status.st_ctime_ns
            else:  # With no version, it can never be taken as unchanged.
                signs = [info[key] for key in _VERSION_KEYS if info.get(key)] or uuid.uuid4()
            digest.update(repr((str(file.absolute()), signs)).encode())
    return digest.hexdigest()
