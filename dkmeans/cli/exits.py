"""Turn errors and signals into messages and exit codes."""

import os
import signal
import sys
import threading
import traceback
from types import FrameType
from typing import Any

import click

from dkmeans.errors import (
    ClusterError,
    DriftError,
    EmptyClusterError,
    Error,
    RunHeldError,
    is_store_error,
)

_CODES: dict[Any, int] = {
    RunHeldError: 75,
    (ClusterError, DriftError, EmptyClusterError, OSError): 1,
    Error: 2,
}


class _Stopped(BaseException):
    """A signal asked us to stop. Libraries that catch Exception let it through."""


def _stop(number: int, frame: FrameType | None) -> None:
    modules = (each.f_globals.get("__name__", "") for each, _ in traceback.walk_stack(frame))
    if any(name.startswith(("numba.", "llvmlite.")) for name in modules):
        # An exception there can leave a lock held, for which our other threads would wait for ever.
        threading.Timer(0.05, os.kill, [os.getpid(), number]).start()
        return
    raise _Stopped(signal.Signals(number))


class Commands(click.Group):
    """A group whose commands show no traceback for a user's mistake."""

    def invoke(self, ctx: click.Context) -> Any:
        before = {
            number: signal.signal(number, _stop) for number in (signal.SIGINT, signal.SIGTERM)
        }
        try:
            return super().invoke(ctx)
        except _Stopped as stopped:
            (received,) = stopped.args
            click.echo(f"Stopped by {received.name}. Run the same command to resume.", err=True)
            sys.exit(128 + received)
        except BrokenPipeError:
            raise  # Click ends quietly.
        except Exception as error:
            if not (isinstance(error, Error | OSError) or is_store_error(error)):
                raise
            click.echo(f"Error: {error}", err=True)
            sys.exit(next((code for kinds, code in _CODES.items() if isinstance(error, kinds)), 1))
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
