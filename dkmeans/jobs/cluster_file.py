"""What a cluster file may say."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from dkmeans.errors import SettingsError
from dkmeans.fitting.settings import validate
from dkmeans.jobs.document import Document, typed

QUEUES = {
    "slurm": "SLURMCluster",
    "pbs": "PBSCluster",
    "sge": "SGECluster",
    "lsf": "LSFCluster",
    "oar": "OARCluster",
    "moab": "MoabCluster",
    "htcondor": "HTCondorCluster",
}
Kind = Literal[
    "local",
    "scheduler",
    "ssh",
    "kubernetes",
    "slurm",
    "pbs",
    "sge",
    "lsf",
    "oar",
    "moab",
    "htcondor",
]
_STARTED = ("workers", "threads", "memory_limit", "host")
_KEYS = {"local": _STARTED, "scheduler": ("address",), "ssh": (*_STARTED[:3], "hosts", "python")}
_KEYS |= {"kubernetes": ("resource",)} | dict.fromkeys(QUEUES, (*_STARTED, "python"))
_NEEDED: dict[str, tuple[str, ...]] = {
    "scheduler": ("address",),
    "ssh": ("hosts",),
    "kubernetes": ("resource",),
}
_NEEDED |= dict.fromkeys(QUEUES, ("workers", "threads", "memory_limit", "host"))


class Certificates(BaseModel):
    """PEM files: the authority that signs every certificate of the cluster, and our own."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    ca_file: str
    cert: str
    key: str


class ClusterFile(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Kind
    workers: int | None = Field(default=None, ge=1)
    threads: int | None = Field(default=None, ge=1)
    memory_limit: str | int | None = None
    host: str | None = None
    hosts: list[str] | None = Field(default=None, min_length=2)
    python: str | None = None
    address: str | None = None
    resource: str | None = None
    tls: bool | Certificates | None = None  # By default, on if we start it beyond loopback.
    wait_seconds: float | None = Field(default=None, gt=0)
    options: dict[str, Any] = Field(default_factory=dict)  # For Dask's launcher.


def read_cluster_file(path: str) -> ClusterFile:
    document = Document(Path(path))
    values = typed(document.values)
    document.refuse_unknown((), values, ClusterFile.model_fields)
    if isinstance(tls := values.get("tls"), dict):
        document.refuse_unknown(("tls",), tls, Certificates.model_fields)
        for name in Certificates.model_fields:
            tls[name] = str(Path(document.resolve(str(tls.get(name)))).absolute())
            if not Path(tls[name]).is_file():
                raise document.error(("tls", name), "should be the path of a PEM file.")
    if values.get("resource"):
        values["resource"] = document.resolve(str(values["resource"]))
    try:
        spec = validate(ClusterFile, **values)
    except SettingsError as error:
        name, _, problem = str(error).partition(" ")
        raise document.error((name,), problem) from None
    document.refuse_unknown(
        (), values, ("kind", *_KEYS[spec.kind], "tls", "wait_seconds", "options")
    )
    for name in _NEEDED.get(spec.kind, ()):
        if getattr(spec, name) is None:
            raise document.error((name,), f"is needed for a cluster of kind {spec.kind}.")
    if spec.kind == "kubernetes" and spec.tls is not False:
        raise document.error(
            ("tls",),
            "should be false: Dask's operator starts clusters without TLS. Guard its pods with a"
            " NetworkPolicy, as cluster_configs/kubernetes/ does.",
        )
    if spec.kind == "scheduler" and spec.tls is True:
        raise document.error(
            ("tls",), "should name ca_file, cert and key, for a scheduler that exists."
        )
    return spec
