"""The commands."""

import atexit
import gc
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from dkmeans import __version__
from dkmeans.cli import summary
from dkmeans.cli.exits import Commands
from dkmeans.cli.options import (
    FIELDS,
    READING,
    Command,
    applying_options,
    cluster_options,
    json_option,
    keep_option,
    overwrite_option,
    setting_options,
    settings_from,
    start_from,
    sweep_from,
)
from dkmeans.cli.workers import take_cluster, working
from dkmeans.fitting.family_settings import METHODS
from dkmeans.fitting.settings import Settings

_TRUTH = "A known class for each row, to compare with."
_LABELS = "For the labels: a .parquet, .csv, .tif or .zarr path."
_inputs = click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")


def _output_option(help_text: str) -> Callable[[Command], Command]:
    return click.option("-o", "--output", required=True, metavar="PATH", help=help_text)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="dkmeans")
def main() -> None:
    """Exact, fast, resumable k-means for data bigger than memory."""
    # Arrow's own allocator keeps freed memory for each thread, outside the budget.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    atexit.register(gc.freeze)  # Collecting the libraries' objects at exit takes half a second.


def _fit_options(*left_out: str) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        options: list[Callable[[Command], Command]] = [
            _inputs,
            click.option(
                "--method", type=click.Choice(list(METHODS)), default="kmeans", show_default=True
            ),
            setting_options(*(name for name in FIELDS if name not in left_out)),
            click.option("--weight", metavar="COLUMN|PATH", help="A weight for each row."),
            click.option("--truth", metavar="COLUMN|PATH", help=_TRUTH),
            click.option("--labels", metavar="PATH", help=f"{_LABELS} The run has them too."),
            keep_option,
            cluster_options,
            json_option,
        ]
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _fit(inputs: tuple[str, ...], as_json: bool, **values: Any) -> None:
    others = {name: values.pop(name) for name in ("weight", "truth", "labels", "keep")}
    cluster, asked = take_cluster(values), sweep_from(values)
    usual, features = start_from(values)
    settings = settings_from(values, usual)
    from dkmeans.cli.fitting import fit_facts

    facts = fit_facts(list(inputs), settings, cluster, asked, features, **others)
    summary.show(facts, as_json, summary.fit_lines(facts))


@main.command("fit")
@_fit_options()
def fit_command(**values: Any) -> None:
    """Cluster the rows of zarr, Parquet, CSV, .npy, HDF5, NetCDF or image files, by path or URL.

    Run the same command again to resume an unfinished run. With -k auto, k is chosen first, as by
    choose-k.
    """
    _fit(**values)


@main.command("choose-k")
@_fit_options("n_clusters")
def choose_k(**values: Any) -> None:
    """Compare a range of k, recommend one, and fit it.

    Run the same command again to resume. A larger --n-refs or --k-max reuses what is stored.
    """
    _fit(n_clusters="auto", **values)


@main.command()
@click.argument("run")
@_output_option("The HTML file to write.")
@click.option("--truth", metavar="PATH", help=f"{_TRUTH} For a column, give it to fit.")
@click.option("--overwrite", is_flag=True, help="Replace a file that is not one of our reports.")
def report(run: str, output: str, truth: str | None, overwrite: bool) -> None:
    """Draw a RUN, and its choice of k, in one HTML file."""
    from dkmeans.report import write_report

    write_report(run, output, truth, overwrite)
    click.echo(f"Report: {output}")


@contextmanager
def _applying(
    run: str, inputs: tuple[str, ...], values: dict[str, Any]
) -> Iterator[tuple[Any, Settings, Any]]:
    """A run's model, settings that read rows as its fit did, and the command as a caller."""
    from dkmeans.fitting.apply import settings_of
    from dkmeans.fitting.outputs import Caller
    from dkmeans.fitting.stored import open_run, stored_model

    cluster, reader = take_cluster(values), open_run(run)
    model = stored_model(reader)
    settings = settings_from(values, settings_of(model).model_dump(exclude_unset=True))
    with working(inputs, settings, cluster) as listener:
        yield model, settings, Caller(listener, [reader.root], owns_process=True)


@main.command()
@click.argument("run")
@_inputs
@_output_option(_LABELS)
@keep_option
@click.option("--distance", is_flag=True, help="Add each row's distance to its centre.")
@click.option("-k", "cut_at", type=int, help="Cut an agglomerative run's tree at this k.")
@applying_options
@json_option
def predict(
    run: str,
    inputs: tuple[str, ...],
    output: str,
    distance: bool,
    keep: list[str],
    cut_at: int | None,
    as_json: bool,
    **values: Any,
) -> None:
    """Label rows with the clusters of a finished RUN, beside their ids."""
    from dkmeans.fitting.outputs import Extras, write_labels

    with _applying(run, inputs, values) as (model, settings, caller):
        if cut_at is not None:
            from dkmeans.fitting.hierarchy import cut_again

            model = cut_again(model, cut_at, None)
        sizes, n_rows = write_labels(
            model, inputs, output, settings, Extras(distance, keep), caller
        )
    facts = {"k": len(sizes), "rows": n_rows, "sizes": sizes.tolist(), "output": output}
    facts["skipped_rows"] = n_rows - int(sizes.sum())
    summary.show(facts, as_json, summary.predict_lines(facts))


