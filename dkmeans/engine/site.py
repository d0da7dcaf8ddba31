"""Where a job runs, and how much of the budget it has left."""

import functools
import math
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dkmeans.blocks import Needs
from dkmeans.engine.memory import UNMEASURED, Budget, Room, compiler_bytes, return_freed_memory
from dkmeans.engine.plan import BLOCK_BYTES, Worker, useful_threads
from dkmeans.engine.staging import Lines, Stash, evaluate, of_bands
from dkmeans.engine.threads import default_threads, map_on_threads
from dkmeans.errors import InputError
from dkmeans.sources import Lazy, Source, known_of
from dkmeans.sources.rasters import RasterPart

_SMALL_JOB_BYTES = 2**24
_TALL_BAND_BYTES = 8 * BLOCK_BYTES


def active_client() -> Any:
    """The current `distributed.Client`, if there is one and we are not inside one of its tasks."""
    if "distributed" not in sys.modules:
        return None
    from distributed import default_client, get_worker

    with suppress(ValueError):
        get_worker()
        return None
    with suppress(ValueError):
        return default_client()
    return None


class Site(ExitStack):
    """This process, and the cluster if there is one. Leaving it frees all that the job kept."""

    def __init__(self, budget: Budget, threads: int | None) -> None:
        super().__init__()
        self.budget, self._threads = budget, threads
        self._room: Room | None = None
        self.client: Any = None
        self.stopping: threading.Event | None = None  # Once it is set, no pass begins.

    @classmethod
    def within(cls, room: Room, stopping: threading.Event | None = None) -> Site:
        """A site for part of a job, on one thread and with no cluster."""
        site = cls(Budget(), 1)
        site._room, site.stopping = room, stopping
        return site

    @property
    def threads(self) -> int:
        return self._threads or default_threads()

    @property
    def room(self) -> Room:
        self._room = self._room or self.budget.room()
        return self._room

    def call(self, function: Callable[..., None], *arguments: Any) -> None:
        """Run one job on a worker, if the rows are on a cluster."""
        if self.client is None:
            function(*arguments)
        else:
            from dkmeans.engine.watch import watching

            future = self.client.submit(functools.partial(function, *arguments), pure=False)
            with watching(self.client, [future]):
                future.result()

    def check_output(self, path: Path, what: str = "the output") -> None:
        if self.client is not None:
            from dkmeans.engine.watch import check_output

            check_output(self.client, path, what)

    def _check_workers(self, *inputs: Source | Lazy | None) -> None:
        from dkmeans.engine.watch import await_workers, check_versions, check_visible

        await_workers(self.client)
        check_versions(self.client)
        for paths in (
            known_of(given).paths for given in inputs if given and not known_of(given).local
        ):
            for path in dict.fromkeys(paths[:1] + paths[-1:]):
                check_visible(self.client, path, f"the input {path}")

    def spend(self, size: float) -> None:
        """Count memory that this process holds until the job ends."""
        self._room = self.room.less(size)

    def expect_kernels(self, kernels: Iterable[Any]) -> None:
        """For work that can need much memory however few the rows, and maybe the compiler too."""
        if self.room.limit == UNMEASURED.limit:
            self._room = self.budget.room()
        self.spend(compiler_bytes(kernels))

    def worker(self, n_rows: int, needs: Needs, reads: bool, reserved: float) -> Worker:
        """This process as a worker, with no more threads than the job can use."""
        useful = n_rows if reads else useful_threads(n_rows, needs)
        return Worker(1 if useful == 1 else min(useful, self.threads), self.room.less(reserved))

    def settle(
        self, data: Source | Lazy, weights: Source | Lazy | None, subject: str = "sample_weight has"
    ) -> tuple[Source, Source | None]:
        """Choose the cluster or this process, and give lazy rows their numbers."""
        is_local = isinstance(data, Source) and data.local
        self.client = None if is_local else active_client()
        if self.client is not None:
            self._check_workers(data, weights)
        if (
            isinstance(data, Source)
            and self.budget.limit is None
            and data.n_rows * data.row_bytes < _SMALL_JOB_BYTES
        ):
            self._room = UNMEASURED
        source = self._numbered(data)
        if source.n_rows == 0:
            raise InputError("There are no rows in the input.")
        if weights is None:
            return source, None
        weights = self._numbered(weights)
        if weights.n_rows != source.n_rows:
            raise InputError(f"{subject} {weights.n_rows:,} values for {source.n_rows:,} rows.")
        return source, weights

    def _numbered(self, given: Source | Lazy) -> Source:
        if isinstance(given, Source):
            return self._restaged(given) if self.client is None and self._is_tall(given) else given
        if self.client is not None:
            from dkmeans.engine.cluster import persist

            return persist(self.client, given)
        array = given.array
        chunk_bytes = math.prod(array.chunksize) * array.dtype.itemsize
        chunk_bytes, size = (math.nan, math.nan) if given.is_sparse else (chunk_bytes, array.nbytes)
        # A task holds a chunk's inputs, the chunk and its copy. An unknown size gets a guess.
        in_flight = 3 * (4 * BLOCK_BYTES if math.isnan(chunk_bytes) else chunk_bytes)
        if 2 * chunk_bytes > self.room.free:
            raise self.room.refusal(
                2 * chunk_bytes, f"for the program and chunks of {chunk_bytes / 1e6:,.3g} MB"
            )
        threads = min(max(int(self.room.free / 2 / max(in_flight, 1)), 1), self.threads)
        stash = self._stash(size)
        source = evaluate(given, stash, threads)
        self.spend(stash.used)
        return source

    def _stash(self, size: float) -> Stash:
        """Room for `size` bytes (NaN: unknown). What cannot all fit goes straight to disk."""
        allowance = self.room.free / 2 - BLOCK_BYTES
        return Stash(0 if size > allowance else allowance, self)

    def _is_tall(self, source: Source) -> bool:
        """Whether chunks lie side by side, so that one's rows are too many to read at once."""
        band, most = source.grain * source.row_bytes, self.room.free / 4
        return band > 2 * source.tile_bytes > 0 and band > (
            most if source.grid else min(_TALL_BAND_BYTES, most)
        )

    def _restaged(self, source: Source) -> Source:
        """Decode each chunk once, into files from which any rows can be read."""
        tile, length = source.tile_bytes, 1
        if not all(hasattr(part, "tiles") for part in source.parts):
            return source
        if isinstance(first := source.parts[0], RasterPart):
            tile, length = first.tile_size()
        if 4 * tile > self.room.free or (length > 1 and len(source.parts) > 1):
            return source
        stash = self._stash(source.n_rows * source.row_bytes)
        threads = min(max(int(self.room.free / 8 / tile), 1), self.threads)
        bands = [
            map_on_threads(lambda read: stash.put(read(), source.dtype), band, threads)
            for part in source.parts
            for band in part.tiles()
        ]
        self.spend(stash.used)
        return_freed_memory()
        staged = of_bands(source, bands)
        if length == 1:
            return staged
        parts = [Lines(part, length) for part in staged.parts]
        return replace(staged.with_parts(parts, [n * length for n in staged.lengths]), grain=length)
