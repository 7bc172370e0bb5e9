"""A task: a batch of partitions, merged as far as the fixed tree allows."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from peakmeans.engine.holdings import Holdings
from peakmeans.engine.job import Job
from peakmeans.engine.visit import BlockFormat, NotHeldError, Visit
from peakmeans.errors import ReadError
from peakmeans.sources.base import Partition

#: Seconds to wait before each further try at a partition that could not be read.
RETRY_WAITS = (0.01, 0.02, 0.05, 0.1, 0.3, 0.6)


@dataclass(frozen=True)
class Order:
    """What all the tasks of one round share."""

    job: Job[Any]
    reading: BlockFormat
    n_partitions: int


@dataclass
class Batch:
    """Partition numbers, each with its recipe unless the worker should hold it."""

    worker: str
    recipes: dict[int, Partition | None]
    #: Partitions that have moved to another worker.
    forget: Sequence[int] = ()
    #: Partitions that `worker` was the last to visit. Memos about any other may be out of date.
    at_home: Collection[int] = ()
    #: Waiting for `worker` costs less than reading the partitions elsewhere.
    pinned: bool = False

    @property
    def inputs(self) -> list[Any]:
        return [key for recipe in self.recipes.values() if recipe is not None for key in recipe.inputs]


@dataclass
class Outcome:
    """Results for some partitions.

    They merge along one binary tree over partition numbers, whoever did the work, so that sums have the same
    bits on any number of threads or workers. `subtrees` maps (height, index) to each complete subtree's result.
    """

    subtrees: dict[tuple[int, int], Any] = field(default_factory=dict)
    #: For each partition visited: the worker, and whether it now holds the blocks.
    homes: dict[int, tuple[str, bool]] = field(default_factory=dict)
    #: Partitions whose rows were gone over.
    swept: int = 0
    read_seconds: float = 0.0
    task_seconds: float = 0.0

    def add(self, order: Order, height: int, index: int, result: Any) -> None:
        while 1 << height < order.n_partitions:
            sibling = height, index ^ 1
            if sibling in self.subtrees:
                other = self.subtrees.pop(sibling)
                result = order.job.merge(other, result) if index & 1 else order.job.merge(result, other)
            elif (index ^ 1) << height < order.n_partitions:
                break
            height, index = height + 1, index // 2
        self.subtrees[height, index] = result


def join(order: Order, *outcomes: Outcome) -> Outcome:
    joined = Outcome()
    for outcome in outcomes:
        joined.homes.update(outcome.homes)
        joined.swept += outcome.swept
        joined.read_seconds += outcome.read_seconds
        joined.task_seconds += outcome.task_seconds
        for (height, index), result in outcome.subtrees.items():
            joined.add(order, height, index, result)
    return joined


def run_batch(order: Order, holdings: Holdings, worker: str, batch: Batch, *inputs: Any) -> Outcome:
    """Visit the batch's partitions. Any that cannot be done here is left out, for the client to send again."""
    started = time.perf_counter()
    outcome, remaining = Outcome(), iter(inputs)
    for number, recipe in batch.recipes.items():
        if holdings.closed:
            break
        own_inputs = () if recipe is None else [next(remaining) for _ in recipe.inputs]
        visit = Visit(number, recipe, own_inputs, order.reading, holdings)
        try:
            outcome.add(order, 0, number, _visit_with_retries(order.job, visit))
        except NotHeldError:
            continue
        kept = holdings.partitions.get(number)
        outcome.homes[number] = worker, kept is not None and kept.blocks is not None
        outcome.swept += visit.swept
        outcome.read_seconds += visit.read_seconds
    outcome.task_seconds = time.perf_counter() - started
    return outcome


def _visit_with_retries(job: Job[Any], visit: Visit) -> Any:
    for wait in RETRY_WAITS:
        try:
            return job.visit(visit)
        except ReadError:
            if visit.holdings.closed:
                raise
            time.sleep(wait)
    return job.visit(visit)
