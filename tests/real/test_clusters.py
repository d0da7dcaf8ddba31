import os
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml
from distributed import Security

import dkmeans
from dkmeans import KMeans
from dkmeans.store.reader import RunReader
from tests.helpers import assert_same_fit, to_zarr, wait_until
from tests.real.conftest import shell

ROWS = np.random.default_rng(0).random((100_000, 6))
EXPECTED = KMeans(40, init="random", max_iter=100, tol=0, random_state=0).fit(ROWS)
JOB = """input: x.zarr
fit: {n_clusters: 40, init: random, max_iter: 100, tol: 0}
output: {run: run.zarr, labels: labels.parquet}
"""
HOSTS = ["10.9.0.1", "10.9.0.2", "10.9.0.3"]


@pytest.fixture(autouse=True)
def job(folder):
    to_zarr("x.zarr", ROWS, (5000, 6))
    Path("job.yaml").write_text(JOB)


def cluster_file(name, **changes):
    path = Path(f"cluster_configs/{name}.yaml")
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | changes))
    return f"--cluster {path}"


def iteration():
    checkpoint = RunReader(Path("run.zarr")).checkpoint()
    return checkpoint.facts["iteration"] if checkpoint else 0


def assert_unbroken():
    assert_same_fit(dkmeans.load("run.zarr"), EXPECTED)
    assert Path("labels.parquet").exists()


