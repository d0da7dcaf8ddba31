"""Run passes over a source, on this machine's threads or on a Dask cluster, within a budget."""

from dkmeans.engine.engine import Engine
from dkmeans.engine.fanout import fan_out
from dkmeans.engine.memory import Budget
from dkmeans.engine.per_row import RowFunction, map_rows
from dkmeans.engine.plan import least_bytes
from dkmeans.engine.site import Site
from dkmeans.engine.staging import Gathered, Stash

__all__ = [
    "Budget",
    "Engine",
    "Gathered",
    "RowFunction",
    "Site",
    "Stash",
    "fan_out",
    "least_bytes",
    "map_rows",
]
