"""The row blocks that algorithms fold over."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from itertools import groupby
from typing import Any

import numpy as np

from dkmeans.blocks import Block, Memo, Needs, Stage
from dkmeans.engine.memory import return_freed_memory
from dkmeans.engine.plan import Plan, WorkersReplaced, make_plan
from dkmeans.engine.site import Site
from dkmeans.engine.staging import Gathered
from dkmeans.engine.tasks import Wanted
from dkmeans.engine.threads import Threads
from dkmeans.kernels.arrays import Array, Floats, Longs
from dkmeans.sources import Source, of_array

_WORTH_TRIMMING = 2**24
_JOINED_BYTES = 2**22


class _Collect:
    """The stage that keeps every block."""

    def chunk(self, block: Block, so_far: list[Block] | None, memo: Memo | None) -> list[Block]:
        (blocks := so_far or []).append(block)
        return blocks

    def combine(self, first: list[Block], second: list[Block]) -> list[Block]:
        return first + second


def _joined(blocks: list[Block]) -> list[Block]:
    """Fewer blocks, since each costs every pass a fraction of a millisecond."""
    n_rows = _JOINED_BYTES // blocks[0].rows[0].nbytes + 1
    return [Block.joined(run) for _, run in groupby(blocks, lambda b: b.first_row // n_rows)]


class Engine:
    """A source with a plan for it. `n_reads` counts the passes that did not find it in memory."""

    def __init__(
        self,
        site: Site,
        source: Source,
        weights: Source | None,
        needs: Needs,
        reserved: float = 0,
        is_local: bool = False,
    ) -> None:
        self.site, self.source, self.weights = site, source, weights
        self.reserved = reserved  # Bytes of this process's budget that are for other uses.
        self.n_rows, self.n_columns = source.n_rows, source.n_columns
        self.on_rows: Callable[[int], None] | None = None  # Told of each finished task's rows.
        self.n_reads = 0
        self._client = None if is_local else site.client
        self._runner: Any = None
        self._is_warm = False
        self.replan(needs)

    @property
    def plan(self) -> Plan:
        plan: Plan = self._runner.plan
        return plan

    @property
    def is_direct(self) -> bool:
        """Whether the rows and weights are in this process's memory, ready for the kernels."""
        return self.source.is_direct and (self.weights is None or self.weights.is_direct)

    @property
    def kept_here(self) -> int:
        """The bytes that tasks may keep in this process."""
        return 0 if self._client else sum(span.keep.size for span in self.plan.spans)

    def replan(self, needs: Needs) -> None:
        """Plan for other needs. What tasks kept is lost."""
        site, source = self.site, self.source
        if source.keeps_sparse:  # Such rows have no codes or bounds, and their zeros cost nothing.
            work = needs.work_per_row * source.width / source.n_columns
            needs = needs._replace(
                memo_per_row=min(needs.memo_per_row, 8), scratch=0, work_per_row=work
            )
        self.close()
        self.needs, self._is_warm = needs, self._is_warm and source.is_direct
        if self._client is None:
            worker = site.worker(self.n_rows, needs, bool(source.tile_bytes), self.reserved)
            self._runner = Threads(
                make_plan(source, self.weights, needs, [worker], Threads.task_nanoseconds)
            )
            return
        from dkmeans.engine.cluster import Cluster, find_workers, homes_of

        needs = needs._replace(between_passes=0)
        workers = find_workers(self._client, site.budget)
        homes = homes_of(self._client, source, list(workers))
        plan = make_plan(
            source, self.weights, needs, list(workers.values()), Cluster.task_nanoseconds, homes
        )
        self._runner = Cluster(plan, self._client, list(workers))

    def forget(self) -> None:
        """Free what tasks in this process have kept."""
        for span in self.plan.spans:
            span.keep.blocks, span.keep.memos = [], {}
        if self.kept_here > _WORTH_TRIMMING:
            return_freed_memory()

    def trim(self) -> None:
        """Hand back the memory that blocks in flight have left free."""
        if not self.plan.is_resident:
            return_freed_memory()

    def close(self) -> None:
        if self._runner is not None:
            self._runner.close()
            self._runner = None

    def load_if_it_fits(self) -> None:
        """Read the rows into this process, where tasks need not follow the source's chunks."""
        if self._client is not None or self.source.is_direct or not self.plan.is_resident:
            return
        blocks = sorted(self.fold(_Collect()), key=lambda block: block.first_row)
        size = sum(block.rows.nbytes + block.weights.nbytes for block in blocks)
        is_crumbled = size < _JOINED_BYTES / 4 * (len(blocks) - 1) and not self.source.keeps_sparse
        if is_crumbled and 2 * size < self.site.room.free - self.reserved:
            blocks = _joined(blocks)
            self.forget()
        self.source = self.source.with_blocks([block.rows for block in blocks])
        if self.weights is not None:
            template = of_array(np.zeros(0), (0, 1))
            self.weights = template.with_blocks([block.weights for block in blocks])
        self.site.spend(size)
        self.replan(self.needs)

    def fold[Partial](
        self, stage: Stage[Block, Partial] | None, gathered: Gathered | None = None
    ) -> Partial:
        """Run one pass, and fill `gathered` on the way."""
        result: Partial = self._run(stage, gathered, is_pass=True)
        self._is_warm = True
        return result

    def _run(
        self, stage: Stage[Block, Any] | None, gathered: Gathered | None, is_pass: bool
    ) -> Any:
        """Run every span; or if it is no pass, those that have rows to be gathered."""
        if self.site.stopping is not None and self.site.stopping.is_set():
            raise CancelledError
        wanted = None if gathered is None else Wanted(gathered.numbers, gathered.receive)
        while True:
            if self._client is not None and self._runner.is_outdated():
                self.replan(self.needs)
            spans = self.plan.spans
            if wanted and not is_pass:
                spans = [span for span in spans if len(span.share(wanted.numbers))]
            is_read = is_pass or (len(spans) == len(self.plan.spans) and not self.source.is_direct)
            self.n_reads += is_read and not (self._is_warm and self.plan.is_resident)
            try:
                return self._runner.run(stage, spans, wanted, self.on_rows if is_pass else None)
            except WorkersReplaced:
                continue

    def take(self, numbers: Longs) -> tuple[Array, Floats]:
        sources = [source for source in (self.source, self.weights) if source is not None]
        if self.is_direct and all(len(source.parts) == 1 for source in sources):
            rows, *weights = (source.parts[0].take(numbers, axis=0) for source in sources)
            return rows, weights[0].astype(np.float64).reshape(-1) if weights else np.zeros(0)
        gathered = Gathered(numbers, self.source, self.weights is not None, None)
        self._run(None, gathered, is_pass=False)
        return gathered.rows, gathered.weights
