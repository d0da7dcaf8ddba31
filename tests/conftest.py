import os
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
pytest.register_assert_rewrite("tests.helpers")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of public data sets and R's answers, which is not part of the project."""
    folder = Path(
        os.environ.get("DKMEANS_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")
    )
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no reference data in {folder}")
    return folder


@pytest.fixture(scope="session")
def load_set(reference_data):
    def load(file):
        table = np.genfromtxt(reference_data / file, delimiter=",", names=True)
        return np.column_stack([table[name] for name in table.dtype.names if name != "label"])

    return load


def start_cluster(**options):
    from distributed import LocalCluster

    return LocalCluster(
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        **options,
    )


@pytest.fixture(scope="session")
def cluster():
    with start_cluster(n_workers=2, threads_per_worker=1, memory_limit="2GB") as started:
        yield started


@pytest.fixture
def client(cluster):
    from distributed import Client

    with Client(cluster) as connected:
        connected.wait_for_workers(2, timeout=60)
        yield connected


@pytest.fixture(scope="session")
def s3_server():
    line, root = [sys.executable, "-m", "tests.s3"], Path(__file__).parents[1]
    with subprocess.Popen(line, stdout=subprocess.PIPE, cwd=root) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """The URL of a new bucket. Processes that the test starts can reach it too."""
    import s3fs

    from tests.s3 import SECRET

    variables = {"ENDPOINT_URL": s3_server, "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": SECRET}
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    name = uuid.uuid4().hex
    s3fs.S3FileSystem().mkdir(name)
    return f"s3://{name}"
