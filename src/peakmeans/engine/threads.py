"""Running batches in this process, on Dask's local scheduler."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import psutil

from peakmeans.engine.batch import Batch, JobSpec, PartialResult, join, run_batch
from peakmeans.engine.cache import Cache
from peakmeans.sources.scheduler import get_local, thread_count

HERE = "this process"
#: Data smaller than this is kept without asking how much memory there is.
SMALL_BYTES = 2**27


def _free_memory(nbytes: int) -> float:
    if nbytes < SMALL_BYTES:
        return 32 * SMALL_BYTES
    from distributed.system import MEMORY_LIMIT  # It knows a container's limit.

    used = psutil.Process().memory_info()
    own = used.rss - getattr(used, "shared", 0)  # The system takes back the pages of mapped files when it must.
    return min(MEMORY_LIMIT - own, psutil.virtual_memory().available)


class Threads:
    def __init__(self, cache_bytes: int | None, nbytes: int) -> None:
        threads = 1 if nbytes < SMALL_BYTES else thread_count()
        self.cache = Cache(cache_bytes, _free_memory(nbytes), 0, threads, borrows=True)

    def workers(self) -> dict[str, int]:
        return {HERE: thread_count()}

    def run(
        self,
        spec: JobSpec,
        batches: Sequence[Batch],
        graph: Mapping[Hashable, Any],
        advance: Callable[[Batch], None],
    ) -> PartialResult:
        from dask.task_spec import Task, TaskRef

        self.cache.reserve(spec.working_bytes(thread_count()))
        name = f"peakmeans-{spec.job.name}"
        by_key = {(name, i): batch for i, batch in enumerate(batches)}
        tasks: dict[Hashable, Any] = {
            key: Task(key, partial(run_batch, spec, self.cache, HERE, batch), *map(TaskRef, batch.inputs))
            for key, batch in by_key.items()
        }
        joined = PartialResult()

        def collect(key: Hashable, gathered: PartialResult, *_: Any) -> None:
            # Joining as tasks end, and emptying them, keeps memory flat however many there are.
            nonlocal joined
            if key in by_key:
                joined = join(spec, joined, gathered)
                gathered.subtrees.clear()
                advance(by_key[key])

        callbacks = [(None, None, None, collect, None)]
        get_local({**graph, **tasks}, list(tasks), callbacks=callbacks)
        return joined

    def close(self) -> None:
        self.cache.close()
