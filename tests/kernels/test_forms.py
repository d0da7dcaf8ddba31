"""Every vector form that this CPU can run, compiled as it would be for a CPU with no more."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from dkmeans.kernels import target

_AVX2 = "+avx,+avx2,+fma,+popcnt"
TARGETS = [
    ("portable", ""),
    ("avx2", _AVX2),
    ("avx2", f"{_AVX2},+avxvnni"),
    ("avx512", f"{_AVX2},+avx512f,+avx512bw,+avx512vl,+avx512dq"),
]


@pytest.mark.slow
@pytest.mark.skipif(
    platform.machine() not in ("x86_64", "AMD64"), reason="only x86 has several forms"
)
@pytest.mark.parametrize(("form", "features"), TARGETS)
def test_form(form, features):
    if not set(filter(None, features.split(","))) <= set(target.FEATURES):
        pytest.skip("this CPU cannot run it")
    folder = Path(__file__).parent
    script = (
        f"import sys, pytest; from dkmeans.kernels import target; assert target.FORM == {form!r};"
        "sys.exit(pytest.main(['-q', '-x', '-n0', '-p', 'no:cacheprovider', *sys.argv[1:]]))"
    )
    chosen = [folder / "test_labels.py", folder / "test_memory_safety.py"]
    done = subprocess.run(
        [sys.executable, "-c", script, *chosen],
        env=os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
