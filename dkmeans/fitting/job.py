"""What every step of one call shares: its opened input, where it runs, and its run store."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dkmeans.blocks import Needs
from dkmeans.engine import Budget, Site
from dkmeans.engine.memory import return_freed_memory
from dkmeans.fitting.events import Began, Listener
from dkmeans.fitting.methods import has_sparse_kernels
from dkmeans.fitting.opening import Screened, located, open_rows, reading_of, screened
from dkmeans.fitting.prepare import Prepared, fingerprint_of, prepare
from dkmeans.fitting.settings import Settings
from dkmeans.sources import Lazy, Source, known_of
from dkmeans.sources.files import are_paths, list_files
from dkmeans.sources.opening import paths_of
from dkmeans.sources.places import locate

if TYPE_CHECKING:
    from dkmeans.fitting.resume import Run


class Job(ExitStack):
    """`features` are those that the input must have. Leaving the job frees all that it held."""

    def __init__(
        self,
        data: Any,
        weights: Any,
        settings: Settings,
        listener: Listener | None = None,
        owns_process: bool = False,
        features: Sequence[str] | None = None,
        truth: Any = None,
    ) -> None:
        super().__init__()
        self.data, self._weights, self._settings, self.listener = data, weights, settings, listener
        named = None if features is None or settings.columns else tuple(features)
        self.reading = reading_of(settings, weights, truth, features=named)
        self.site = Site(Budget(settings.memory_limit, owns_process), settings.n_threads)
        self._held: tuple[Source, Source | None] | None = None

    def __exit__(self, *details: Any) -> Any:
        if "_inputs" in self.__dict__:
            located(details[1], *self._inputs)
        try:
            self.site.close()  # First, so that no task writes to a store that we have let go.
        finally:
            super().__exit__(*details)

    @cached_property
    def _inputs(self) -> tuple[Source | Lazy, Source | Lazy | None]:
        return open_rows(self.data, self._weights, self.reading)

    @property
    def opened(self) -> Source | Lazy:
        return self._inputs[0]

    @property
    def known(self) -> Source:
        return known_of(self.opened)

    @cached_property
    def run(self) -> Run | None:
        if self._settings.checkpoint is None:
            return None
        from dkmeans.fitting.resume import Run

        # A path may name one of several arrays in a file.
        inner = [str(given) for given in (self.data, self._weights) if are_paths(given)]
        run = Run(self._settings, *self.files, (self.reading, inner), self._fingerprint_now)
        self.callback(run.store.close)
        return run

    @cached_property
    def files(self) -> tuple[Sequence[Path], bool]:
        """The input's files, and whether they are all of it. Text is not parsed just for this."""
        files = list_files(self.data) if are_paths(self.data) else []
        if files and files[0].kind == "text":
            from dkmeans.sources.tables.text import column_names

            names = column_names(files[0], self.reading.text)
            if self._weights is None or (isinstance(self._weights, str) and self._weights in names):
                return paths_of(files), True
        rows, weights = (given and known_of(given) for given in self._inputs)
        assert rows is not None
        if weights is None or (rows.table and str(self._weights) in rows.table.names):
            return rows.paths, bool(rows.paths)
        return rows.paths + weights.paths, bool(rows.paths and weights.paths)

    def _fingerprint_now(self) -> str:
        again = self._screened(*open_rows(self.data, self._weights, self.reading))
        return fingerprint_of(self.site, again.rows, again.weights)

    def _screened(self, data: Source | Lazy, weights: Source | Lazy | None) -> Screened:
        source, weights = self.site.settle(data, weights)
        if self._settings.checkpoint is not None:
            self.site.check_output(locate(self._settings.checkpoint))
        source = source.kept_sparse() if has_sparse_kernels(self._settings) else source
        return screened(self.site, source, weights, self.listener)

    @cached_property
    def settled(self) -> Screened:
        """The rows, with numbers, and their weights."""
        return self._screened(*self._inputs)

    def prepare(
        self, settings: Settings, sample_size: int | None = None, needs: Needs | None = None
    ) -> Prepared:
        """Survey the input. Rows that this loads into memory serve later steps too."""
        source, weights = self._held or self.settled[:2]
        is_widened = bool(sample_size) and source.keeps_sparse  # A sweep has no sparse kernels.
        source = replace(source, keeps_sparse=False) if is_widened else source
        prepared = prepare(self.site, source, weights, settings, self.listener, sample_size, needs)
        if is_widened:
            return prepared
        self._held = prepared.engine.source, prepared.engine.weights
        return prepared

    def release(self) -> None:
        """Free the rows that were loaded or staged."""
        self.site.close()
        self._held = None
        self.__dict__.pop("settled", None)
        return_freed_memory()

    def tell(self, name: str, count: int | None = None, unit: str = "rows") -> None:
        if self.listener is not None:
            self.listener(Began(name, count, unit))
