import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dkmeans
from tests.helpers import blobs

SCRIPT = """
import numpy as np
from dkmeans.algorithms.exact import range_of, scan_range
assert range_of(np.array([[1.0], [5.0]])).highs == 5
print(scan_range.stats.cache_path is not None, len(scan_range.stats.cache_hits))
"""


@pytest.fixture
def install(tmp_path):
    package = tmp_path / "dkmeans"
    shutil.copytree(
        Path(dkmeans.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    return package


def cached_and_hits(install, **variables):
    env = {
        name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"
    } | variables
    return subprocess.check_output(
        [sys.executable, "-c", SCRIPT], cwd=install.parent, env=env, text=True
    ).split()


def test_the_cache_is_used_until_any_kernel_file_changes(install):
    assert cached_and_hits(install) == ["True", "0"]
    assert cached_and_hits(install) == ["True", "1"]
    with (install / "kernels" / "vectors.py").open("a") as file:
        file.write("# Changed.\n")
    assert cached_and_hits(install) == ["True", "0"]


@pytest.mark.skipif(sys.platform != "linux", reason="uses XDG_CACHE_HOME")
def test_a_read_only_install_works(install, tmp_path):
    blocked = install / "kernels" / "__pycache__"
    blocked.touch()  # A file in the folder's place stops even root.
    home = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    assert cached_and_hits(install, **home) == ["True", "0"]
    assert cached_and_hits(install, **home) == ["True", "1"]
    assert cached_and_hits(install, XDG_CACHE_HOME=str(blocked)) == ["False", "0"]


def test_each_kernel_is_compiled_once_for_all_input():
    from numba.core.registry import CPUDispatcher

    for dtype in ("u1", "f4", "f8"):
        rows = np.abs(blobs(300, 3, 3)).astype(dtype)
        rows.flags.writeable = dtype == "f8"
        model = dkmeans.KMeans(3, algorithm="elkan", scale="standard").fit(
            rows, sample_weight=rows[:, 0] + 1
        )
        model.transform(rows[:1]), model.score(rows)
    modules = [
        module for name, module in sys.modules.items() if name.startswith("dkmeans.kernels.")
    ]
    kernels = {
        k
        for m in modules
        for k in vars(m).values()
        if isinstance(k, CPUDispatcher) and k.targetoptions.get("nogil")
    }
    assert len(kernels) > 5
    twice = {kernel.py_func.__name__ for kernel in kernels if len(kernel.signatures) > 1}
    assert twice <= {"pack", "panel_distances"}  # These write float32 or float64.
