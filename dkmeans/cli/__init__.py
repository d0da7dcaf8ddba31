"""The command line. Libraries load inside the commands, so that `--help` is quick."""

from dkmeans.cli.commands import main

__all__ = ["main"]