def dask_processes():
    lines = (" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))
    return [line for line in lines if "distributed.cli" in line]


@pytest.fixture(scope="module")
def hosts():
    """Three hosts on a bridge, which we reach at 10.9.0.254."""
    shell("ip link add hub type bridge && ip addr add 10.9.0.254/24 dev hub && ip link set hub up")
    for n, address in enumerate(HOSTS):
        shell(
            f"ip netns add h{n} && ip link add v{n} type veth peer name nic netns h{n}"
            f" && ip link set v{n} master hub up && ip -n h{n} addr add {address}/24 dev nic"
            f" && ip -n h{n} link set nic up && ip -n h{n} link set lo up"
        )


@pytest.fixture
def slurm(folder, serve, monkeypatch):
    shell(
        "mkdir -p /run/munge state && head -c 128 /dev/urandom > munge.key && chmod 600 munge.key"
    )
    serve(
        f"munged --foreground --force --key-file {folder}/munge.key --seed-file {folder}/seed",
        stderr=subprocess.DEVNULL,
    )
    settings = {
        "ClusterName": "test", "SlurmctldHost": "localhost", "SlurmUser": "root",
        "StateSaveLocation": folder / "state", "SlurmdSpoolDir": folder / "spool",
        "ProctrackType": "proctrack/linuxproc", "TaskPlugin": "task/none", "MpiDefault": "none",
        "SelectType": "select/cons_tres", "SlurmdParameters": "config_overrides",
        "AuthInfo": "cred_expire=5", "ReturnToService": 2,
        "NodeName": "localhost CPUs=4 RealMemory=8000",
        "PartitionName": "all Nodes=localhost Default=YES State=UP OverSubscribe=FORCE",
    }  # fmt: skip
    Path("slurm.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    wait_until(Path("/run/munge/munge.socket.2").exists)
    for daemon in ("slurmctld", "slurmd"):
        serve(f"{daemon} -D", stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    wait_until(lambda: "idle" in subprocess.getoutput("sinfo -h"), 40)
    yield
    subprocess.getoutput("scancel -u root")
    Path("/run/munge/munge.socket.2").unlink()


def test_workers_in_slurm_jobs(hosts, slurm, serve):
    cluster = cluster_file(
        "slurm", workers=2, threads=1, memory_limit="1GB", host="10.9.0.254", wait_seconds=60
    )
    client = serve(f"dkmeans run job.yaml {cluster}")
    wait_until(lambda: iteration() or client.poll() is not None)
    assert len(shell("squeue -h").splitlines()) == 2
    assert all("tls://" in line for line in dask_processes())
    assert client.wait() == 0
    assert_unbroken()
    wait_until(lambda: not shell("squeue -h"), 40)
    assert not list(Path().glob(".dask-jobqueue*"))


def test_the_sbatch_script_requeues_and_resumes(hosts, slurm):
    number = shell(
        "sbatch --parsable -o log workflows/schedulers/job.sbatch job.yaml --workers 1"
    ).strip()
    wait_until(lambda: iteration() >= 3)
    shell(f"scancel --batch --signal USR1 {number}")
    wait_until(lambda: "PENDING" in shell("squeue -h -o %T"), 60)
    shell(f"scontrol update job {number} StartTime=now")
    wait_until(lambda: not shell("squeue -h"))
    assert re.search(
        r"Stopped by SIGTERM.*Resumed from iteration", Path("log").read_text(), re.DOTALL
    )
    assert_unbroken()


def test_over_ssh_with_tls_by_default(hosts, folder, serve):
    shell("mkdir -p /run/sshd; for k in host user; do ssh-keygen -q -N '' -t ed25519 -f $k; done")
    Path("known").write_text(f"10.9.0.* {Path('host.pub').read_text()}")
    Path("sshd").write_text(
        f"HostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nStrictModes no\n"
        "PidFile none\nSubsystem sftp internal-sftp\n"
    )
    for n in range(3):
        serve(f"ip netns exec h{n} /usr/sbin/sshd -D -f {folder}/sshd")
    wait_until(lambda: all(":22" in shell(f"ip netns exec h{n} ss -ltn") for n in range(3)))
    login = {
        "connect_options": {"client_keys": [f"{folder}/user"], "known_hosts": f"{folder}/known"}
    }
    cluster = cluster_file(
        "ssh", hosts=HOSTS, threads=1, memory_limit="1GB", options=login, wait_seconds=60
    )
    keys_before = set(Path("/tmp").glob("dkmeans-*/key"))
    client = serve(f"dkmeans run job.yaml {cluster}")
    wait_until(lambda: iteration() or client.poll() is not None)
    assert len(lines := dask_processes()) >= 3
    assert all("tls" in line and "PRIVATE KEY" not in line for line in lines)
    for n in range(
        3
    ):  # Only the scheduler's port, or a worker's and its nanny's, face the network.
        open_ports = [
            line
            for line in shell(f"ip netns exec h{n} ss -Hltn").splitlines()
            if "127.0.0.1:" not in line and ":22 " not in line
        ]
        assert len({line.split()[3].rpartition(":")[2] for line in open_ports}) == 1 + bool(n)
    assert client.wait() == 0
    assert_unbroken()
    wait_until(lambda: not dask_processes(), 30)
    assert set(Path("/tmp").glob("dkmeans-*/key")) == keys_before


def test_tls_across_three_hosts_through_a_cut_link(hosts, folder, serve):
    keys, made = folder / "cluster_configs/keys", Security.temporary()
    keys.mkdir()
    for name, content in (
        ("ca.pem", made.tls_ca_file),
        ("client.pem", made.tls_client_cert),
        ("client.key", made.tls_client_key),
    ):
        (keys / name).write_text(content)
    flags = f"--tls-ca-file {keys}/ca.pem --tls-cert {keys}/client.pem"
    flags += f" --tls-key {keys}/client.key --no-dashboard"
    address, quiet = f"tls://{HOSTS[0]}:8786", {"stderr": subprocess.DEVNULL}
    serve(f"ip netns exec h0 dask scheduler --host {HOSTS[0]} {flags}", **quiet)
    for n in (1, 2):
        serve(f"ip netns exec h{n} dask worker {address} --nthreads 1 --no-nanny {flags}", **quiet)
    client = serve(f"dkmeans run job.yaml {cluster_file('tls', address=address)}")
    for link, reached in (("v1", 20), ("v0", 50)):  # A worker's, and then the scheduler's.
        wait_until(lambda reached=reached: iteration() >= reached)
        shell(f"ip link set {link} down")
        time.sleep(8)
        assert client.poll() is None
        shell(f"ip link set {link} up")
    assert client.wait() == 0
    assert_unbroken()
    stranger = subprocess.run(
        ["dkmeans", "run", "job.yaml", "--scheduler", address], capture_output=True, text=True
    )
    assert (stranger.returncode, "Cannot reach" in stranger.stderr) == (1, True)


def test_a_full_disk_and_a_read_only_one():
    shell("mkdir disk && mount -t tmpfs -o size=2m none disk")
    earlier = KMeans(3, checkpoint="disk/run.zarr").fit(ROWS)
    line = (
        "dkmeans fit x.zarr -k 40 --init random --max-iter 100 --tol 0 -o disk/run.zarr --overwrite"
    )
    status = os.statvfs("disk")
    Path("disk/filler").write_bytes(bytes(status.f_bavail * status.f_frsize - 80_000))
    for message, then in (
        ("No space left", "rm disk/filler; mount -o remount,ro disk"),
        ("Read-only", "mount -o remount,rw disk"),
    ):
        code, printed = subprocess.getstatusoutput(line)
        assert (code, message in printed, "Traceback" in printed) == (1, True, False), printed
        assert_same_fit(dkmeans.load("disk/run.zarr"), earlier)
        shell(then)
    assert "Resumed" in shell(line)
    assert_same_fit(dkmeans.load("disk/run.zarr"), EXPECTED)
    shell("umount disk")
