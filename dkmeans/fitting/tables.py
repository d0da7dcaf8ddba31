"""Small tables about a model: its centres, and the rows that are nearest them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dkmeans.algorithms.typical import Typical, ranks_in_cluster
from dkmeans.errors import SettingsError
from dkmeans.fitting.apply import open_for
from dkmeans.fitting.model import Model
from dkmeans.fitting.opening import locating
from dkmeans.fitting.outputs import A_PROGRAM, Caller, every_row, with_ids
from dkmeans.fitting.settings import Settings
from dkmeans.fitting.sinks import fields_beside
from dkmeans.sources import known_of
from dkmeans.sources.places import Location, locate

_MOST_NEAREST = 2**22


def nearest_rows(
    model: Model, data: Any, count: int, settings: Settings, caller: Caller = A_PROGRAM
) -> Any:
    """An Arrow table of each cluster's `count` rows that are nearest its centre."""
    import pyarrow as pa

    most = _MOST_NEAREST // len(model.solution.sizes)
    if not (isinstance(count, int | np.integer) and 1 <= count <= most):
        raise SettingsError(
            f"The rows for each centre should be from 1 to {most:,}, not {count!r}."
        )
    opened, ids = with_ids(open_for(model, data, settings, keep=()), settings)
    screen = known_of(opened).screen
    stage = Typical(model.labeller, count, screen and screen.apply)
    with caller.site(settings) as site, locating(opened):
        found = every_row(site, model, opened, caller.tell, "Finding the nearest rows").fold(stage)
    rank = ranks_in_cluster(found.labels)
    columns = {
        "cluster": found.labels,
        "rank": rank,
        "row": found.numbers,
        "distance": found.distances,
    }
    grid = known_of(opened).grid
    if grid and len(grid.shape) > 1:
        columns = (
            dict(zip(grid.dims, np.unravel_index(found.numbers, grid.shape), strict=True)) | columns
        )
    fields_beside([ids] if ids else [], *((name, "") for name in columns))
    return pa.table(({ids.name: ids.take(found.numbers)} if ids else {}) | columns)


def centers_table(model: Model) -> Any:
    """An Arrow table with each cluster's number, size and centre."""
    import pyarrow as pa

    solution, names = model.solution, model.column_names
    own = [name + "_" * (name in names) for name in ("cluster", "size")]
    return pa.table(
        [np.arange(len(solution.sizes)), solution.sizes, *solution.centers.T], [*own, *names]
    )


def table_output(
    output: Location, inputs: Sequence[Path], overwrite: bool
) -> Callable[[Any], None]:
    """A function that writes a small Arrow table there."""
    from dkmeans.store.tables import TableFile, is_table

    if not is_table(path := locate(output)):
        raise SettingsError(f"{output} should end in .parquet, .csv or .tsv.")

    def write(table: Any) -> None:
        file = TableFile(path, table.schema)
        file.check(inputs, overwrite)
        file.write([file.encode(table)])

    return write
