"""What Dask and distributed have no public way to tell."""

import functools
import os
import uuid
from collections.abc import Hashable, Iterator
from typing import Any

# Dask and xarray keep a stored array, or a task's arguments, inside a few wrappers, each under one of these names.
WRAPPED = ("value", "array", "_array", "func", "args", "kwargs", "keywords")


def is_in_task() -> bool:
    """Whether this thread is running a task on a worker."""
    from distributed.worker import thread_state

    return hasattr(thread_state, "key")


def worker_pid(worker: Any) -> int:
    """The process that the worker was started in."""
    return worker.monitor.proc.pid


def is_inherited(client: Any) -> bool:
    """Whether the client came through a fork, which left behind the thread that serves it."""
    # Its id ends in a UUID whose clock sequence is the low 14 bits of the id of the process that made it.
    made = uuid.UUID(client.id[-36:])
    return made.version == 1 and made.clock_seq != os.getpid() % 2**14


def running_threads(client: Any) -> dict[str, int]:
    """The threads of each running worker. `Client.nthreads` also counts paused ones."""
    return client.sync(client.scheduler.ncores_running)


def all_workers(client: Any) -> dict[str, Any]:
    """As in `Client.scheduler_info`, which gives an old list when the scheduler cannot be reached."""
    return client.sync(client.scheduler.identity, n_workers=-1)["workers"]


def task_states(client: Any, keys: list[Hashable]) -> dict[Hashable, str | None]:
    """The scheduler's state of each task; None for one that it does not know."""
    return client.sync(client.scheduler.get_task_status, keys=keys)


async def scheduler_knows(worker: Any, key: str) -> bool:
    """Whether the worker's scheduler still has the task."""
    return (await worker.scheduler.get_task_status(keys=[key]))[key] is not None


def contents(node: Any) -> list[Any]:
    """What a value of a graph wraps: a task's function and arguments, a stored array, or a file's path."""
    if type(node).__name__ == "FragmentWrapper":
        return [node.fragment.path]
    wraps = isinstance(node, functools.partial) or type(node).__module__.startswith(("dask._task_spec", "xarray."))
    if not wraps or _reads_parquet(node):
        return []
    return [getattr(node, name) for name in WRAPPED if hasattr(node, name)]


def parquet_files(node: Any) -> dict[str, Any]:
    """The filesystem of each path that the node reads, if it is a task of Dask's Parquet reader."""
    is_task = isinstance(node, functools.partial) or type(node).__module__.startswith("dask._task_spec")
    return dict.fromkeys(_pieces(node.args), node.func.fs) if is_task and _reads_parquet(node) else {}


def parquet_paths(frame: Any) -> Iterator[tuple[Any, Any]]:
    """Each path that a Dask frame was given by `read_parquet`, with its storage options."""
    for step in frame.expr.walk():
        if type(step).__name__.startswith("ReadParquet"):
            paths = step.operand("path")
            for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
                yield path, step.operand("storage_options")


def _reads_parquet(task: Any) -> bool:
    return type(getattr(task, "func", None)).__name__ == "ParquetFunctionWrapper"


def _pieces(part: Any) -> Iterator[str]:
    """The paths in the arguments of Dask's Parquet reader."""
    part = getattr(part, "value", part)
    if isinstance(part, dict):
        yield from part.get("piece", ())[:1]
    elif isinstance(part, list | tuple) or hasattr(part, "args"):
        for inner in getattr(part, "args", part):
            yield from _pieces(inner)
