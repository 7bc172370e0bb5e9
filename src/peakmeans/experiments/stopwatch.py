"""Timing passes, and the scheduler itself.

Workers import this file while they are timed, so it is kept apart from `scaling` and its slow imports.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from peakmeans.engine.dataset import Dataset
from peakmeans.engine.job import Job, Visit
from peakmeans.sources.arrays.memory import ArraySource

#: Enough tasks that the fixed cost of starting a pass is a small part of the time.
EMPTY_TASKS = 200


class _Nothing(Job[None]):
    #: The cost is set so high that the engine never puts two partitions in one task.
    name, cost = "empty task", 1e15

    def visit(self, visit: Visit) -> None:
        return None

    def merge(self, left: None, right: None) -> None:
        return None


def timed_passes(data: Dataset, job: Job[Any], threads: int, repeats: int) -> Iterator[dict[str, float]]:
    """Each pass's wall time, split by what a thread did on average. Any waiting counts as scheduling."""
    with data.session() as live:
        # One pass fills the cache, and the engine times a second before it settles on how to send the rest.
        for _ in range(2 if data.cache else 1):
            live.reduce(job)
        for repeat in range(repeats):
            before = replace(live.costs)
            live.reduce(job)
            seconds = live.costs.wall_seconds - before.wall_seconds
            reading = (live.costs.read_seconds - before.read_seconds) / threads
            busy = (live.costs.task_seconds - before.task_seconds) / threads
            parts = {"reading": reading, "computing": busy - reading, "scheduling": seconds - busy}
            yield {"repeat": repeat, "seconds": seconds, **parts}


def seconds_per_task() -> float:
    """What the active cluster takes to send, run and merge a task that does nothing."""
    with Dataset(ArraySource(np.zeros((1, 1))), 0).subset([0] * EMPTY_TASKS).session() as live:
        live.reduce(_Nothing())
        return live.costs.wall_seconds / EMPTY_TASKS
