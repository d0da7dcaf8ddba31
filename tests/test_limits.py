"""Input past a stated limit is refused, by a process that may use little memory and time."""

import subprocess
import sys

import pytest
import zarr

from tests.helpers import command

FIT = "fit {} -o run.zarr --absent-chunks fill"


def empty(*shape):
    def make(folder):
        zarr.create_array(
            folder / "x", shape=shape, chunks=(min(shape[0], 16), shape[1]), dtype="f4"
        )

    return make


def text(content):
    return lambda folder: (folder / "x").write_text(content())


CASES = {
    "columns": (empty(9, 2**20 + 1), FIT, "the limit is 1,048,576"),
    "k": (empty(2**21, 2), f"{FIT} -k {2**20 + 1}", "or equal to 1048576"),
    "k x columns": (empty(2**20, 2**20), f"{FIT} -k {2**20}", "Too little memory"),
    "a covariance": (empty(9, 200_000), f"{FIT} -k 2 --method mixture", "Too little memory"),
    "pam": (empty(100_001, 2), f"{FIT} --method kmedoids --solver pam", "at most 100,000"),
    "leaves": (empty(9, 2), f"{FIT} --method agglomerative --n-micro-clusters 50001", "50000"),
    "k_max": (empty(9, 2), f"{FIT} -k auto --k-max 65537", "or equal to 65536"),
    "a line": (text(lambda: "1," * 2**24), FIT, "line"),
    "a table's columns": (text(lambda: ("1," * 2**20 + "1\n") * 3), FIT, "the limit is"),
    "a job's size": (text(lambda: "# " * 2**20), "run {}", "over the limit"),
    "a job's depth": (text(lambda: "a: " + "[" * 500_000), "run {}", "nested over 16"),
    "a job's aliases": (text(lambda: "a: &a [1, 1]\nb: [*a, *a]"), "run {}", "alias"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="sets Linux's limits")
@pytest.mark.parametrize("case", CASES)
def test_it_is_refused_under_a_cap(case, tmp_path):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    make, line, words = CASES[case]
    make(tmp_path)
    done = subprocess.run(
        command(*line.format("x").split()),
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=cap,
    )
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr[-2000:]
    assert not (tmp_path / "run.zarr").exists()
