"""One writer at a time: a lease that is renewed while its holder runs, and that expires."""

import json
import tempfile
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock

from dkmeans.errors import RunHeldError
from dkmeans.sources.places import is_remote, make_folder, remove
from dkmeans.store.disk import children, create_if_absent, read_if_there, write_over

_SECONDS = 60


def lease_seconds() -> float:
    import dask.config

    return float(dask.config.get("dkmeans.lease-seconds", _SECONDS))


class Lease:
    """The `leases` folder, in which the highest number holds the run."""

    def __init__(self, home: Path) -> None:
        self._folder, self._run, self._holder = home / "leases", home.parent, uuid.uuid4().hex
        self._path: Path | None = None
        self._lock = filelock.FileLock(self._lock_path(self._holder), thread_local=False)
        self._ending = threading.Event()

    def _lock_path(self, holder: str) -> Path:
        """A holder locks this file, and the system frees it when the holder dies."""
        folder = Path(tempfile.gettempdir()) if is_remote(self._folder) else self._folder
        return folder / f"dkmeans-{uuid.UUID(holder).hex}.lock"

    def _newest(self) -> tuple[int, dict[str, Any]]:
        paths = (path for path in children(self._folder) if path.match("[0-9]" * 10 + ".json"))
        number = max((int(path.stem) for path in paths), default=0)
        with suppress(ValueError):  # One that is damaged has no claim.
            return number, json.loads((number and read_if_there(self._path_of(number))) or "{}")
        return number, {}

    def _path_of(self, number: int) -> Path:
        return self._folder / f"{number:010}.json"

    def _content(self) -> bytes:
        return json.dumps({"holder": self._holder, "expires": time.time() + self._seconds}).encode()

    def _has_died(self, holder: str) -> bool:
        path = self._lock_path(holder)
        with suppress(OSError):  # Which a timeout is, too.
            if path.exists():
                with filelock.FileLock(path, timeout=0):
                    return True
        return False

    def acquire(self) -> bool:
        """Take the run. Returns whether an earlier holder may yet wake, and must be fenced out."""
        self._seconds = lease_seconds()
        make_folder(self._folder)
        number, theirs = self._newest()
        is_over = not theirs or self._has_died(theirs["holder"])
        if not is_over and (left := theirs["expires"] - time.time()) > 0:
            raise RunHeldError(
                f"{self._run} is held by another process. If that has died, its lease ends in"
                f" {left:.0f} seconds."
            )
        self._lock.acquire()
        if not create_if_absent(self._path_of(number + 1), self._content()):
            self._unlock()
            raise RunHeldError(f"{self._run} is held by another process.")
        self._path = self._path_of(number + 1)
        for earlier in range(number, 0, -1):
            remove(self._path_of(earlier))
        if theirs and is_over:
            with suppress(OSError):
                self._lock_path(theirs["holder"]).unlink()
        self._renewer = threading.Thread(target=self._renew, args=[self._path], daemon=True)
        self._renewer.start()
        return not is_over

    @property
    def is_taken(self) -> bool:
        return self._path is not None

    def is_ours(self) -> bool:
        return self._newest()[1].get("holder") == self._holder

    def check(self) -> None:
        if not self.is_ours():
            raise RunHeldError(f"Another process has taken over {self._run}, as our lease ran out.")

    def _renew(self, path: Path) -> None:
        while not self._ending.wait(self._seconds / 4):
            with suppress(Exception):  # It tries again; and each commit checks for itself.
                if not self.is_ours():
                    return
                write_over(path, self._content())

    def _unlock(self) -> None:
        self._lock.release()
        Path(self._lock.lock_file).unlink(missing_ok=True)

    def release(self) -> None:
        if self._path is None:
            return
        self._ending.set()
        self._renewer.join()
        if self.is_ours():  # If this fails, our unlocked file shows that we have gone.
            remove(self._path)
        self._path = None
        self._unlock()
