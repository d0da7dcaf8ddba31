"""Progress on stderr: a bar on a terminal, and plain lines elsewhere."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from dkmeans.fitting.events import Advanced, Began, Event, Iterated, Listener

_SECONDS_BETWEEN_LINES, _LONGEST_SILENCE = 1.0, 10.0
_FREQUENT = ("Pass", "Pool", "Finding start")
_COMPILING = "Compiling kernels for this CPU. They are kept, so this wait comes once."


class _Step:
    """The step that is running, and the latest inertia."""

    def __init__(self) -> None:
        self.began, self.since, self.done = Began("Starting"), time.monotonic(), 0
        self.inertia: float | None = None

    def note(self, event: Event) -> None:
        if isinstance(event, Began):
            self.began, self.since, self.done = event, time.monotonic(), 0
        elif isinstance(event, Advanced):
            self.done += event.length
        else:
            self.inertia = event.inertia

    def figures(self) -> str:
        rate = self.done / max(time.monotonic() - self.since, 1e-6)
        left = max((self.began.length or 0) - self.done, 0)
        counted = f"{self.done:,} of {self.began.length} {self.began.unit}"
        parts = [f"{rate:,.0f} rows/s" if self.began.unit == "rows" else counted] if rate else []
        parts += [] if self.inertia is None else [f"objective {self.inertia:.7g}"]
        parts += [f"{left / rate:,.0f} s left"] if rate and left else []
        return ", ".join(parts)


@contextmanager
def _lines() -> Iterator[Listener]:
    step, printed, iterated, ended = _Step(), time.monotonic(), 0.0, threading.Event()

    def say(text: str) -> None:
        nonlocal printed
        printed = time.monotonic()
        print(f"{time.strftime('%F %T')} {text}", file=stream, flush=True)

    def listen(event: Event) -> None:
        nonlocal iterated
        step.note(event)
        if isinstance(event, Began) and not event.name.startswith(_FREQUENT):
            say(event.name)
        if isinstance(event, Iterated) and time.monotonic() - iterated >= _SECONDS_BETWEEN_LINES:
            iterated = time.monotonic()
            say(f"{step.began.name}: {step.figures()}")

    def break_silence() -> None:
        while not ended.wait(printed + _LONGEST_SILENCE - time.monotonic()):
            if (now := time.monotonic()) - printed >= _LONGEST_SILENCE:
                figures = step.figures() if step.done else f"{now - step.since:,.0f} s so far"
                say(f"{step.began.name}: {figures}")

    stream = sys.stderr
    (watcher := threading.Thread(target=break_silence, daemon=True)).start()
    try:
        yield listen
    finally:
        ended.set()
        watcher.join()


@contextmanager
def progress() -> Iterator[Listener]:
    from dkmeans.fitting.compiling import on_first_compile

    with (
        _bar() if sys.stderr.isatty() else _lines() as listener,
        on_first_compile(lambda: print(_COMPILING, file=sys.stderr, flush=True)),
    ):
        yield listener


@contextmanager
def _bar() -> Iterator[Listener]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}"),
        BarColumn(20),
        TimeElapsedColumn(),
        TextColumn("{task.fields[figures]}"),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        step, task = _Step(), bar.add_task("Starting", total=None, figures="")

        def listen(event: Event) -> None:
            step.note(event)
            bar.tasks[0].total = step.began.length  # `update` cannot set it back to unknown.
            bar.update(
                task, description=step.began.name, completed=step.done, figures=step.figures()
            )

        yield listen
