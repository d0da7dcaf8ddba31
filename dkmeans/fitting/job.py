"""What every step of one call shares: its opened input, where it runs, and its run store."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dkmeans.engine import Budget, Site
from dkmeans.fitting.events import Began, Listener
from dkmeans.fitting.prepare import Prepared, fingerprint_of, prepare
from dkmeans.fitting.settings import Settings
from dkmeans.sources import Lazy, Source, open_source, open_weights

if TYPE_CHECKING:
    from dkmeans.fitting.resume import Run


class Job(ExitStack):
    """`columns` are those of a table to use, in that order. Leaving it frees all that it held."""

    def __init__(
        self,
        data: Any,
        weights: Any,
        settings: Settings,
        listener: Listener | None = None,
        owns_process: bool = False,
        columns: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        self._given, self._settings = (data, weights, columns), settings
        self.listener = listener
        self.opened, self.opened_weights = self._open()
        self.known = self.opened.template if isinstance(self.opened, Lazy) else self.opened
        self.site = Site(Budget(settings.memory_limit, owns_process), settings.n_threads)
        self._held: tuple[Source, Source | None] | None = None

    def __exit__(self, *details: Any) -> Any:
        try:
            self.site.close()  # First, so that no task writes to a store that we have let go.
        finally:
            super().__exit__(*details)

    def _open(self) -> tuple[Source | Lazy, Source | Lazy | None]:
        (data, weights, columns), absent = self._given, self._settings.absent_chunks
        opened = open_source(data, absent, columns)
        return opened, None if weights is None else open_weights(weights, absent)

    @cached_property
    def run(self) -> "Run | None":
        if self._settings.checkpoint is None:
            return None
        from dkmeans.fitting.resume import Run

        run = Run(self._settings, self.opened, self.opened_weights, self._fingerprint_now)
        self.callback(run.store.close)
        return run

    def _fingerprint_now(self) -> str:
        return fingerprint_of(self.site, *self._open())

    @cached_property
    def settled(self) -> tuple[Source, Source | None]:
        """The rows, with numbers, and their weights."""
        return self.site.settle(self.opened, self.opened_weights)

    def prepare(self, settings: Settings, sample_size: int | None = None) -> Prepared:
        """Survey the input. Rows that this loads into memory serve later steps too."""
        source, weights = self._held or self.settled
        prepared = prepare(self.site, source, weights, settings, self.listener, sample_size)
        self._held = prepared.engine.source, prepared.engine.weights
        return prepared

    def tell(self, name: str, count: int | None = None, unit: str = "rows") -> None:
        if self.listener is not None:
            self.listener(Began(name, count, unit))
