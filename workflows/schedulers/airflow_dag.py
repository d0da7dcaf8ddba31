"""The nightly refit as an Airflow 3 DAG. `dkmeans` must be on the PATH."""

import os
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

from airflow.sdk import dag, task
from airflow.sdk.exceptions import AirflowFailException

JOB = os.environ.get("DKMEANS_JOB", str(Path(__file__).parents[1] / "nightly.yaml"))


@dag(schedule="@daily", start_date=datetime(2026, 1, 1), catchup=False, max_active_runs=1)
def dkmeans_nightly():
    @task(retries=5, retry_delay=timedelta(seconds=90))
    def refit(ds=None):
        done = subprocess.run(["dkmeans", "run", JOB, "--set", f"date={ds}"])
        if done.returncode == 2:
            raise AirflowFailException("The input or the job file is bad; another try cannot help.")
        done.check_returncode()

    refit()


dkmeans_nightly()
