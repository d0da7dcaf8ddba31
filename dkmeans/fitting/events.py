"""What a job tells its listener. Events may come from any thread."""

from collections.abc import Callable
from typing import NamedTuple


class Began(NamedTuple):
    """A step has begun, with its length in some unit if that is known."""

    name: str
    length: int | None = None
    unit: str = "rows"


class Advanced(NamedTuple):
    length: int


class Iterated(NamedTuple):
    """A pass has ended, and its checkpoint, if any, is stored."""

    start: int
    iteration: int
    inertia: float


Event = Began | Advanced | Iterated
Listener = Callable[[Event], None]
