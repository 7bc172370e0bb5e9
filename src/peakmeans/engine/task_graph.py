"""One round as a Dask graph: a task for each batch, and a tree of merges above them."""

import bisect
import itertools
import re
import uuid
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import cloudpickle
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef

from peakmeans._version import __version__
from peakmeans.engine.batch import Batch, JobSpec
from peakmeans.engine.job import LARGE_RESULT_BYTES

#: The most results that one merge task, or the client, takes; and the bytes at which it takes fewer.
FAN_IN, MERGE_BYTES = 8, 2**23
#: A bigger spec is a task of its own, so that it travels once to each worker and not once for each batch.
INLINE_BYTES = 2**16


def _entry_point(version: str) -> Callable[..., Any]:
    """A function that pickles by value, so that the scheduler needs no peakmeans and a worker can explain."""

    def peakmeans(name: str, *arguments: Any) -> Any:
        import importlib
        import socket
        import sys

        if name == "release" and "peakmeans.engine.on_worker" not in sys.modules:
            return None  # This worker took no part, and may have no room for the imports.
        try:
            found = importlib.import_module("peakmeans._version").__version__
            if found == version:
                return getattr(importlib.import_module("peakmeans.engine.on_worker"), name)(*arguments)
            fault = f"has peakmeans {found}"
        except ModuleNotFoundError as error:
            fault = f"does not have {str(error.name).partition('.')[0]}"
        return (
            f"A worker on {socket.gethostname()} {fault}. "
            f"Install peakmeans {version}, and the same packages as here, on every worker."
        )

    return peakmeans


#: Calls the named function of `on_worker`. It returns text if the worker cannot.
call = _entry_point(__version__)


class Round(NamedTuple):
    graph: HighLevelGraph
    batches: dict[Hashable, Batch]
    #: The worker for which each task is meant.
    assigned: dict[Hashable, str]
    #: The results that the client fetches.
    roots: list[Hashable]
    #: Of the pickled spec and batches.
    nbytes: int


def round_of(
    spec: JobSpec,
    batches: Sequence[Batch],
    inputs: Mapping[Hashable, Any],
    lease: str,
    cache: int | None,
    allowed: list[str] | None,
) -> Round:
    """With `allowed`, every task of the round keeps to those workers."""
    # The dashboard cuts a name at the first word that is not all letters.
    name = "-".join(["peakmeans", *re.findall("[A-Za-z]+", spec.job.name)])
    suffix, tasks = uuid.uuid4().hex, dict(inputs)
    shared: Any = cloudpickle.dumps(spec)
    nbytes = len(shared)
    # Totals are about as large as the centres that the spec carries.
    fan_in = min(max(MERGE_BYTES // nbytes, 2), FAN_IN)
    if nbytes > INLINE_BYTES:
        key: Hashable = f"{name}-spec-{suffix}"
        tasks[key], shared = Task(key, bytes, shared), TaskRef(key)
    common = lease, cache, suffix, shared
    by_key: dict[Hashable, Batch] = {(f"{name}-{suffix}", i): batch for i, batch in enumerate(batches)}
    for key, batch in by_key.items():
        nbytes += len(pickled := cloudpickle.dumps(batch))
        tasks[key] = Task(key, call, "run", *common, pickled, *map(TaskRef, batch.inputs))
    # A batch of a Dask collection runs best wherever its chunks were made.
    placed = {key: batch for key, batch in by_key.items() if not batch.inputs}
    level, merges = list(by_key), itertools.count()

    def merged(group: Sequence[Hashable]) -> Hashable:
        key = f"{name}-merge-{suffix}", next(merges)
        tasks[key] = Task(key, call, "merge", *common, *map(TaskRef, group))
        return key

    def merged_in_place(group: Sequence[Hashable]) -> Hashable:
        """Every worker has the spec, so Dask would send the results to whichever has the shortest queue."""
        key = merged(group)
        if group[0] in placed:
            placed[key] = replace(placed[group[0]], pinned=allowed is not None)
        return key

    annotations: dict[str, Any] = {}
    if spec.job.result_bytes >= LARGE_RESULT_BYTES:
        in_order = sorted((min(batch.partitions), key) for key, batch in by_key.items())
        level = _halves(in_order, merged_in_place)
        # Merges first, and then batches from left to right. Dask's own order leaves many branches half done.
        priorities = {key: float(key not in inputs) for key in tasks}
        priorities |= {key: 1 - (first + 1) / spec.n_partitions for first, key in in_order}
        annotations["priority"] = priorities.get
    while len(level) > fan_in:
        level = [merged(level[i : i + fan_in]) for i in range(0, len(level), fan_in)]
    workers = {} if allowed is None else dict.fromkeys(tasks, allowed)
    workers |= {key: [batch.worker] for key, batch in placed.items()}
    loose = {key: key in placed and not placed[key].pinned for key in workers}
    annotations |= {"workers": workers.get, "allow_other_workers": loose.get}
    layer = MaterializedLayer(tasks, annotations=annotations)
    assigned = {key: batch.worker for key, batch in (by_key | placed).items()}
    return Round(HighLevelGraph({name: layer}, {name: set()}), by_key, assigned, level, nbytes)


def _halves(tasks: list[tuple[int, Hashable]], merged: Callable[[Sequence[Hashable]], Hashable]) -> list[Hashable]:
    """Merge tasks, in order of their first partitions, along the fixed tree until two are left.

    Results that are not siblings in that tree cannot be added, so any other pairing would only pile them up.
    """
    if len(tasks) <= 2:
        return [key for _, key in tasks]
    first, last = tasks[0][0], tasks[-1][0]
    height = (first ^ last).bit_length() - 1
    middle = bisect.bisect_left(tasks, (last >> height << height,))
    sides = _halves(tasks[:middle], merged), _halves(tasks[middle:], merged)
    return [merged(side) if len(side) > 1 else side[0] for side in sides]
