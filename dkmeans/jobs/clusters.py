"""Join or start a cluster, on Dask's own launchers. Whatever is started here is shut down."""

import asyncio
import importlib
import logging
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import dask.config
from distributed import Client, LocalCluster, Security, SSHCluster

from dkmeans.engine.watch import await_workers, cluster_errors, wait_seconds
from dkmeans.errors import ClusterError, SettingsError
from dkmeans.jobs.cluster_file import QUEUES, Certificates, ClusterFile

_LOOPBACK = "127.0.0.1"
# Dask serves HTTP even with no dashboard, and by default on every interface.
_HTTP = f"{_LOOPBACK}:0"
_SCHEDULER = {"dashboard": False, "allowed_failures": 10}  # Machines may be preempted often.
_ORPHAN_SECONDS = 3600  # After which a scheduler whose client was killed ends by itself.


def _library(name: str, extra: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise SettingsError(f"This cluster needs dkmeans[{extra}] installed.") from error


def _tls_fields(ca_file: str, cert: str, key: str) -> dict[str, Any]:
    roles = ("client", "scheduler", "worker")
    fields = {
        f"tls_{role}_{kind}": value
        for role in roles
        for kind, value in (("cert", cert), ("key", key))
    }
    return fields | {"tls_ca_file": ca_file, "require_encryption": True}


def _security(spec: ClusterFile) -> Any:
    if isinstance(spec.tls, Certificates):
        return Security(**_tls_fields(**dict(spec.tls)))
    is_across_hosts = spec.kind != "scheduler" and (
        spec.kind != "local" or spec.host not in (None, _LOOPBACK)
    )
    if spec.tls or (spec.tls is None and is_across_hosts):
        _library("cryptography", "cluster")
        return Security.temporary()
    return None


def _local(spec: ClusterFile, security: Any, stack: ExitStack) -> Any:
    options = {
        "n_workers": spec.workers,
        "threads_per_worker": spec.threads,
        "memory_limit": spec.memory_limit or "auto",
        "host": spec.host or _LOOPBACK,
        "security": security,
        "dashboard_address": _HTTP,
        "worker_dashboard_address": None,
        "scheduler_kwargs": dict(_SCHEDULER),
        "silence_logs": logging.CRITICAL,
    }
    return LocalCluster(**options | spec.options)


def _queue(spec: ClusterFile, security: Any, stack: ExitStack) -> Any:
    launcher = getattr(_library("dask_jobqueue", "cluster"), QUEUES[spec.kind])
    options = {
        "n_workers": spec.workers,
        "cores": spec.threads,
        "memory": spec.memory_limit,
        "processes": 1,
        "python": spec.python,
        "security": security,
        "shared_temp_directory": str(Path.cwd()),  # For the keys, which only their owner can read.
        "scheduler_options": _SCHEDULER | {"host": spec.host, "dashboard_address": _HTTP},
        "worker_extra_args": ["--no-dashboard", "--dashboard-address", _HTTP],
        "death_timeout": int(wait_seconds()),
        "silence_logs": logging.CRITICAL,
    }
    return launcher(**options | spec.options)


def _send_keys(spec: ClusterFile, security: Any, stack: ExitStack) -> dict[str, Any]:
    """Put temporary keys on each host by SFTP, since a command line can be read by anyone there."""
    asyncssh, folder = _library("asyncssh", "cluster"), f"/tmp/dkmeans-{uuid.uuid4().hex}"
    files = {
        "ca_file": security.tls_ca_file,
        "cert": security.tls_worker_cert,
        "key": security.tls_worker_key,
    }

    async def visit(host: str, is_leaving: bool) -> None:
        async with (
            asyncssh.connect(host, **_ssh_options(spec)) as link,
            link.start_sftp_client() as sftp,
        ):
            if is_leaving:
                await sftp.rmtree(folder, ignore_errors=True)
            elif not await sftp.exists(folder):  # Hosts may share it.
                await sftp.mkdir(folder, asyncssh.SFTPAttrs(permissions=0o700))
                for name, content in files.items():
                    async with sftp.open(f"{folder}/{name}", "x") as file:
                        await file.write(content)

    def leave(host: str) -> None:
        with suppress(OSError, asyncssh.Error):
            asyncio.run(visit(host, is_leaving=True))

    for host in dict.fromkeys(spec.hosts or ()):
        try:
            asyncio.run(visit(host, is_leaving=False))
        except (OSError, asyncssh.Error) as error:
            raise ClusterError(
                f"Cannot reach {host} by SSH: {error or type(error).__name__}"
            ) from error
        stack.callback(leave, host)
    return _tls_fields(*(f"{folder}/{name}" for name in files))


def _ssh_options(spec: ClusterFile) -> dict[str, Any]:
    return {"connect_timeout": min(wait_seconds(), 60)} | dict(
        spec.options.get("connect_options", {})
    )


def _ssh(spec: ClusterFile, security: Any, stack: ExitStack) -> Any:
    _library("asyncssh", "cluster")
    hosts, secured = spec.hosts or [], {}
    if security is not None:
        given = _tls_fields(**dict(spec.tls)) if isinstance(spec.tls, Certificates) else None
        secured = {"security": given or _send_keys(spec, security, stack), "protocol": "tls"}
    shared = secured | {"dashboard_address": _HTTP}
    worker = {
        "nthreads": spec.threads,
        "memory_limit": spec.memory_limit or "auto",
        "death_timeout": wait_seconds(),
    }
    scheduler = _SCHEDULER | {"host": hosts[0], "port": 0, "idle_timeout": _ORPHAN_SECONDS}
    options: dict[str, Any] = spec.options | {
        "connect_options": _ssh_options(spec),
        "scheduler_options": shared | scheduler | spec.options.get("scheduler_options", {}),
        "worker_options": shared
        | worker
        | {"n_workers": spec.workers or 1}
        | spec.options.get("worker_options", {}),
    }
    return SSHCluster(
        hosts, remote_python=spec.python or sys.executable, security=security, **options
    )


def _kubernetes(spec: ClusterFile, security: Any, stack: ExitStack) -> Any:
    launcher = _library("dask_kubernetes.operator", "kubernetes").KubeCluster
    options = {
        "shutdown_on_close": True,
        "resource_timeout": int(wait_seconds()),
        "idle_timeout": _ORPHAN_SECONDS,
    }
    return launcher(custom_cluster_spec=spec.resource, **options | spec.options)


_LAUNCHERS = {"local": _local, "ssh": _ssh, "kubernetes": _kubernetes} | dict.fromkeys(
    QUEUES, _queue
)


@contextmanager
def running(spec: ClusterFile) -> Iterator[None]:
    """Make a client active while the block runs."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(logger.setLevel, logger.level)  # Failures reach the user as our errors.
            logger.setLevel(logging.CRITICAL)
        if spec.wait_seconds is not None:
            stack.enter_context(dask.config.set({"dkmeans.wait-seconds": spec.wait_seconds}))
        security, target = _security(spec), spec.address
        if spec.kind != "scheduler":
            try:
                target = stack.enter_context(_LAUNCHERS[spec.kind](spec, security, stack))
            except (TypeError, ValueError) as error:
                raise SettingsError(
                    f"The {spec.kind} cluster's settings were refused: {error}"
                ) from error
            except RuntimeError as error:
                raise ClusterError(f"The {spec.kind} cluster did not start: {error}") from error
        try:
            client = Client(target, security=security, timeout=min(wait_seconds(), 30))
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise ClusterError(f"Cannot reach the scheduler at {spec.address}: {error}") from error
        stack.enter_context(client)
        with cluster_errors():
            await_workers(client)
            yield
