"""What the commands print on stdout."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

_LISTED_SIZES = 20
_STOPS = {
    "converged": "no label changed",
    "tol": "the gain fell below tol",
    "no_improvement": "the smoothed inertia stopped falling",
    "partial_fit": "it was one step of partial_fit",
    "max_iter": "max_iter was reached",
    "few_distinct_rows": "every distinct row has a centre",
    "no_better_swap": "no swap of medoids helped",
    "likelihood": "the likelihood changed by less than tol",
}
_WAYS = {
    "exact": "Exact",
    "best_sample": "The medoids of the best sample (CLARA)",
    "landmarks": "By way of {landmarks:,} landmarks",
    "micro_clusters": "The tree's leaves are {leaves:,} k-means micro-clusters",
}


def show(facts: dict[str, Any], as_json: bool, lines: Iterator[str]) -> None:
    click.echo(json.dumps(facts) if as_json else "\n".join(lines))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def sizes_line(sizes: list[int]) -> str:
    if len(sizes) <= _LISTED_SIZES:
        return "Cluster sizes: " + (" ".join(f"{size:,}" for size in sizes) or "none")
    return (
        f"Cluster sizes: {min(sizes):,} to {max(sizes):,}, median"
        f" {sorted(sizes)[len(sizes) // 2]:,}"
    )


def _some(items: list[str]) -> str:
    more = len(items) - _LISTED_SIZES
    return ", ".join(items[:_LISTED_SIZES]) + f", and {more:,} more" * (more > 0)


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)


def column_lines(facts: dict[str, Any]) -> Iterator[str]:
    if facts["features"]:
        names = Counter(re.sub(r"\[\d+\]$", "", name) for name in facts["features"])
        listed = [_printable(n) + f" ({count} values)" * (count > 1) for n, count in names.items()]
        yield f"Columns used: {_some(listed)}"
    if facts["set_aside"]:
        by_reason: dict[str, list[str]] = {}
        for name, why in facts["set_aside"].items():
            by_reason.setdefault(why, []).append(_printable(name))
        yield "Set aside: " + "; ".join(f"{_some(some)} ({why})" for why, some in by_reason.items())


def _skipped_lines(facts: dict[str, Any]) -> Iterator[str]:
    if facts["skipped_rows"]:
        yield f"Left out as missing, with the label -1: {_count(facts['skipped_rows'], 'row')}"


def _movement_line(movements: list[float]) -> str:
    if len(movements) <= _LISTED_SIZES:
        return "Centres moved by: " + " ".join(f"{distance:.3g}" for distance in movements)
    most = max(movements)
    median = sorted(movements)[len(movements) // 2]
    return (
        f"Centres moved by: median {median:.3g}, most {most:.3g} (cluster {movements.index(most)})"
    )


def model_lines(facts: dict[str, Any]) -> Iterator[str]:
    yield (
        f"{_count(facts['k'], 'cluster')} of {_count(facts['rows'], 'row')} x"
        f" {_count(facts['columns'], 'column')}"
    )
    yield from column_lines(facts)
    yield from _skipped_lines(facts)
    reason, reads = facts["stop_reason"], f"{_count(facts['passes'], 'read')} of the input"
    if reason in _WAYS:
        yield f"{_WAYS[reason].format(**facts)}; {reads}"
    else:
        yield f"{_count(facts['iterations'], 'iteration')}, {reads}; stopped as {_STOPS[reason]}"
    if reason in _STOPS and (facts["sample_rows"] or facts["rows"]) < facts["rows"]:
        yield (
            f"The start came from a sample of {facts['sample_rows']:,} rows; these figures cover"
            " every row"
        )
    yield sizes_line(facts["sizes"])
    if facts["movements"]:
        yield _movement_line(facts["movements"])
    yield from _objective_lines(facts)
    if facts["remark"]:
        yield facts["remark"]


def _objective_lines(facts: dict[str, Any]) -> Iterator[str]:
    method, inertia, total, between = (
        facts[n] for n in ("method", "inertia", "total_ss", "between_ss")
    )
    if method == "dbscan":
        yield f"Noise, with the label -1: {_count(facts['noise_rows'], 'row')}"
    elif method == "mixture":
        yield "Log-likelihood {log_likelihood:.7g}, BIC {bic:.7g}, AIC {aic:.7g}".format(**facts)
    elif method in ("kmedians", "kmedoids"):
        yield f"Sum of {facts['metric']} distances (inertia): {inertia:.7g}"
    else:
        share = f"between {between:.7g}" + (f" ({between / total:.1%})" if total else "")
        if facts["metric"] == "cosine":  # A centre has length 1, so it is not its rows' mean.
            yield f"Sums of squares: total {total:.7g}, within {total - between:.7g}, {share}"
            yield f"Inertia, about centres of length 1: {inertia:.7g}"
        else:
            yield f"Sums of squares: total {total:.7g}, within (inertia) {inertia:.7g}, {share}"
    if "medoid_rows" in facts:
        yield f"Medoids, as rows counted from 0: {_some(list(map(str, facts['medoid_rows'])))}"


def fit_lines(facts: dict[str, Any]) -> Iterator[str]:
    if "choice" in facts:
        yield facts["choice"]["text"] + "\n"
    if facts["already_finished"]:
        yield "This run was already finished."
    elif facts["resumed_from"] is not None:
        yield f"Resumed from iteration {facts['resumed_from']}."
    yield from model_lines(facts)
    if "adjusted_rand" in facts:
        yield f"Adjusted Rand index against the known classes: {facts['adjusted_rand']:.4f}"
    yield f"Results: {facts['output']} (centers, sizes, labels)"
    yield from (f"{name.capitalize()}: {path}" for name, path in facts["outputs"].items())


def job_lines(facts: dict[str, Any]) -> Iterator[str]:
    if facts["start"]:
        yield f"Started from {facts['start']}"
    if facts["unmatched"]:
        yield f"Started afresh: no finished run before this one matches {facts['unmatched']}"
    yield from fit_lines(facts)
    if facts["drifted"]:
        yield f"DRIFT: these clusters moved too far: {_some(list(map(str, facts['drifted'])))}"


def dry_run_lines(facts: dict[str, Any]) -> Iterator[str]:
    yield from inspect_lines(facts)
    yield "Reads, at most: " + ", ".join(f"{count} {why}" for why, count in facts["reads"].items())
    if facts["start"]:
        yield f"Would start from {facts['start']}"
    if facts["unmatched"]:
        yield f"Would start afresh: no finished run before this one matches {facts['unmatched']}"
    yield from (f"Would write {name}: {path}" for name, path in facts["outputs"].items())


def predict_lines(facts: dict[str, Any]) -> Iterator[str]:
    yield f"Labelled {_count(facts['rows'], 'row')}"
    yield from _skipped_lines(facts)
    yield sizes_line(facts["sizes"])
    yield f"Results: {facts['output']}"


def k_distance_lines(distances: list[float]) -> Iterator[str]:
    yield "Core rows  eps"
    for share in (0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99):
        yield f"{share:9.0%}  {distances[math.ceil(share * len(distances)) - 1]:.4g}"


def _settings_line(settings: dict[str, Any]) -> str:
    return "Settings: " + ", ".join(
        f"{name}={value}" for name, value in settings.items() if value is not None
    )


def inspect_lines(facts: dict[str, Any]) -> Iterator[str]:
    if facts["kind"] == "input":
        plan = facts["plan"]
        chunks = (
            f", in chunks of {_count(facts['chunk_rows'], 'row')}" if facts["chunk_rows"] else ""
        )
        yield (
            f"{_count(facts['rows'], 'row')} x {_count(facts['columns'], 'column')} of"
            f" {facts['dtype']} ({facts['bytes'] / 1e6:,.1f} MB){chunks}"
        )
        yield from column_lines(facts)
        yield f"Plan for k={plan['k']} in {plan['memory_limit'] / 1e6:,.0f} MB:"
        yield (
            f"  {_count(plan['blocks'], 'block')} in {_count(plan['tasks'], 'task')}, on"
            f" {_count(plan['threads'], 'thread')}"
        )
        yield f"  {plan['rows_kept_in_memory'] / facts['rows']:.0%} of the rows stay in memory"
        yield f"  the start comes from {_count(plan['sample_rows'], 'row')}"
        return
    if sweep := facts.get("sweep"):
        state = "A finished" if sweep["asked"] else "An unfinished"
        yield f"{state} sweep over k, with {_count(sweep['references'], 'reference')}."
    if "checkpoint_iteration" in facts:
        yield (
            f"An unfinished fit, at iteration {facts['checkpoint_iteration']}. Run its command"
            " again to resume it."
        )
        yield _settings_line(facts["checkpoint_settings"])
    elif "holds" not in facts and not sweep:
        yield "An unfinished fit, with no checkpoint yet."
    if "holds" in facts:
        yield {"fit": "A finished fit", "model": "A saved model", "labels": "Predicted labels"}[
            facts["holds"]
        ]
        yield from model_lines(facts) if "k" in facts else [sizes_line(facts["sizes"])]
        yield _settings_line(facts["settings"])
