"""The budget, threads, workers and disk of a job, as an algorithm sees them."""

import functools
import shutil
import tempfile
import uuid
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dkmeans.blocks import Needs, Screening, Shelf
from dkmeans.engine import Engine, Site, fan_out
from dkmeans.engine.threads import map_on_threads
from dkmeans.fitting.events import Advanced
from dkmeans.fitting.job import Job
from dkmeans.kernels.arrays import Floats, Longs
from dkmeans.sources import Source


class _RowNumbers:
    """A part whose one column is each row's number."""

    def __getitem__(self, rows: slice) -> Floats:
        return np.arange(rows.start, rows.stop, dtype=np.float64)


def _numbered(work: Callable[[Any], Any], _site: Site, item: tuple[int, Any]) -> tuple[int, Any]:
    return item[0], work(item[1])


class JobHost:
    def __init__(self, job: Job, engine: Engine) -> None:
        self.job, self.site, self.engine = job, job.site, engine
        self._whole: Engine | None = None
        self._shelves: dict[str, Shelf] = {}
        self._shelved = 0.0  # Bytes, in memory.
        self._n_other_reads = 0

    @property
    def n_reads(self) -> int:
        own = self.engine.n_reads + (self._whole.n_reads if self._whole else 0)
        return own + self._n_other_reads

    @property
    def _taken(self) -> float:
        return self.engine.reserved + self.engine.kept_here + self._shelved

    @property
    def spare(self) -> float:
        return self.site.room.free - self._taken

    @property
    def threads(self) -> int:
        return self.site.threads

    def require(self, size: float, what_for: str) -> None:
        if size > self.spare:
            raise self.site.room.refusal(size + self._taken, what_for)

    def on_threads[Item, Value](
        self, work: Callable[[Item], Value], items: Sequence[Item]
    ) -> list[Value]:
        return map_on_threads(work, items, self.threads) if items else []

    def spread[Item, Value](
        self, name: str, work: Callable[[Item], Value], items: Sequence[Item], size: float
    ) -> list[Value]:
        self.job.tell(name, len(items), "parts")
        tell = self.job.listener or (lambda _event: None)

        def told(item: Item) -> Value:
            result = work(item)
            tell(Advanced(1))
            return result

        if self.site.client is None:
            self.require(size, "for the program, and one part of its work")
            return map_on_threads(told, items, min(int(self.spare // size), self.threads))
        results: dict[int, Value] = {}
        each = functools.partial(_numbered, work)
        with closing(fan_out(self.site, each, list(enumerate(items)), size, 1)) as batches:
            for batch in batches:
                results.update(batch)
                tell(Advanced(len(batch)))
        return [results[number] for number in range(len(items))]

    def shelf(self, size: float, name: str = "") -> Shelf:
        if name not in self._shelves:
            shelf = self.job.run.store.shelf(name) if self.job.run else self._temporary_shelf(size)
            self._shelves[name := shelf.name] = shelf
        return self._shelves[name]

    def _temporary_shelf(self, size: float) -> Shelf:
        from dkmeans.store.shelves import FolderShelf, MemoryShelf

        if self.site.client is None and size < 0.6 * self.spare:
            self._shelved += size
            return MemoryShelf()
        import dask.config

        parent = Path(dask.config.get("temporary-directory", None) or tempfile.gettempdir())
        folder = parent.absolute() / f"dkmeans-{uuid.uuid4().hex}"
        folder.mkdir(0o700, parents=True)
        self.job.callback(shutil.rmtree, folder, ignore_errors=True)
        self.site.check_output(folder, "the job's scratch folder (a checkpoint would hold it)")
        return FolderShelf(folder, outlives=False)

    def every_row(self) -> tuple[Engine, Screening | None]:
        screened = self.job.settled
        if not screened.rows.left_out:
            return self.engine, None
        assert screened.whole.screen is not None
        if self._whole is None:
            self.engine.forget()
            needs = self.engine.needs._replace(keeps_rows=False, memo_per_row=0, block_copies=2)
            unscreened = replace(screened.whole, screen=None)
            self._whole = Engine(
                self.site, unscreened, screened.weights, needs, self.engine.reserved
            )
            self._whole.on_rows = self.engine.on_rows
            self.site.callback(self._whole.close)
        return self._whole, screened.whole.screen.apply

    def input_numbers(self, numbers: Longs) -> Longs:
        rows = self.job.settled.rows
        if not rows.left_out:
            return numbers
        counting = Source((_RowNumbers(),), (0, rows.edges[-1]), 1, np.dtype(np.float64))
        with closing(Engine(self.site, rows, counting, Needs(0, keeps_rows=False))) as engine:
            found = engine.take(numbers)[1].astype(np.int64)
            self._n_other_reads += engine.n_reads
        return found
