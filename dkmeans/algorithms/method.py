"""What the fit asks of a method other than k-means, and what it gives it."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, ClassVar, NamedTuple

import numpy as np

from dkmeans.algorithms.measure import Labeller
from dkmeans.algorithms.sample import sample_size
from dkmeans.algorithms.space import Space
from dkmeans.algorithms.starts import Starts
from dkmeans.algorithms.tally import Ledger
from dkmeans.blocks import Host, Needs, RowBlocks
from dkmeans.kernels.arrays import Array, Floats

# All that a checkpoint holds of a start. It may have a `history` of objectives. The last one has
# `centers`, a `stop_reason`, and if starts are compared a `cost`; the model keeps the rest.
State = dict[str, Array]


class Scene(NamedTuple):
    """The surveyed input, and where the work on it runs."""

    host: Host
    starts: Starts
    init: str | Floats

    @property
    def rows(self) -> RowBlocks:
        return self.starts.whole.rows

    @property
    def ledger(self) -> Ledger:
        return self.starts.whole.ledger

    @property
    def space(self) -> Space:
        return self.ledger.space


class Method(ABC):
    """A subclass is a dataclass, whose fields are settings of the same names."""

    doing: ClassVar[str] = "Finding a start"  # Until a state has a history.
    kernels: ClassVar[tuple[Any, ...]] = ()  # Some of its own, which every fit compiles.
    takes_means: ClassVar[bool] = False  # Whether its `centers` only stand in for the means.

    @abstractmethod
    def n_seeds(self, n_rows: int) -> int:
        """The most centres that it finds on the sample."""

    def sample_size(self, n_rows: int, n_columns: int) -> int:
        return sample_size(n_rows, n_columns, self.n_seeds(n_rows))

    @abstractmethod
    def needs(self, n_rows: int, n_columns: int) -> Needs: ...

    @abstractmethod
    def steps(self, scene: Scene, seed: int, state: State) -> Iterator[State]:
        """Go on from a state, which is empty at first, and yield each that is worth keeping."""

    @abstractmethod
    def labeller(self, centers: Floats, space: Space, extra: State) -> Labeller: ...

    def own_labeller(self, scene: Scene, state: State) -> Labeller:
        """For the rows of the fit."""
        return self.labeller(state["centers"], scene.space, state)


def ended(reason: str, centers: Array, **more: Any) -> State:
    state = {"stop_reason": reason, "centers": np.asarray(centers, np.float64)} | more
    return {name: np.asarray(value) for name, value in state.items()}


@functools.cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  # It has a BLAS of its own.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """LAPACK's rounding depends on how many threads it has."""
    limited: AbstractContextManager[Any] = _libraries().limit(limits=1, user_api="blas")
    return limited
