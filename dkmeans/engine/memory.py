"""How much memory a job may use in this process."""

import ctypes
import math
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from dkmeans.errors import BudgetError
from dkmeans.kernels.assign import assign
from dkmeans.kernels.jit import needs_compiling

_STILL_TO_LOAD = 96 * 2**20  # The kernels, and libraries that a job has yet to import.
_COMPILER_BYTES = 96 * 2**20
_ARROW_BYTES = 24 * 2**20  # Its readers' code, and what its allocator keeps.
_PANDAS_BYTES = 64 * 2**20  # Arrow imports it, once it converts an array.
_DEFAULT_SHARE = 0.6


def compiler_bytes(kernels: Iterable[Any]) -> int:
    """What compiling these will take, beyond what a budget expects for k-means' own."""
    return _COMPILER_BYTES * (any(map(needs_compiling, kernels)) and not needs_compiling(assign))


class Budget(NamedTuple):
    """A limit on a process's resident memory.

    A program that calls us may already hold more than its limit, through no fault of the job.
    So only for a process that is ours (`owns_process`) does all that it holds count; otherwise
    it counts for at most half of the limit.
    """

    limit: int | None = None
    owns_process: bool = False

    def room(self) -> Room:
        import psutil

        resident = psutil.Process().memory_info().rss
        held = resident + _STILL_TO_LOAD + _COMPILER_BYTES * needs_compiling(assign)
        if "pyarrow.parquet" in sys.modules:
            held += _ARROW_BYTES + _PANDAS_BYTES * ("pandas" not in sys.modules)
        if self.limit is not None:
            return Room(self.limit, held, self.owns_process)
        free = min(
            [psutil.virtual_memory().available, *(limit - resident for limit in cgroup_limits())]
        )
        return Room(held + int(_DEFAULT_SHARE * free), held, is_strict=True)


class Room(NamedTuple):
    """A limit, and how much of it is taken before the job starts."""

    limit: float
    held: int
    is_strict: bool
    owner: str = "the memory budget"
    spent: float = 0  # By the job, for good.

    @property
    def free(self) -> float:
        return (
            self.limit
            - self.spent
            - (self.held if self.is_strict else min(self.held, self.limit / 2))
        )

    def less(self, size: float) -> Room:
        return self._replace(spent=self.spent + size)

    def refusal(self, size: float, what_for: str) -> BudgetError:
        size += self.spent
        needed = size + (self.held if self.is_strict else min(self.held, size))
        return BudgetError(
            f"Too little memory: {self.owner} allows {self.limit / 1e6:,.4g} MB, and this job needs"
            f" at least {math.ceil(1.03 * needed / 1e6) + 4} MB ({what_for}). Raise memory_limit"
            " (--memory-limit)."
        )


UNMEASURED = Room(2**40, 0, True)  # For jobs too small to be worth a look at the machine.


def return_freed_memory(above: float = 0) -> None:
    """glibc keeps freed blocks for reuse, which would count against the budget twice."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        import psutil

        if psutil.Process().memory_info().rss > above:
            trim(0)
            if arrow := sys.modules.get("pyarrow"):
                arrow.default_memory_pool().release_unused()


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """The memory limits of this process's control groups and their parents, v1 and v2."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        relative = Path(group.lstrip("/"))
        for folder in (relative, *relative.parents):
            file = root / "sys/fs/cgroup" / controllers / folder / name
            if file.exists() and (text := file.read_text().strip()).isdigit():
                yield int(text)
