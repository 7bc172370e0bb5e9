"""Running batches in this process, on Dask's threaded scheduler."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import psutil

from peakmeans.engine.batch import Batch, Order, Outcome, join, run_batch
from peakmeans.engine.holdings import Holdings

HERE = "this process"
#: Data smaller than this is kept without asking how much memory there is.
SMALL_BYTES = 2**27


def thread_count() -> int:
    import dask.config
    from dask.system import CPU_COUNT

    return int(dask.config.get("num_workers", None) or CPU_COUNT)


def _memory(nbytes: int) -> float:
    if nbytes < SMALL_BYTES:
        return 32 * SMALL_BYTES
    from distributed.system import MEMORY_LIMIT  # It knows a container's limit.

    return min(MEMORY_LIMIT, psutil.virtual_memory().available)


class Threads:
    def __init__(self, cache: int | None, nbytes: int) -> None:
        threads = 1 if nbytes < SMALL_BYTES else thread_count()
        self.holdings = Holdings(cache, _memory(nbytes), threads, borrows=True)

    def workers(self) -> dict[str, int]:
        return {HERE: thread_count()}

    def run(
        self,
        order: Order,
        batches: Sequence[Batch],
        graph: Mapping[Hashable, Any],
        advance: Callable[[Batch], None],
    ) -> Outcome:
        import dask.threaded
        from dask.task_spec import Task, TaskRef

        name = f"peakmeans-{order.job.name}"
        by_key = {(name, i): batch for i, batch in enumerate(batches)}
        tasks: dict[Hashable, Any] = {
            key: Task(key, partial(run_batch, order, self.holdings, HERE, batch), *map(TaskRef, batch.inputs))
            for key, batch in by_key.items()
        }
        joined = Outcome()

        def collect(key: Hashable, outcome: Outcome, *_: Any) -> None:
            # Joining as tasks end, and emptying them, keeps memory flat however many there are.
            nonlocal joined
            if key in by_key:
                joined = join(order, joined, outcome)
                outcome.subtrees.clear()
                advance(by_key[key])

        callbacks = [(None, None, None, collect, None)]
        dask.threaded.get({**graph, **tasks}, list(tasks), num_workers=thread_count(), callbacks=callbacks)
        return joined

    def close(self) -> None:
        self.holdings.close()
