"""Large inputs, and the peak memory of the processes that read them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import zarr

from tests.helpers import IS_SOAK

BUDGET = 500_000_000
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
# VmHWM, since getrusage's peak carries over from the parent.
MEASURED = """
import atexit, re, sys
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(peak(), file=sys.stderr))
from dkmeans.cli import main
main()
"""


def fit_and_peak(*arguments, command="fit"):
    line = [sys.executable, "-c", MEASURED, command, *map(str, arguments), "--json"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), 1024 * int(done.stderr.split()[-1])


def peak_of(pid):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def repeated_zarr(path, rows, n_chunks):
    """An array whose chunks are links to one file."""
    shape = n_chunks * len(rows), rows.shape[1]
    zarr.create_array(path, shape=shape, chunks=rows.shape, dtype=rows.dtype)[: len(rows)] = rows
    for chunk in range(1, n_chunks):
        (path / f"c/{chunk}").mkdir()
        (path / f"c/{chunk}/0").hardlink_to(path / "c/0/0")
    return path


def ways(usual):
    """scripts/soak runs both."""
    return ["threads", "workers"] if IS_SOAK else [usual]