@main.command()
@click.argument("run")
@_inputs
@_output_option("A .parquet or .csv path.")
@click.option("-n", "--count", default=5, show_default=True, help="Rows for each centre.")
@applying_options
def nearest(run: str, inputs: tuple[str, ...], output: str, count: int, **values: Any) -> None:
    """List the rows that are nearest each centre of a finished RUN."""
    from dkmeans.fitting.tables import nearest_rows, table_output
    from dkmeans.sources.files import list_files

    with _applying(run, inputs, values) as (model, settings, caller):
        spared = [*caller.spared, *(file.named for file in list_files(inputs))]
        write = table_output(output, spared, settings.overwrite)
        write(nearest_rows(model, inputs, count, settings, caller))
    click.echo(f"Results: {output}")


@main.command()
@click.argument("run")
@_output_option("A .parquet or .csv path.")
@overwrite_option
def centers(run: str, output: str, overwrite: bool) -> None:
    """Write the centres of a finished RUN as a table."""
    from dkmeans.fitting.stored import open_run, stored_model
    from dkmeans.fitting.tables import centers_table, table_output

    reader = open_run(run)
    table_output(output, [reader.root], overwrite)(centers_table(stored_model(reader)))
    click.echo(f"Results: {output}")


@main.command("k-distance")
@_inputs
@setting_options("min_samples", "metric", "scale", "feature_weights", *READING)
@cluster_options
@json_option
def k_distance(inputs: tuple[str, ...], as_json: bool, **values: Any) -> None:
    """Help to choose --eps for --method dbscan: show what makes how many rows core rows."""
    from dkmeans.fitting.neighbours import k_distances

    cluster, settings = take_cluster(values), settings_from(values | {"method": "dbscan"})
    with working(inputs, settings, cluster) as listener:
        distances = k_distances(list(inputs), settings, listener).tolist()
    summary.show({"distances": distances}, as_json, summary.k_distance_lines(distances))


@main.command("run")
@click.argument("job", type=click.Path(path_type=Path))
@click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE",
    help="Give one of the file's values, as date=2026-01-02, or a key, as fit.n_clusters=9.",
)  # fmt: skip
@click.option(
    "--dry-run", is_flag=True, help="Show the rows, reads, memory and outputs, and write nothing."
)
@cluster_options
@json_option
def run_command(
    job: Path, assignments: tuple[str, ...], dry_run: bool, as_json: bool, **values: Any
) -> None:
    """Run a JOB file: its fit, and then its outputs. Run it again to resume."""
    from dkmeans.jobs import runner
    from dkmeans.jobs.cluster_file import read_cluster_file
    from dkmeans.jobs.job_file import read_job_file

    plan = read_job_file(job, assignments)
    cluster = take_cluster(values) or ({"cluster": plan.cluster} if plan.cluster else {})
    if dry_run:
        if "cluster" in cluster:
            read_cluster_file(cluster["cluster"])
        facts = runner.dry_run(plan)
        summary.show(facts, as_json, summary.dry_run_lines(facts))
        return
    with working(plan.inputs, plan.settings, cluster) as listener:
        facts = runner.run_job(plan, listener)
    summary.show(facts, as_json, summary.job_lines(facts))


@main.command()
def schema() -> None:
    """Print the JSON Schema of job files."""
    from dkmeans.jobs import job_file

    click.echo(json.dumps(job_file.schema(), indent=1))


@main.command()
@click.argument("path")
@setting_options("n_clusters", *READING)
@json_option
def inspect(path: str, as_json: bool, **values: Any) -> None:
    """Show an input's shape and plan, or a run's state."""
    from dkmeans.fitting.describe import describe_path

    facts = describe_path(path, settings_from(values))
    summary.show(facts, as_json, summary.inspect_lines(facts))


@main.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default="dkmeans-demo",
    show_default=True,
    help="The folder for the results.",
)
@setting_options("n_clusters")
@cluster_options
@json_option
def demo(output: Path, as_json: bool, **values: Any) -> None:
    """Cluster a photograph's pixels by colour, by way of a zarr store."""
    from dkmeans.cli.demo import CREDIT, write_picture, write_pixels
    from dkmeans.cli.fitting import fit_facts

    run, picture, cluster = output / "run.zarr", output / "colours.png", take_cluster(values)
    settings = settings_from(values | {"checkpoint": run, "overwrite": True, "random_state": 0})
    pixels = write_pixels(output)
    facts = fit_facts([str(pixels)], settings, cluster) | {
        "input": str(pixels),
        "picture": str(picture),
    }
    write_picture(run, picture)
    lines = [f"Input: {pixels}. {CREDIT}", *summary.fit_lines(facts), f"Picture: {picture}"]
    summary.show(facts, as_json, iter(lines))
