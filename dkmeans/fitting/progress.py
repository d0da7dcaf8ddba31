"""How far a fit's starts have got: all that a checkpoint holds."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from dkmeans.algorithms.lloyd import Lloyd, State
from dkmeans.fitting.model import Solution, prefixed, restored_history, under
from dkmeans.kernels.arrays import padded

if TYPE_CHECKING:
    from dkmeans.store.records import Entry


@dataclass
class Progress:
    """Starts are numbered from 0. Each is running, has ended, or has yet to begin."""

    running: dict[int, State] = field(default_factory=dict)
    inertias: dict[int, float] = field(default_factory=dict)  # Of those that have ended.
    best: Solution | None = None
    best_start: int = -1

    @property
    def n_begun(self) -> int:
        return len(self.running) + len(self.inertias)

    @property
    def iteration(self) -> int:
        """Of the first start that is running, or else of the best."""
        first: State | Solution | None = (
            self.running[min(self.running)] if self.running else self.best
        )
        return len(first.history) if first else 0

    def update(self, start: int, state: State, renumbers: bool) -> None:
        if state.stop_reason is None:
            self.running[start] = state
            return
        del self.running[start]
        solution = Solution.of(state, renumbers)
        self.inertias[start] = solution.inertia
        if self.best is None or (solution.cost, start) < (self.best.cost, self.best_start):
            self.best, self.best_start = solution, start

    def entry(self, **more_facts: Any) -> Entry:
        from dkmeans.store.records import Entry

        best, arrays = self.best.stored() if self.best else (None, {})
        for start, state in self.running.items():
            columns = state.tally.ledger.space.n_columns
            own = {
                "centers": state.centers[:, :columns],
                "anchors": state.tally.anchors[:, :columns],
                "history": np.array(state.history).reshape(-1, 2),
            }
            arrays |= prefixed(f"{start}.", own | prefixed("extra.", state.extra))
        facts = {
            "running": [[start, state.gain] for start, state in self.running.items()],
            "inertias": list(self.inertias.items()),
            "best": best,
            "best_start": self.best_start,
            "iteration": self.iteration,
        }
        return Entry(facts | more_facts, arrays)

    @classmethod
    def from_entry(cls, entry: Entry, algorithm: Lloyd) -> Progress:
        facts, arrays = entry
        running = {}
        for start, gain in facts["running"]:
            own = under(f"{start}.", arrays)
            state = algorithm.start(padded(own["centers"]), padded(own["anchors"]))
            history = restored_history(own["history"])
            running[start] = state._replace(extra=under("extra.", own), history=history, gain=gain)
        best = Solution.restored(facts["best"], arrays) if facts["best"] else None
        return cls(running, dict(facts["inertias"]), best, facts["best_start"])
