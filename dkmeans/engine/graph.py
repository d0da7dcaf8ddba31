"""One pass as a Dask graph: a task for each span, then a tree that combines their results."""

import itertools
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from dask.task_spec import DataNode, Task, TaskRef

from dkmeans.blocks import Block, Stage
from dkmeans.engine.tasks import Span, combine_all

_FAN_IN = 4
Key = tuple[str, int]
Graph = dict[Any, Any]


def pass_graph(
    stage: Stage[Block, Any] | None,
    spans: Sequence[Span],
    span_task: Callable[[Key, Any, int], Task],
) -> tuple[Graph, list[Key]]:
    """Return the graph, and the keys of the few partial results that the caller is to combine."""
    # Never the same keys twice: a cluster must not serve the results of other data.
    token = uuid.uuid4().hex
    leaves = [(f"span-{token}", i) for i in range(len(spans))]
    if len(spans) <= _FAN_IN:  # On a cluster, each further level of tasks costs about 10 ms.
        return {
            key: span_task(key, DataNode(None, stage), i) for i, key in enumerate(leaves)
        }, leaves
    stage_key = (f"stage-{token}", 0)  # A key of its own, so that each worker fetches it once.
    graph: Graph = {key: span_task(key, TaskRef(stage_key), i) for i, key in enumerate(leaves)}
    graph[stage_key] = DataNode(stage_key, stage)

    def combined(keys: list[Key]) -> Key:
        key = (f"combine-{token}", len(graph))
        graph[key] = Task(key, combine_all, TaskRef(stage_key), *map(TaskRef, keys))
        return key

    def tree(keys: list[Key]) -> Key:
        while len(keys) > 1:
            keys = [combined(keys[i : i + _FAN_IN]) for i in range(0, len(keys), _FAN_IN)]
        return keys[0]

    by_worker = itertools.groupby(zip(spans, leaves, strict=True), lambda pair: pair[0].worker)
    return graph, [tree([tree([key for _, key in pairs]) for _, pairs in by_worker])]
