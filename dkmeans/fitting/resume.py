"""Decide what a run store means for a job: done already, resume, begin, or refuse."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dkmeans.errors import InputError, StoreError
from dkmeans.fitting.settings import Settings
from dkmeans.sources.files import stamp
from dkmeans.sources.places import locate
from dkmeans.store.records import Entry
from dkmeans.store.writer import RunWriter


def _change(name: str, theirs: Any, ours: Any) -> str:
    if name != "init":
        return f"{name}={theirs!r}, not {ours!r}"
    # Given centres stand as their hash, which would tell nobody anything.
    old, new = (
        "given centres" if str(s).startswith("centres ") else f"init={s!r}" for s in (theirs, ours)
    )
    return "it began from other centres" if old == new else f"it began from {old}, not {new}"


class Run:
    """A run store, held for one job."""

    def __init__(
        self,
        settings: Settings,
        paths: Sequence[Path],
        all_in_files: bool,
        reading: object,
        fingerprint_now: Callable[[], str],
    ) -> None:
        assert settings.checkpoint is not None
        self._all_in_files, self._fingerprint_now = all_in_files, fingerprint_now
        self._stamp_now = functools.partial(stamp, paths, reading)
        self._stamp = self._stamp_now()
        self.store = RunWriter(locate(settings.checkpoint), paths)
        self._overwrite, self._has_seed = settings.overwrite, settings.random_state is not None
        self._settings: dict[str, Any] | None = None  # Of the fit, once it has claimed the store.
        self.fingerprint: str | None = None
        self.chooses_k = False  # If so, a fit whose k was chosen too may be replaced unasked.

    def claim[Kind: Settings](self, settings: Kind) -> Kind:
        """Read the store for a fit. Return the settings, with the store's seed if they had none."""
        self._checkpoint = self.store.checkpoint()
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
        self._settings = settings.identity()
        self._check_fit()
        return settings

    def _check_fit(self) -> None:
        """A result, or with none a checkpoint, may only be replaced on request."""
        stored, ours = self._result or self._checkpoint, self._settings
        assert ours is not None
        if stored and self.chooses_k and stored.facts.get("chosen"):
            ours = ours | {"n_clusters": stored.facts["settings"]["n_clusters"]}
        self.is_ours(stored, ours, "a run")

    def is_ours(self, stored: Entry | None, settings: dict[str, Any], what: str) -> bool:
        """Whether an entry has these settings and our input. If not, refuse unless overwriting."""
        if stored is None:
            return False
        theirs = stored.facts["settings"]
        if theirs == settings and self.fingerprint in (None, stored.facts.get("fingerprint")):
            return True
        if self._overwrite:
            return False
        changes = [
            _change(name, theirs.get(name), settings.get(name))
            for name in settings | theirs
            if theirs.get(name) != settings.get(name)
            and (name != "random_state" or self._has_seed)
            and (name != "n_clusters" or not self.chooses_k)
        ]
        why = f"other settings ({'; '.join(changes)})" if changes else "other input"
        if self.chooses_k and what == "a run" and not stored.facts.get("chosen"):
            why = "a k that was given, not chosen"
        raise StoreError(
            f"{self.store.root} holds {what} with {why}. Pass overwrite=True (--overwrite) to"
            " replace it, or choose another path."
        )

    @property
    def facts(self) -> dict[str, Any]:
        """What a fit's checkpoints and result are known by."""
        return {
            "settings": self._settings,
            "fingerprint": self.fingerprint,
            "chosen": self.chooses_k,
        }

    def is_untouched(self, entry: Entry) -> bool:
        """Whether no input file has been touched since the entry was stored."""
        return self._all_in_files and entry.facts.get("stamp") == self._stamp

    def unchanged_result(self) -> Entry | None:
        result = self._result
        is_same = result and result.facts["settings"] == self._settings
        return result if result and is_same and self.is_untouched(result) else None

    def identify(self, fingerprint: str) -> None:
        self.fingerprint = fingerprint
        if self._settings is not None:
            self._check_fit()

    def match(self, fingerprint: str) -> list[Entry | None]:
        """The result and the checkpoint, if they are those of this very fit."""
        self.identify(fingerprint)
        ours = self._settings, fingerprint
        return [
            entry
            if entry and (entry.facts["settings"], entry.facts.get("fingerprint")) == ours
            else None
            for entry in (self._result, self._checkpoint)
        ]

    def final_stamp(self) -> str | None:
        """The stamp to store. Files may have been touched during the job, but not changed."""
        now = self._stamp_now()
        if now != self._stamp:
            try:
                is_same = self._fingerprint_now() == self.fingerprint
            except InputError:
                is_same = False
            if not is_same:  # What is stored of unfinished work may have read either version.
                sweep = self.store.sweep()
                self.store.drop("checkpoint", *["sweep"] * bool(sweep and not sweep.facts["asked"]))
                raise InputError(
                    "The input's files changed during the fit, so its result was not stored. Run it"
                    " again."
                )
            self._stamp = now
        return now if self._all_in_files else None

    def write_once(
        self, name: str, path: Path, options: object, write: Callable[[Path], object]
    ) -> None:
        """Write one of the result's outputs, unless this very one is there, untouched."""
        result, named = self.store.result(), self.store.latest()
        assert result is not None
        sweep = named.get("sweep", {}).get("facts", {}).get("asked")
        made_from = (
            named["result"]["folder"],
            sweep,
            result.facts.get("truth"),
            self._stamp,
            options,
        )
        written = result.facts.get("outputs", {})
        if not (
            self._all_in_files and path.exists() and written.get(name) == stamp([path], made_from)
        ):
            self.store.check_lease()
            write(path)
            self.store.amend_result(outputs=written | {name: stamp([path], made_from)})

    def restamp(self) -> None:
        """Note that the files as they now are have the result's input, to spare the next read."""
        if self._all_in_files:
            self.store.amend_result(stamp=self._stamp)
