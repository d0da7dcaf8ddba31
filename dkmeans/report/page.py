"""Fill the template from a run store."""

import io
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from dkmeans import __version__, plots
from dkmeans.errors import InputError, StoreError
from dkmeans.fitting.describe import describe_model
from dkmeans.fitting.model import Model
from dkmeans.fitting.settings import Settings
from dkmeans.fitting.stored import open_run, stored_model
from dkmeans.fitting.truth import Agreement, agreement_with, stored_agreement
from dkmeans.plots.style import SIZE
from dkmeans.sources import Reading
from dkmeans.sources.labels import open_labels
from dkmeans.sources.places import locate, open_bytes, replacing
from dkmeans.sweep.results import Choice, stored_gap

_MARK = '<meta name="generator" content="dkmeans'
_MOST_ROWS, _MOST_COLUMNS = 1000, 12
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "dkmeans", "font.size": 10}


def _drawn(plot: Callable[..., Any], subject: Any) -> Markup:
    # Text stays text, so the browser's fonts draw what Matplotlib's lack.
    with matplotlib.rc_context(_SVG), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")
        figure, svg = Figure(SIZE, layout="constrained"), io.StringIO()
        plot(subject, ax=figure.add_subplot())
        empty = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(svg, format="svg", dpi=200, metadata=empty)
    return Markup("<svg" + svg.getvalue().partition("<svg")[2])


def _profile(model: Model) -> dict[str, Any]:
    """The largest clusters' centres, in the columns that part the clusters most."""
    centers, sizes = model.solution.centers, model.solution.sizes
    scores = centers if model.preview is None else model.z_scores(model.preview)
    parting = np.average((scores - np.average(scores, 0, sizes)) ** 2, 0, sizes)
    columns = np.sort(np.argsort(-parting, kind="stable")[:_MOST_COLUMNS])
    rows = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_ROWS])
    names = model.column_names
    body = [
        [str(row), f"{sizes[row]:,}", *(f"{value:.6g}" for value in centers[row, columns])]
        for row in rows
    ]
    return {
        "cells": [["Cluster", "Rows", *(names[column] for column in columns)], *body],
        "n_rows": len(rows),
        "n_columns": len(columns),
    }


def _crossed(agreement: Agreement) -> list[list[str]]:
    table = agreement.frame().iloc[:_MOST_ROWS, :100]
    body = ([str(name), *(f"{count:,}" for count in counts)] for name, counts in table.iterrows())
    return [["Class", *map(str, table.columns)], *body]


def write_report(
    run: str | os.PathLike[str],
    output: str | os.PathLike[str],
    truth: Any = None,
    overwrite: bool = False,
) -> None:
    """Write a run's report. Only an earlier report is replaced without `overwrite`."""
    reader, target = open_run(run), locate(output)
    if target.exists() and not (target.is_file() and (overwrite or _is_report(target))):
        raise StoreError(
            f"{output} exists and is not a dkmeans report. Pass --overwrite to replace a file, or"
            " choose another path."
        )
    gap = stored_gap(reader)
    model = stored_model(reader) if gap is None or reader.result() else None
    agreement = stored_agreement(reader)
    if truth is not None:
        columns = (*model.set_aside, *model.column_names) if model else ()
        if isinstance(truth, str) and truth in columns and not locate(truth).exists():
            raise InputError(
                f"A report reads only the run, so it cannot read the column {truth!r}. Run the fit"
                " again with that --truth, which is quick, and then the report without it."
            )
        agreement = agreement_with(reader, open_labels(truth, Reading()), Settings())
    labels = reader.labels(lazily=True)() if model else None
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dkmeans.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(
        name=reader.root.name,
        version=__version__,
        plots=plots,
        drawn=_drawn,
        choice=gap and Choice(gap, None),
        model=model,
        facts=model and describe_model(model),
        profile=model and len(model.solution.sizes) and _profile(model),
        agreement=agreement,
        label_map=labels if labels is not None and labels.ndim > 1 else None,
        crossed=agreement and _crossed(agreement),
    )
    with replacing(target) as file:
        file.write(page.encode())


def _is_report(path: Path) -> bool:
    with open_bytes(path) as file:
        return _MARK.encode() in file.read(512)
