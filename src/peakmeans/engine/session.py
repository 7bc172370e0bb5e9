"""The life of one fit on an executor: where each partition is held, and what the rounds have cost."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from peakmeans.engine import progress
from peakmeans.engine.batch import Batch, Order, Outcome, join, run_batch
from peakmeans.engine.placement import cut, place
from peakmeans.engine.threads import HERE, Threads
from peakmeans.errors import ClusterError
from peakmeans.sources.base import Partition, Source

if TYPE_CHECKING:
    from peakmeans.engine.cluster import Cluster

#: Rough rates, for sizing tasks only.
SECONDS_PER_OPERATION, SECONDS_PER_BYTE_READ = 1e-10, 3e-9
#: A task holds all its chunks of a Dask collection at once; this rate keeps that to some 32 MB.
SECONDS_PER_BYTE_OF_INPUT = 2.5e-8
#: Less work than this is over before a thread, or a worker, would have begun.
INLINE_SECONDS, INLINE_BYTES = 1.5e-3, 2**18
#: How often in a row a round may be lost whole.
MAX_LOSSES = 5


@dataclass
class Costs:
    """Totals over a session's rounds. Reading and task times are summed over threads."""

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
        self._sizes = {number: partition.n_rows for number, partition in enumerate(partitions)}
        self._n_rows = sum(self._sizes.values())
        self._homes: dict[int, tuple[str, bool]] = {}
        self._moved: dict[str, list[int]] = {}

    def reduce(self, order: Order) -> Any:
        started = time.perf_counter()
        self._report(order, 0.0)
        if isinstance(self.executor, Threads) and self._is_brief(order):
            batch = Batch(HERE, dict(enumerate(self.partitions)))
            outcome = run_batch(order, self.executor.holdings, HERE, batch)
        else:
            outcome = self._distribute(order)
        costs = self.costs
        costs.passes += outcome.swept / len(self.partitions)
        costs.rounds += 1
        costs.read_seconds += outcome.read_seconds
        costs.task_seconds += outcome.task_seconds
        costs.wall_seconds += time.perf_counter() - started
        [result] = outcome.subtrees.values()
        return result

    def _report(self, order: Order, done: float) -> None:
        progress.report(order.job.name, None if self.local else int(self.costs.passes), done)

    def _is_brief(self, order: Order) -> bool:
        return self.source.in_memory and (
            len(self.partitions) == 1 or self._n_rows * self._seconds_per_row(order) < INLINE_SECONDS
        )

    def _seconds_per_row(self, order: Order) -> float:
        return (self.source.n_features + 2) * order.job.cost * SECONDS_PER_OPERATION

    def _distribute(self, order: Order) -> Outcome:
        """Send batches until every partition is done. Only the first try counts on what workers hold."""
        outcome, done_rows, losses = Outcome(), 0, 0

        def advance(batch: Batch) -> None:
            nonlocal done_rows
            done_rows += sum(self._sizes[number] for number in batch.recipes)
            self._report(order, min(1.0, done_rows / self._n_rows))

        trusting = True
        while len(outcome.homes) < len(self.partitions):
            todo = {number: size for number, size in self._sizes.items() if number not in outcome.homes}
            batches = self._batches(order, todo, trusting)
            graph = self.source.graph() if any(batch.inputs for batch in batches) else {}
            more = self.executor.run(order, batches, graph, advance)
            losses = 0 if more.homes else losses + 1
            if losses > MAX_LOSSES:
                raise ClusterError(
                    f"Workers died or dropped the same work {losses} times in a row. See their logs: "
                    "the usual cause is a memory limit too low for one chunk of the data."
                )
            outcome, trusting = join(order, outcome, more), False
        for number, (worker, _) in outcome.homes.items():
            if (former := self._homes.get(number, (worker, False))[0]) != worker:
                self._moved.setdefault(former, []).append(number)
        self._homes = outcome.homes
        return outcome

    def _batches(self, order: Order, sizes: dict[int, int], trusting: bool) -> list[Batch]:
        source, recallable = self.source, order.job.recallable
        threads = self.executor.workers()
        homes = {number: worker for number, (worker, _) in self._homes.items()}
        # Sending these recipes means sending, or computing, the rows themselves.
        costly = bool(self.partitions[0].inputs) or (source.in_memory and HERE not in threads)
        per_byte = SECONDS_PER_BYTE_OF_INPUT if costly else SECONDS_PER_BYTE_READ * (not source.in_memory)
        work, read = self._seconds_per_row(order), source.n_features * source.dtype.itemsize * per_byte
        batches = []
        for worker, share in place(sizes, threads, homes, rebalance=not recallable).items():
            held = {
                n for n in share if trusting and homes.get(n) == worker and (recallable or self._homes[n][1])
            }
            seconds = [sizes[n] * (work + read * (n not in held)) for n in share]
            for run in cut(share, seconds, threads[worker]):
                recipes = {n: None if costly and n in held else self.partitions[n] for n in run}
                batches.append(
                    Batch(worker, recipes, [n for n in self._moved.pop(worker, ()) if n not in share])
                )
        return batches


@contextmanager
def open_session(
    source: Source, partitions: Sequence[Partition], cache: int | None, local: bool
) -> Iterator[Session]:
    """A session on the active client, or on threads. However it ends, the workers keep nothing of it."""
    nbytes = source.n_rows * source.n_features * source.dtype.itemsize
    with ExitStack() as stack:
        executor: Threads | Cluster
        if (
            local
            or (source.in_memory and nbytes <= INLINE_BYTES)
            or (client := _active_client(stack)) is None
        ):
            executor = Threads(cache, nbytes)
        else:
            from peakmeans.engine import cluster

            executor = cluster.Cluster(client, cache)
        yield Session(stack.enter_context(closing(executor)), source, partitions, local)


def _active_client(stack: ExitStack) -> Any:
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    if hasattr(distributed.worker.thread_state, "key"):
        # Inside a task: give up its thread, or a full cluster would wait for itself.
        return stack.enter_context(distributed.worker_client())
    try:
        return distributed.Client.current()
    except ValueError:
        return None
