import subprocess
import sys
from pathlib import Path

import jsonschema
import pandas as pd
import pytest
import yaml

from tests.real.conftest import shell

WRAPPERS = "workflows/schedulers"


def assert_labelled(date):
    assert len(pd.read_parquet(f"workflows/results/nightly/{date}.parquet")) == 200


def test_airflow(tools, folder):
    variables = {
        "AIRFLOW_HOME": f"{folder}/airflow",
        "AIRFLOW__CORE__DAGS_FOLDER": f"{folder}/{WRAPPERS}",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
    }
    airflow = tools / "airflow/bin/airflow"
    shell(f"{airflow} db migrate && {airflow} dags test dkmeans_nightly 2026-01-02", **variables)
    assert_labelled("2026-01-02")


def test_prefect(tools, folder):
    variables = {
        "PREFECT_HOME": f"{folder}/prefect",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "120",
        "DO_NOT_TRACK": "1",
    }
    shell(f"{tools}/prefect/bin/python {WRAPPERS}/prefect_flow.py 2026-01-01", **variables)
    assert_labelled("2026-01-01")


def test_the_cron_line(folder):
    line = Path(WRAPPERS, "crontab").read_text().splitlines()[1].split(maxsplit=5)[5]
    line = line.replace("/opt/dkmeans/bin/", "").replace("/srv/dkmeans", "workflows")
    shell(line.replace("date +\\%F", "date -d 2026-01-01 +%F"))
    assert_labelled("2026-01-01")


def test_systemd_accepts_the_units(folder):
    units = f"{WRAPPERS}/dkmeans-nightly.service {WRAPPERS}/dkmeans-nightly.timer"
    assert shell(f"systemd-analyze verify --recursive-errors=no {units} 2>&1") == ""


def test_kubernetes_files_are_valid(tools, folder):
    validator = f"{tools}/prefect/bin/kubernetes-validate --strict"
    shell(f"{validator} {WRAPPERS}/cronjob.yaml cluster_configs/kubernetes/network-policy.yaml")
    Path("bad.yaml").write_text(
        Path(WRAPPERS, "cronjob.yaml").read_text().replace("schedule:", "when:")
    )
    assert subprocess.getstatusoutput(f"{validator} bad.yaml")[0]

    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    (definition,) = (tools / "prefect/lib" / version).rglob("crds/daskcluster.yaml")
    schema = yaml.safe_load(definition.read_text())["spec"]["versions"][0]["schema"][
        "openAPIV3Schema"
    ]
    resource = yaml.safe_load(Path("cluster_configs/kubernetes/dask-cluster.yaml").read_text())
    jsonschema.Draft4Validator(schema).validate(resource)
    resource["spec"]["worker"]["replicas"] = "eight"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.Draft4Validator(schema).validate(resource)
