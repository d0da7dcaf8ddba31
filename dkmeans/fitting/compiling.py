"""Say when kernels are being compiled, which is a long wait that comes once."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from numba.core import event


class _Once(event.Listener):  # type: ignore[misc]
    def __init__(self, say: Callable[[], None]) -> None:
        self._waiting = [say]

    def on_start(self, _event: Any) -> None:
        while self._waiting:
            self._waiting.pop()()

    def on_end(self, _event: Any) -> None:
        pass


def on_first_compile(say: Callable[[], None]) -> AbstractContextManager[Any]:
    listening: AbstractContextManager[Any] = event.install_listener("numba:compile", _Once(say))
    return listening
