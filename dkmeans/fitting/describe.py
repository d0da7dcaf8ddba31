"""Facts about a result, a run store or an input, as JSON values."""

import math
from typing import Any

from dkmeans.algorithms.sample import sample_size
from dkmeans.engine import Budget, Engine, Site
from dkmeans.fitting.model import Model
from dkmeans.fitting.needs import USUAL_DIGITS, divide
from dkmeans.fitting.opening import reading_of
from dkmeans.fitting.settings import Settings
from dkmeans.sources import Source, open_source
from dkmeans.sources.places import locate
from dkmeans.store.reader import RunReader


def describe_model(model: Model) -> dict[str, Any]:
    solution, method = model.solution, model.settings["method"]
    facts = {
        "method": method,
        "k": len(solution.sizes),
        "rows": model.n_rows,
        "columns": model.space.n_columns,
        "features": model.feature_names,
        "id": model.id_column,
        "set_aside": model.set_aside,
        "skipped_rows": model.n_skipped,
        "movements": None if model.movements is None else model.movements.tolist(),
        "inertia": solution.inertia,
        "total_ss": solution.total,
        "between_ss": solution.explained,
        "sizes": solution.sizes.tolist(),
        "iterations": len(solution.history),
        "passes": model.n_passes,
        "stop_reason": solution.stop_reason,
        "sample_rows": model.sample_size,
        "skipped_share": model.skipped_share,
        "seed": model.settings["random_state"],
        "remark": model.remark,
        "metric": "manhattan"
        if method == "kmedians"
        else model.settings.get("metric", "euclidean"),
    }
    if method == "mixture":
        facts |= {"log_likelihood": -solution.cost}
        facts |= information_criteria(model, solution.cost, model.n_rows)
    if method == "dbscan":
        facts["noise_rows"] = model.n_rows - int(solution.sizes.sum())
    if "medoid_rows" in solution.extra:
        facts["medoid_rows"] = solution.extra["medoid_rows"].tolist()
    if "landmarks" in solution.extra:
        facts["leaves" if method == "agglomerative" else "landmarks"] = len(
            solution.extra["groups"]
        )
    return facts


def information_criteria(model: Model, cost: float, n_rows: int) -> dict[str, float]:
    """Of a mixture, where `cost` is minus the log-likelihood of that many rows."""
    from dkmeans.algorithms.mixture import n_parameters

    count = n_parameters(model.settings["covariance_type"], *model.solution.centers.shape)
    return {"bic": 2 * cost + count * math.log(n_rows), "aic": 2 * cost + 2 * count}


def describe_path(path: str, settings: Settings) -> dict[str, Any]:
    reader = RunReader(locate(path))
    if reader.exists:
        return _describe_run(reader)
    source = open_source(path, reading_of(settings))
    assert isinstance(source, Source)
    return describe_input(source, settings)


def _describe_run(reader: RunReader) -> dict[str, Any]:
    result, checkpoint = reader.result(), reader.checkpoint()
    facts: dict[str, Any] = {
        "kind": "run",
        "state": "finished" if result and not checkpoint else "unfinished",
    }
    if checkpoint:
        facts |= {
            "checkpoint_iteration": checkpoint.facts["iteration"],
            "checkpoint_settings": checkpoint.facts["settings"],
        }
    if sweep := reader.sweep():
        asked = sweep.facts["asked"]
        facts["sweep"] = {"asked": asked, "references": len(sweep.arrays["sets"]) - 1}
        facts["state"] = "finished" if asked and not checkpoint else "unfinished"
    if result is None:
        return facts
    facts |= {"holds": result.facts["kind"], "settings": result.facts["settings"]}
    if result.facts["kind"] == "labels":
        return facts | {"rows": result.facts["n_rows"], "sizes": result.arrays["sizes"].tolist()}
    return facts | describe_model(Model.from_entry(result))


def describe_input(source: Source, settings: Settings) -> dict[str, Any]:
    """The input's shape, and the plan for a fit of it on this machine. No rows are read."""
    size = sample_size(source.n_rows, source.n_columns, settings.n_clusters)
    with Site(Budget(settings.memory_limit, owns_process=True), settings.n_threads) as site:
        shares = divide(site, source, settings, size)
        plan = Engine(site, source, None, shares.needs(USUAL_DIGITS), shares.reserved).plan
        budget = int(site.room.limit)
    return {
        "kind": "input",
        "rows": source.n_rows,
        "columns": source.n_columns,
        "features": source.feature_names,
        "id": source.table and source.table.chosen.id_column,
        "set_aside": source.table.chosen.set_aside if source.table else {},
        "dtype": source.dtype.name,
        "bytes": source.n_rows * source.row_bytes,
        "chunk_rows": source.grain if source.tile_bytes and not source.table else None,
        "plan": {
            "k": settings.n_clusters,
            "memory_limit": budget,
            "threads": plan.pace.threads,
            "blocks": sum(len(span.blocks) for span in plan.spans),
            "tasks": len(plan.spans),
            "rows_kept_in_memory": sum(span.n_rows for span in plan.spans if span.keep.pins_rows),
            "sample_rows": size,
        },
    }
