"""Progress on stderr: a bar on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from dkmeans.fitting.events import Advanced, Began, Event, Iterated, Listener

_SECONDS_BETWEEN_LINES = 1.0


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


def _lines() -> Listener:
    step, printed = _Step(), 0.0

    def listen(event: Event) -> None:
        nonlocal printed
        step.note(event)
        if isinstance(event, Began) and not event.name.startswith(
            ("Pass", "Pool", "Finding start")
        ):
            click.echo(f"{time.strftime('%F %T')} {event.name}", err=True)
        pause = _SECONDS_BETWEEN_LINES * (1 if isinstance(event, Iterated) else 10)
        if (
            not isinstance(event, Began)
            and time.monotonic()
            - (printed if isinstance(event, Iterated) else max(printed, step.since))
            >= pause
        ):
            printed = time.monotonic()
            click.echo(f"{time.strftime('%F %T')} {step.began.name}: {step.figures()}", err=True)

    return listen


@contextmanager
def progress() -> Iterator[Listener]:
    if not sys.stderr.isatty():
        yield _lines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = TextColumn("{task.description}"), BarColumn(20), TextColumn("{task.fields[figures]}")
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        step, task = _Step(), bar.add_task("Starting", total=None, figures="")

        def listen(event: Event) -> None:
            step.note(event)
            bar.tasks[0].total = step.began.length  # `update` cannot set it back to unknown.
            bar.update(
                task, description=step.began.name, completed=step.done, figures=step.figures()
            )

        yield listen
