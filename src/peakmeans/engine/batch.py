"""A task: a batch of partitions, merged as far as the fixed tree allows."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from peakmeans.engine.cache import Cache
from peakmeans.engine.job import BlockFormat, Job, NotCachedError, Visit
from peakmeans.errors import ReadError
from peakmeans.sources.base import Partition

#: Seconds to wait before each further try at a partition that could not be read.
RETRY_WAITS = (0.01, 0.02, 0.05, 0.1, 0.3, 0.6)
#: A merge holds its two arguments and its result.
RESULTS_PER_THREAD = 3


@dataclass(frozen=True)
class JobSpec:
    """What all the tasks of one round share."""

    job: Job[Any]
    block_format: BlockFormat
    n_partitions: int

    def working_bytes(self, threads: int) -> int:
        """What results may take in one process: one waits at each level of the tree, and each thread makes more."""
        return self.job.result_bytes * (self.n_partitions.bit_length() + RESULTS_PER_THREAD * threads)


@dataclass
class Batch:
    """The partitions of one task."""

    worker: str
    #: By number. None stands for a partition that the worker should have in its cache.
    partitions: dict[int, Partition | None]
    #: Partitions that have moved to another worker.
    forget: Sequence[int] = ()
    #: Partitions that `worker` was the last to visit. Memos about any other may be out of date.
    at_home: Collection[int] = ()
    #: Waiting for `worker` costs less than reading the partitions elsewhere.
    pinned: bool = False

    @property
    def inputs(self) -> list[Any]:
        return [key for partition in self.partitions.values() if partition is not None for key in partition.inputs]


@dataclass
class PartialResult:
    """Results for some partitions.

    They merge along one binary tree over partition numbers, whoever did the work, so that sums have the same
    bits on any number of threads or workers. `subtrees` maps (height, index) to each complete subtree's result.
    """

    subtrees: dict[tuple[int, int], Any] = field(default_factory=dict)
    #: For each partition visited: the worker, and whether it now holds the blocks.
    homes: dict[int, tuple[str, bool]] = field(default_factory=dict)
    #: How many partitions had their rows scanned, and were not answered from memos.
    scanned: int = 0
    read_seconds: float = 0.0
    task_seconds: float = 0.0

    def add(self, spec: JobSpec, height: int, index: int, result: Any) -> None:
        while 1 << height < spec.n_partitions:
            sibling = height, index ^ 1
            if sibling in self.subtrees:
                other = self.subtrees.pop(sibling)
                result = spec.job.merge(other, result) if index & 1 else spec.job.merge(result, other)
            elif (index ^ 1) << height < spec.n_partitions:
                break
            height, index = height + 1, index // 2
        self.subtrees[height, index] = result


def join(spec: JobSpec, *parts: PartialResult) -> PartialResult:
    joined = PartialResult()
    for gathered in parts:
        joined.homes.update(gathered.homes)
        joined.scanned += gathered.scanned
        joined.read_seconds += gathered.read_seconds
        joined.task_seconds += gathered.task_seconds
        for (height, index), result in gathered.subtrees.items():
            joined.add(spec, height, index, result)
    return joined


def run_batch(spec: JobSpec, cache: Cache, worker: str, batch: Batch, *inputs: Any) -> PartialResult:
    """Visit the batch's partitions. Any that cannot be done here is left out, for the client to send again."""
    started = time.perf_counter()
    gathered, remaining = PartialResult(), iter(inputs)
    for number, partition in batch.partitions.items():
        if cache.closed:
            break
        own_inputs = () if partition is None else [next(remaining) for _ in partition.inputs]
        visit = Visit(number, partition, own_inputs, spec.block_format, cache)
        try:
            gathered.add(spec, 0, number, _visit_with_retries(spec.job, visit))
        except NotCachedError:
            continue
        kept = cache.partitions.get(number)
        gathered.homes[number] = worker, kept is not None and kept.blocks is not None
        gathered.scanned += visit.scanned
        gathered.read_seconds += visit.read_seconds
    gathered.task_seconds = time.perf_counter() - started
    return gathered


def _visit_with_retries(job: Job[Any], visit: Visit) -> Any:
    for wait in RETRY_WAITS:
        try:
            return job.visit(visit)
        except ReadError:
            if visit.cache.closed:
                raise
            time.sleep(wait)
    return job.visit(visit)
