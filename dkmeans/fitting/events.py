"""What a job tells its listener. Events may come from any thread."""

from collections.abc import Callable
from typing import NamedTuple


class Began(NamedTuple):
    """A step has begun. If it is a pass over the input, `n_rows` is its length."""

    name: str
    n_rows: int | None = None


class Advanced(NamedTuple):
    n_rows: int


class Iterated(NamedTuple):
    """A pass has ended, and its checkpoint, if any, is stored."""

    start: int
    iteration: int
    inertia: float


Event = Began | Advanced | Iterated
Listener = Callable[[Event], None]
