"""The life of one fit on an executor: where each partition is held, and what the rounds have cost."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from peakmeans.engine import progress
from peakmeans.engine.batch import Batch, JobSpec, PartialResult, join, run_batch
from peakmeans.engine.placement import Placement, seconds_per_row
from peakmeans.engine.threads import HERE, Threads
from peakmeans.errors import ClusterError
from peakmeans.sources.base import Partition, Source
from peakmeans.sources.scheduler import active_client

if TYPE_CHECKING:
    from peakmeans.engine.cluster import Cluster

#: Smaller jobs run in the calling thread, since handing them to a thread or a worker would take longer.
INLINE_SECONDS, INLINE_BYTES = 1.5e-3, 2**18
#: How often in a row a round may be lost whole.
MAX_LOSSES = 10
WAVE_BYTES = 2**28


@dataclass
class Costs:
    """Totals over a session's rounds. Read and task times are summed over threads."""

    passes: float = 0.0
    rounds: int = 0
    wall_seconds: float = 0.0
    read_seconds: float = 0.0
    task_seconds: float = 0.0


class Session:
    def __init__(
        self, executor: Threads | Cluster, source: Source, partitions: Sequence[Partition], local: bool
    ) -> None:
        self.executor, self.source, self.partitions, self.local = executor, source, partitions, local
        self.costs = Costs()
        self._remote = not isinstance(executor, Threads)
        self._n_rows = sum(partition.n_rows for partition in partitions)

    def reduce(self, spec: JobSpec) -> Any:
        started = time.perf_counter()
        self._report(spec, 0.0)
        if isinstance(self.executor, Threads) and self._is_brief(spec):
            batch = Batch(HERE, dict(enumerate(self.partitions)))
            gathered = run_batch(spec, self.executor.cache, HERE, batch)
        else:
            gathered = self._distribute(spec)
        costs = self.costs
        costs.passes += gathered.scanned / len(self.partitions)
        costs.rounds += 1
        costs.read_seconds += gathered.read_seconds
        costs.task_seconds += gathered.task_seconds
        costs.wall_seconds += time.perf_counter() - started
        [result] = gathered.subtrees.values()
        return result

    @cached_property
    def _placement(self) -> Placement:
        return Placement(self.source, self.partitions, self._remote)

    def _report(self, spec: JobSpec, done: float) -> None:
        progress.report(spec.job.name, None if self.local else int(self.costs.passes), done)

    def _is_brief(self, spec: JobSpec) -> bool:
        return self.source.in_memory and (
            len(self.partitions) == 1 or self._n_rows * seconds_per_row(self.source, spec.job) < INLINE_SECONDS
        )

    def _distribute(self, spec: JobSpec) -> PartialResult:
        """Send batches until every partition is done. Only the first try counts on what workers hold."""
        gathered, sizes = PartialResult(), self._placement.sizes
        seen: set[int] = set()
        seen_rows = losses = 0

        def advance(batch: Batch) -> None:
            nonlocal seen_rows
            seen_rows += sum(sizes[number] for number in batch.partitions if number not in seen)
            seen.update(batch.partitions)
            self._report(spec, seen_rows / self._n_rows)

        use_cache = True
        while todo := [number for number in sizes if number not in gathered.homes]:
            if losses > MAX_LOSSES:
                raise ClusterError(
                    f"The cluster dropped the same work {losses} times in a row. See the logs of its scheduler."
                )
            for wave in self._waves(self._placement.batches(spec.job, todo, self.executor.workers(), use_cache)):
                graph = self.source.graph() if any(batch.inputs for batch in wave) else {}
                gathered = join(spec, gathered, self.executor.run(spec, wave, graph, advance))
            losses = losses + 1 if len(gathered.homes) + len(todo) == len(sizes) else 0
            use_cache = False
        self._placement.learn(gathered)
        return gathered

    def _waves(self, batches: list[Batch]) -> list[list[Batch]]:
        """Rows in the client's memory go out a part at a time, since the scheduler holds all that is in flight."""
        if not (self._remote and self.source.in_memory):
            return [batches]
        rows = sum(
            partition.n_rows for batch in batches for partition in batch.partitions.values() if partition is not None
        )
        count = math.ceil(rows * self.source.row_size * self.source.dtype.itemsize / WAVE_BYTES) or 1
        return [batches[first::count] for first in range(min(count, len(batches)))]


@contextmanager
def open_session(source: Source, partitions: Sequence[Partition], cache: int | None, local: bool) -> Iterator[Session]:
    """A session on the active client, or on threads. However it ends, the workers keep nothing of it."""
    nbytes = source.n_rows * source.row_size * source.dtype.itemsize
    with ExitStack() as stack:
        executor: Threads | Cluster
        if local or (source.in_memory and nbytes <= INLINE_BYTES) or (client := active_client(stack)) is None:
            executor = Threads(cache, nbytes)
        else:
            from peakmeans.engine import cluster

            executor = cluster.Cluster(client, cache)
        yield Session(stack.enter_context(closing(executor)), source, partitions, local)
