import json
import shutil
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

import dkmeans
from dkmeans import SettingsError
from dkmeans.cli import main
from dkmeans.jobs.cluster_file import read_cluster_file
from dkmeans.jobs.job_file import read_job_file, schema
from tests.helpers import assert_same_fit, files_under, run_json

ROOT = Path(__file__).parents[2]
JOBS = sorted(path.name for path in (ROOT / "workflows").glob("*.yaml"))
HEAD = "input: x.csv\noutput: {run: run.zarr}\n"


@pytest.fixture
def workflows(tmp_path):
    for name in ("workflows", "cluster_configs"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("results"))
    return tmp_path / "workflows"


def invoke(*arguments, code=0):
    result = CliRunner().invoke(main, ["run", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


@pytest.mark.parametrize("name", JOBS)
def test_each_job_runs_as_it_stands_and_then_returns_at_once(workflows, name):
    jsonschema.validate(yaml.safe_load((workflows / name).read_text()), schema())
    planned = run_json("run", workflows / name, "--dry-run")
    assert not (workflows / "results").exists()
    facts = run_json("run", workflows / name)
    assert facts["rows"] + facts["skipped_rows"] == planned["rows"]
    assert facts["between_ss"] > 0.9 * facts["total_ss"]
    times = {path: Path(path).stat().st_mtime_ns for path in facts["outputs"].values()}
    assert set(planned["outputs"].values()) == {facts["output"], *times}
    assert run_json("run", workflows / name)["already_finished"]
    assert times == {path: Path(path).stat().st_mtime_ns for path in times}


def test_a_job_is_the_python_call_and_mends_a_lost_output(workflows):
    invoke(workflows / "segments.yaml")
    options = {
        "id_column": "customer_id",
        "missing": "skip",
        "scale": "standard",
        "random_state": 0,
    }
    expected = dkmeans.choose_k(workflows / "data/customers.csv", 8, **options).model
    assert_same_fit(dkmeans.load(workflows / "results/segments/run.zarr"), expected)
    (labels := workflows / "results/segments/customers.csv").unlink()
    invoke(workflows / "segments.yaml")
    np.testing.assert_array_equal(pd.read_csv(labels)["cluster"], expected.labels_)
    invoke(workflows / "segments.yaml", "--set", "output.distance=true", code=2)
    invoke(
        workflows / "segments.yaml",
        "--set",
        "output.distance=true",
        "--set",
        "output.overwrite=true",
    )
    assert list(pd.read_csv(labels)) == ["customer_id", "cluster", "distance"]


def test_nightly_refits_keep_numbers_and_flag_drift(workflows):
    job, results = workflows / "nightly.yaml", workflows / "results/nightly"
    days = [invoke(job, "--set", f"date=2026-01-0{day}", "--json") for day in (1, 2)]
    assert [(day["start"], day["drifted"]) for day in days] == [
        (None, []),
        (str(results / "2026-01-01.zarr"), []),
    ]
    assert "moved further than 2" in invoke(
        job, "--set", "date=2026-01-03", "--set", "drift.fail=true", code=1
    )
    assert not (results / "2026-01-03.parquet").exists()
    assert invoke(job, "--set", "date=2026-01-03", "--json")["drifted"] == [3]
    assert invoke(job, "--set", "date=2026-01-02", "--json")["already_finished"]


def test_the_schema_is_current_and_refuses_a_typo():
    assert json.loads((ROOT / "workflows/job.schema.json").read_text()).keys() == schema().keys()
    stored = json.loads((ROOT / "workflows/job.schema.json").read_text())["properties"]
    assert {name: list(part.get("properties", ())) for name, part in stored.items()} == {
        name: list(part.get("properties", ())) for name, part in schema()["properties"].items()
    }
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(HEAD + "fit: {n_cluster: 3}"), schema())


def test_names_stay_text_and_values_add_no_keys(tmp_path):
    text = HEAD.replace("x.csv", "${tag}.csv") + "values: {k: 3, tag: a}\n"
    text += "prepare: {columns: [no, 2020, 007]}\nfit: {n_clusters: '${k}', tol: 1e-3}\n"
    (tmp_path / "job.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    plan = read_job_file(tmp_path / "job.yaml", ["tag={a: 1}\nfit: b", "prepare.exclude=[a, 1]"])
    assert plan.inputs == [str(tmp_path / "{a: 1}\nfit: b.csv")]
    assert (plan.settings.columns, plan.settings.exclude) == (("no", "2020", "007"), ("a", "1"))
    assert (plan.settings.tol, plan.settings.n_clusters) == (0.001, 3)
    assert (
        read_job_file(tmp_path / "job.yaml", ["fit.n_clusters=${k}", "k=9"]).settings.n_clusters
        == 9
    )


@pytest.mark.parametrize(
    ("text", "assignments", "message"),
    [
        (
            HEAD + "fit:\n  n_cluster: 3",
            [],
            r"job\.yaml, line 4: fit\.n_cluster is not a key here\. Did you mean n_clusters\?",
        ),
        (HEAD + "fit: {scale: standard}", [], r"Did you mean prepare\.scale"),
        (HEAD + "fit:\n  max_iter: -1", [], r"line 4: fit\.max_iter should be greater than"),
        (HEAD + "fit: {batch_size: 9}", [], r"fit\.batch_size is not a key"),
        (HEAD + "prepare: {csv: {decimal: x}}", [], r"line 3: prepare\.csv\.decimal should be"),
        (HEAD + "input: y.csv", [], "line 3: input is given twice"),
        (HEAD + "choose_k:\nfit: {n_clusters: 3}", [], "beside choose_k"),
        (HEAD + "drift: {max_movement: 1}", [], "needs fit.init"),
        (HEAD + "weight: ${w}", [], "weight uses a name that is not under values"),
        (
            HEAD + "values: {date: 1}",
            ["dat=2"],
            r"--set: dat is not a key here\. Did you mean date\?",
        ),
        (HEAD, ["fit.seed=2"], r"Did you mean fit\.random_state"),
        ("input: x.csv", [], r"output\.run"),
        ("input: x.csv\n\toutput: 3", [], "line 2 is not valid YAML"),
        ("", [], "should be YAML"),
        ("a: &a [1]\nb: [*a, *a]", [], "alias"),
        ("a: " + "[" * 9999, [], "nested over 16"),
        ("#" * 2**21, [], "over the limit"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_mistakes_name_their_place(tmp_path, text, assignments, message):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        read_job_file(tmp_path / "job.yaml", assignments)


@pytest.mark.parametrize(
    "assignment",
    [
        "output.labels=data/customers.csv",
        "output.report=results/segments/run.zarr/a.html",
        "output.centers=c.zarr",
        "fit.init=results/segments/run.zarr",
    ],
)
def test_bad_outputs_are_refused_before_the_fit(workflows, assignment):
    before = files_under(workflows)
    invoke(workflows / "segments.yaml", "--set", assignment, code=2)
    assert files_under(workflows) == before


def test_cluster_files(workflows):
    folder = workflows.parent / "cluster_configs"
    with pytest.raises(SettingsError, match=r"line 5: tls\.ca_file should be the path"):
        read_cluster_file(folder / "tls.yaml")
    (folder / "keys").mkdir()
    for name in ("ca.pem", "client.pem", "client.key"):
        (folder / "keys" / name).touch()
    kinds = {path.stem: read_cluster_file(path).kind for path in folder.glob("*.yaml")}
    assert kinds == {
        name: name for name in ("local", "scheduler", "ssh", "slurm", "kubernetes")
    } | {"tls": "scheduler"}
    for text, message in (
        ("kind: local\nworker: 2", "Did you mean workers"),
        ("kind: local\naddress: x", "address is not a key"),
        ("kind: slurm\nworkers: 1\nthreads: 1\nmemory_limit: 1GB", "host is needed"),
        ("kind: kubernetes\nresource: x", "tls should be false"),
    ):
        (folder / "bad.yaml").write_text(text)
        with pytest.raises(SettingsError, match=message):
            read_cluster_file(folder / "bad.yaml")


def test_a_refit_finds_its_start_by_name_and_says_when_there_is_none(tmp_path):
    np.save(tmp_path / "x.npy", rows := np.random.default_rng(0).random((200, 2)))
    for day in (1, 3):
        dkmeans.KMeans(2, checkpoint=tmp_path / f"store/day-{day}.zarr").fit(rows)
    (job := tmp_path / "job.yaml").write_text("input: x.npy\noutput: {run: new/day-2.zarr}")

    def run(pattern):
        return CliRunner().invoke(main, ["run", str(job), "--set", f"fit.init={pattern}"]).output

    assert f"Started from {tmp_path}/store/day-1.zarr" in run("store/*.zarr")
    assert "Set output.overwrite to true" in run("stor/*.zarr")
    shutil.rmtree(tmp_path / "new")
    assert "Started afresh: no finished run before this one matches" in run("stor/*.zarr")
