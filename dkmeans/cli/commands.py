"""The commands."""

from pathlib import Path
from typing import Any

import click

from dkmeans import __version__
from dkmeans.cli import summary
from dkmeans.cli.exits import Commands
from dkmeans.cli.options import FIELDS, cluster_options, json_option, setting_options, settings_from
from dkmeans.cli.progress import progress
from dkmeans.cli.workers import cluster_for
from dkmeans.fitting.settings import METHODS, Settings

_BUDGET = ("absent_chunks", "memory_limit", "n_threads")


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="dkmeans")
def main() -> None:
    """Exact, fast, resumable k-means for data bigger than memory."""


def _fit(
    inputs: list[str],
    weight: str | None,
    workers: int | None,
    scheduler: str | None,
    settings: Settings,
) -> dict[str, Any]:
    from dkmeans.fitting.describe import describe_model
    from dkmeans.fitting.fit import fit

    with cluster_for(workers, scheduler, settings), progress() as listener:
        result = fit(inputs, weight, settings, listener, owns_process=True)
    return describe_model(result.model) | {
        "resumed_from": result.resumed_from,
        "already_finished": result.was_finished,
        "output": settings.checkpoint,
    }


@main.command("fit")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("--method", type=click.Choice(list(METHODS)), default="kmeans", show_default=True)
@setting_options(*FIELDS)
@click.option("--weight", metavar="PATH", help="An array with a weight for each row.")
@cluster_options
@json_option
def fit_command(
    inputs: tuple[str, ...],
    weight: str | None,
    workers: int | None,
    scheduler: str | None,
    as_json: bool,
    **values: Any,
) -> None:
    """Cluster the rows of zarr arrays or .npy files.

    Run the same command again to resume an unfinished run.
    """
    facts = _fit(list(inputs), weight, workers, scheduler, settings_from(values))
    summary.show(facts, as_json, summary.fit_lines(facts))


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

    run, picture = output / "run.zarr", output / "colours.png"
    settings = settings_from(values | {"checkpoint": run, "overwrite": True, "random_state": 0})
    pixels = write_pixels(output)
    facts = _fit([str(pixels)], None, workers, scheduler, settings) | {
        "input": str(pixels),
        "picture": str(picture),
    }
    write_picture(run, picture)
    lines = [f"Input: {pixels}. {CREDIT}", *summary.fit_lines(facts), f"Picture: {picture}"]
    summary.show(facts, as_json, iter(lines))
