"""The commands."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from dkmeans import __version__
from dkmeans.cli import summary
from dkmeans.cli.exits import Commands
from dkmeans.cli.options import (
    FIELDS,
    Command,
    cluster_options,
    json_option,
    setting_options,
    settings_from,
    sweep_from,
)
from dkmeans.cli.progress import progress
from dkmeans.cli.workers import cluster_for
from dkmeans.fitting.settings import METHODS

_BUDGET = ("absent_chunks", "memory_limit", "n_threads")
_truth_option = click.option(
    "--truth", metavar="PATH", help="An array with a known class for each row, to compare with."
)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="dkmeans")
def main() -> None:
    """Exact, fast, resumable k-means for data bigger than memory."""


def _fit_options(*left_out: str) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        options: list[Callable[[Command], Command]] = [
            click.argument("inputs", nargs=-1, required=True, metavar="INPUT..."),
            click.option(
                "--method", type=click.Choice(list(METHODS)), default="kmeans", show_default=True
            ),
            setting_options(*(name for name in FIELDS if name not in left_out)),
            click.option("--weight", metavar="PATH", help="An array with a weight for each row."),
            _truth_option,
            cluster_options,
            json_option,
        ]
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _fit(inputs: tuple[str, ...], as_json: bool, **values: Any) -> None:
    others = {name: values.pop(name) for name in ("weight", "truth", "workers", "scheduler")}
    asked = sweep_from(values)
    settings = settings_from(values)
    from dkmeans.cli.fitting import fit_facts

    facts = fit_facts(list(inputs), settings, asked, **others)
    summary.show(facts, as_json, summary.fit_lines(facts))


@main.command("fit")
@_fit_options()
def fit_command(**values: Any) -> None:
    """Cluster the rows of zarr arrays or .npy files.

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
@click.option("-o", "--output", required=True, metavar="PATH", help="The HTML file to write.")
@_truth_option
@click.option("--overwrite", is_flag=True, help="Replace a file that is not one of our reports.")
def report(run: str, output: str, truth: str | None, overwrite: bool) -> None:
    """Draw a RUN, and its choice of k, in one HTML file."""
    from dkmeans.report import write_report

    write_report(run, output, truth, overwrite)
    click.echo(f"Report: {output}")


@main.command()
@click.argument("run")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option(
    "-o", "--output", required=True, metavar="PATH", help="The zarr store for the labels."
)
@setting_options("overwrite", *_BUDGET)
@cluster_options
@json_option
def predict(
    run: str,
    inputs: tuple[str, ...],
    output: str,
    workers: int | None,
    scheduler: str | None,
    as_json: bool,
    **values: Any,
) -> None:
    """Label rows with the nearest centre of a finished RUN."""
    from dkmeans.fitting.stored import write_labels

    if Path(output).suffix.lower() in (".csv", ".tsv", ".parquet", ".npy"):
        raise click.BadParameter(
            "labels are written as a zarr store; name it like labels.zarr.", param_hint="-o"
        )
    settings = settings_from(values)
    with cluster_for(workers, scheduler, settings), progress() as listener:
        sizes = write_labels(run, list(inputs), output, settings, listener).tolist()
    facts = {"k": len(sizes), "rows": sum(sizes), "sizes": sizes, "output": output}
    summary.show(facts, as_json, summary.predict_lines(facts))


@main.command()
@click.argument("path")
@setting_options("n_clusters", *_BUDGET)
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
def demo(
    output: Path, workers: int | None, scheduler: str | None, as_json: bool, **values: Any
) -> None:
    """Cluster a photograph's pixels by colour, by way of a zarr store."""
    from dkmeans.cli.demo import CREDIT, write_picture, write_pixels
    from dkmeans.cli.fitting import fit_facts

    run, picture = output / "run.zarr", output / "colours.png"
    settings = settings_from(values | {"checkpoint": run, "overwrite": True, "random_state": 0})
    pixels = write_pixels(output)
    facts = fit_facts([str(pixels)], settings, workers=workers, scheduler=scheduler) | {
        "input": str(pixels),
        "picture": str(picture),
    }
    write_picture(run, picture)
    lines = [f"Input: {pixels}. {CREDIT}", *summary.fit_lines(facts), f"Picture: {picture}"]
    summary.show(facts, as_json, iter(lines))
