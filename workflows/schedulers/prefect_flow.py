"""The nightly refit as a Prefect 3 flow. Give it a date; with none, it serves a schedule."""

import datetime
import json
import os
import subprocess
import sys
from pathlib import Path

from prefect import flow, get_run_logger, task

JOB = os.environ.get("DKMEANS_JOB", str(Path(__file__).parents[1] / "nightly.yaml"))


def may_mend(_task, _run, state):
    """Exit code 2 is bad input, which another try cannot help."""
    return getattr(state.result(raise_on_failure=False), "returncode", None) != 2


@task(retries=5, retry_delay_seconds=90, retry_condition_fn=may_mend)
def refit(date):
    line = ["dkmeans", "run", JOB, "--set", f"date={date}", "--json"]
    return json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)


@flow
def dkmeans_nightly(date: str | None = None):
    facts = refit(date or datetime.date.today().isoformat())
    if facts["drifted"]:
        get_run_logger().warning("These clusters have drifted: %s", facts["drifted"])
    return facts


if __name__ == "__main__":
    if sys.argv[1:]:
        dkmeans_nightly(sys.argv[1])
    else:
        dkmeans_nightly.serve(cron="0 2 * * *")
