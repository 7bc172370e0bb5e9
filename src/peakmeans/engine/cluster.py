"""Running batches on a `distributed` cluster."""

import concurrent.futures
import contextlib
import os
import threading
import time
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import distributed

from peakmeans.engine.batch import Batch, JobSpec, PartialResult, join
from peakmeans.engine.task_graph import Round, round_of
from peakmeans.engine.workers import POLL_SECONDS, WorkerPool
from peakmeans.errors import ClusterError

#: A round stops waiting for particular workers when nothing has finished for this long.
STALL_SECONDS = 30
#: Give up after this many rounds in a row in which Dask blamed a task for killing its workers.
MAX_KILLED_ROUNDS = 3
SMALL_BYTES = 2**20

_NOTHING = Batch("", {})
_WARNING_FILTERS = threading.Lock()
if hasattr(os, "register_at_fork"):  # A child that got the lock while it was held would wait for ever.
    os.register_at_fork(
        before=_WARNING_FILTERS.acquire,
        after_in_parent=_WARNING_FILTERS.release,
        after_in_child=_WARNING_FILTERS.release,
    )


class Cluster:
    def __init__(self, client: Any, cache: int | None) -> None:
        self.client, self.cache, self.pool = client, cache, WorkerPool(client)
        self._killed_rounds = 0

    def workers(self) -> dict[str, int]:
        return self.pool.workers()

    def run(
        self, spec: JobSpec, batches: Sequence[Batch], graph: Mapping[Hashable, Any], advance: Callable[[Batch], None]
    ) -> PartialResult:
        """Run the batches. Whatever the cluster loses is left out of the result, for the caller to send again."""
        if self.pool.listed.is_restricted:
            batches = [replace(batch, pinned=True) for batch in batches]
        with self.pool.connected():
            results = self._compute(spec, batches, graph, advance)
        gathered = join(spec, *map(_result_or_raise, results))
        if len(gathered.homes) < sum(len(batch.partitions) for batch in batches):
            self.pool.forget_workers()
        return gathered

    def close(self) -> None:
        self.pool.close()

    def _compute(
        self, spec: JobSpec, batches: Sequence[Batch], graph: Mapping[Hashable, Any], advance: Callable[[Batch], None]
    ) -> list[Any]:
        allowed = list(self.pool.listed.usable) if self.pool.listed.is_restricted else None
        work = round_of(spec, batches, graph, self.pool.lease, self.cache, allowed)
        waiting, keys = dict(work.batches), list(dict.fromkeys([*work.batches, *work.roots]))
        with _large_graphs_allowed() if graph or work.nbytes > SMALL_BYTES else contextlib.nullcontext():
            futures = dict(zip(keys, self.client.get(work.graph, keys, sync=False), strict=True))

        def take_finished() -> bool:
            finished = [key for key in waiting if futures[key].status == "finished"]
            for key in finished:
                if futures[key].type not in (PartialResult, None):
                    # The task returned an error: raise it now. If it cannot be fetched, the merges pass it on.
                    with contextlib.suppress(TimeoutError, concurrent.futures.CancelledError):
                        _result_or_raise(futures[key].result(timeout=1))
                if key not in work.roots:
                    futures.pop(key).release()  # So that it leaves its worker once it is merged.
                advance(waiting.pop(key))
            return bool(finished)

        try:
            fetching = self.pool.start(self.client.gather, [futures[key] for key in work.roots])
            results = self._await(fetching, work, take_finished, advance) or []
        finally:
            for future in futures.values():
                future.release()
        for batch in waiting.values() if results else ():
            advance(batch)
        return results

    def _await(
        self,
        call: concurrent.futures.Future,
        work: Round,
        has_news: Callable[[], bool],
        advance: Callable[[Batch], None],
    ) -> Any:
        """The call's result, or None if it is lost. Dask itself would wait for ever for a pinned task's worker."""
        needed = {batch.worker for batch in work.batches.values() if batch.pinned}
        last_news = time.monotonic()
        while not concurrent.futures.wait([call], POLL_SECONDS).done:
            if has_news():
                last_news = time.monotonic()
            advance(_NOTHING)  # The listener may cancel, even while nothing finishes.
            stalled = needed and not self.pool.listed.is_restricted and time.monotonic() - last_news > STALL_SECONDS
            if needed - self.workers().keys() or stalled or self.pool.are_stranded(work.assigned, work.graph):
                return None
        try:
            result = call.result()
        except concurrent.futures.CancelledError:
            return None
        except distributed.KilledWorker:
            self._killed_rounds += 1
            if self._killed_rounds < MAX_KILLED_ROUNDS:
                return None
            raise ClusterError(
                "Workers keep dying under the same work. See their logs: the usual cause is a memory limit "
                "too low for one chunk of the data."
            ) from None
        self._killed_rounds = 0
        return result


def _result_or_raise(result: Any) -> PartialResult:
    """Workers return the errors that are meant for the user."""
    if isinstance(result, PartialResult):
        return result
    raise ClusterError(result) if isinstance(result, str) else result


@contextlib.contextmanager
def _large_graphs_allowed() -> Iterator[None]:
    """Dask advises scattering instead, but scattered data would not survive its worker."""
    with _WARNING_FILTERS, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield
