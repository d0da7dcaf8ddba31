"""Decide what a run store means for a fit: done already, resume, begin, or refuse."""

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
        self._checkpoint = self.store.checkpoint()
        try:
            self._result = self.store.result()
        except StoreError as error:
            if not self._overwrite:
                raise StoreError(
                    f"{error} Pass overwrite=True (--overwrite) to fit it again."
                ) from None
            self._result = None
        stored = self._checkpoint or self._result
        settings = settings.seeded(stored.facts["settings"]["random_state"] if stored else None)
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
            if theirs.get(name) != ours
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

    def final_stamp(self) -> str | None:
        if stamp(self._paths) != self._stamp:
            self.store.drop_checkpoints()  # Their passes may have read either version.
            raise InputError(
                "The input's files changed during the fit, so its result was not stored. Run it"
                " again."
            )
        return self._stamp if self._all_in_files else None
