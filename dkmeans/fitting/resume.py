"""Decide what a run store means for a fit: done already, resume, begin, or refuse."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from dkmeans.errors import InputError, StoreError
from dkmeans.fitting.settings import Settings
from dkmeans.sources import Lazy, Source
from dkmeans.sources.files import local_path, stamp
from dkmeans.store.records import Entry
from dkmeans.store.run import RunWriter


def input_paths(*inputs: Source | Lazy | None) -> list[Path]:
    return [path for given in inputs if isinstance(given, Source) for path in given.paths]


class Run:
    """A run store, held for one fit."""

    def __init__(
        self, settings: Settings, data: Source | Lazy, weights: Source | Lazy | None
    ) -> None:
        assert settings.checkpoint is not None
        self._paths = input_paths(data, weights)
        self.store = RunWriter(local_path(settings.checkpoint), self._paths)
        self._all_in_files = all(
            input_paths(given) for given in (data, weights) if given is not None
        )
        self._overwrite = settings.overwrite
        self._settings: dict[str, Any] = {}
        self._fingerprint = ""

    def open(self, settings: Settings) -> Settings:
        """Read the store. Return the settings, with the store's seed if they had none."""
        self._checkpoint, self._has_seed = (
            self.store.checkpoint(),
            settings.random_state is not None,
        )
        try:
            self._result = self.store.result()
            self.store.check_arrays()
        except StoreError as error:
            if not self._overwrite:
                raise StoreError(
                    f"{error} Pass overwrite=True (--overwrite) to fit it again."
                ) from None
            self._result = None
        stored = [entry.facts["settings"] for entry in (self._checkpoint, self._result) if entry]
        seeded = (settings.seeded(theirs["random_state"]) for theirs in stored)
        settings = next((ours for ours in seeded if ours.identity() in stored), settings.seeded())
        self._settings, self._stamp = settings.identity(), stamp(self._paths)
        self._refuse_unless(lambda entry: entry.facts["settings"] == self._settings)
        return settings

    def _refuse_unless(self, is_same: Any) -> None:
        """A result, or with none a checkpoint, may only be replaced on request."""
        stored = self._result or self._checkpoint
        if stored is None or self._overwrite or is_same(stored):
            return
        theirs = stored.facts["settings"]
        changes = [
            f"{name}={theirs.get(name)!r}, not {ours!r}"
            for name, ours in self._settings.items()
            if theirs.get(name) != ours and (name != "random_state" or self._has_seed)
        ]
        why = f"other settings ({'; '.join(changes)})" if changes else "other input"
        raise StoreError(
            f"{self.store.root} holds a run with {why}. Pass overwrite=True (--overwrite) to"
            " replace it, or choose another path."
        )

    def _matches(self, entry: Entry) -> bool:
        return all(entry.facts.get(name) == value for name, value in self.identity.items())

    @property
    def identity(self) -> dict[str, Any]:
        return {"settings": self._settings, "fingerprint": self._fingerprint}

    def unchanged_result(self) -> Entry | None:
        """The result, if it has these settings and no input file has been touched since."""
        result = self._result
        if result and self._all_in_files and result.facts["settings"] == self._settings:
            return result if result.facts.get("stamp") == self._stamp else None
        return None

    def match(self, fingerprint: str) -> tuple[Entry | None, Entry | None]:
        """The result and the checkpoint, if they are those of this very fit."""
        self._fingerprint = fingerprint
        self._refuse_unless(self._matches)
        result, checkpoint = (
            e if e and self._matches(e) else None for e in (self._result, self._checkpoint)
        )
        return result, checkpoint

    def final_stamp(self, fingerprint_now: Callable[[], str]) -> str | None:
        """The stamp to store. Files may have been touched during the fit, but not changed."""
        now = stamp(self._paths)
        if now != self._stamp:
            try:
                is_same = fingerprint_now() == self._fingerprint
            except InputError:
                is_same = False
            if not is_same:
                self.store.drop_checkpoints()  # Their passes may have read either version.
                raise InputError(
                    "The input's files changed during the fit, so its result was not stored. Run it"
                    " again."
                )
        return now if self._all_in_files else None

    def restamp(self) -> None:
        """Note that the files as they now are have the result's input, to spare the next read."""
        if self._all_in_files:
            self.store.amend_result(stamp=self._stamp)
