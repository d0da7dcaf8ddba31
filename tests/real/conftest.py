"""These tests change the machine's network and mounts, so only scripts/real-clusters runs them."""

import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session", autouse=True)
def tools():
    if "DKMEANS_TOOLS" not in os.environ or any(
        name.startswith(("eth", "en", "wl")) for name in psutil.net_if_addrs()
    ):
        pytest.exit("Run these tests with scripts/real-clusters.")
    return Path(os.environ["DKMEANS_TOOLS"])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working folder with copies of the workflows and cluster files."""
    for name in ("workflows", "cluster_configs"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("results"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def serve():
    """Starts a process, which is killed after the test."""
    started = []

    def start(line, **options):
        started.append(subprocess.Popen(line.split(), text=True, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def shell(line, **variables):
    done = subprocess.run(
        line, shell=True, text=True, capture_output=True, env=os.environ | variables
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout
