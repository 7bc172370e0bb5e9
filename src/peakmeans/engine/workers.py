"""The workers of a `distributed` cluster: which a fit may use, and its lease on their caches."""

import asyncio
import concurrent.futures
import contextlib
import time
import uuid
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterator, Mapping
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed.comm import CommClosedError, resolve_address

from peakmeans.engine import progress
from peakmeans.engine.cache import ADVISED_LIMIT, LEAST_LIMIT
from peakmeans.engine.task_graph import call
from peakmeans.errors import ClusterError
from peakmeans.sources.internals.dask import all_workers, running_threads, task_states

#: A worker that is paused and idle for this long will not resume. By then it has dropped what fits had cached.
STUCK_SECONDS = 3.0
POLL_SECONDS = 0.1
#: How long the list of workers is used before it is fetched again.
REFRESH_SECONDS = 0.25
#: How long a fit waits for workers to free its cache. One that misses the call frees it on finding the lease gone.
RELEASE_SECONDS = 1


class WorkerList:
    """The scheduler's list of workers, narrowed by the caller's `dask.annotate` and by the workers' memory."""

    def __init__(self, annotations: Mapping[str, Any]) -> None:
        named = annotations.get("workers")
        named = named if isinstance(named, list | tuple | set) else [] if named is None else [named]
        self._named = {*named, *(_address(name) for name in named)}
        self._others_allowed = annotations.get("allow_other_workers", False)
        self._resources = annotations.get("resources") or {}
        self._workers: Mapping[str, Any] = {}
        self._matching: list[str] = []
        self._idle_since: dict[str, float] = {}
        #: The threads of each worker that can take tasks now.
        self.usable: dict[str, int] = {}
        #: Those that could, had Dask not paused them for their memory.
        self.paused: list[str] = []
        #: Whether tasks must be kept from the other workers.
        self.is_restricted = False

    def update(self, workers: Mapping[str, Any]) -> None:
        """Take the workers of `Client.scheduler_info`. Raises at once if none has the memory to work."""
        self._workers = workers
        equipped = [address for address in sorted(workers) if self._has_resources(workers[address])]
        self._matching = [address for address in equipped if self._is_named(address)]
        if self._others_allowed and not self._roomy(self._matching, "running"):
            self._matching = equipped
        self.usable = {address: workers[address]["nthreads"] for address in self._roomy(self._matching, "running")}
        self.paused = self._roomy(self._matching, "paused")
        self.is_restricted = bool(self._named or self._resources) or any(map(_is_too_small, workers.values()))
        now = time.monotonic()
        self._idle_since = {a: self._idle_since.get(a, now) for a in self.paused if _is_idle(workers[a])}
        stuck = self.stuck()
        if self._matching and all(a in stuck or _is_too_small(workers[a]) for a in self._matching):
            raise ClusterError(self.why_empty())

    def stuck(self) -> list[str]:
        """The paused workers that have nothing left to finish or to spill."""
        return [address for address, since in self._idle_since.items() if time.monotonic() - since > STUCK_SECONDS]

    def why_empty(self) -> str:
        """Why no worker is usable, and what to do."""
        matching = [self._workers[address] for address in self.paused or self._matching]
        if self.paused or (matching and all(map(_is_too_small, matching))):
            worker = max(matching, key=lambda worker: worker["memory_limit"] or 0)
            limit = f"limit of {worker['memory_limit'] / 1e6:,.0f} MB"
            fault = (
                f"is paused by Dask, with {worker['metrics']['memory'] / 1e6:,.0f} MB in use of its {limit}"
                if self.paused
                else f"has a {limit}, which Python and the libraries alone would fill"
            )
            return (
                f"No worker has enough free memory: the one on {worker['host']} {fault}. Raise the workers' memory "
                f"limit ({ADVISED_LIMIT} for each thread suits most data), or free what else they hold."
            )
        wanted = " that matches the workers and resources of dask.annotate" if self._named or self._resources else ""
        return f"The cluster has no running worker{wanted}. Start one, or raise the Dask setting peakmeans.worker-wait."

    def _roomy(self, addresses: list[str], status: str) -> list[str]:
        workers = self._workers
        return [a for a in addresses if workers[a]["status"] == status and not _is_too_small(workers[a])]

    def _is_named(self, address: str) -> bool:
        worker = self._workers[address]
        return not self._named or not self._named.isdisjoint((address, worker["name"], worker["host"]))

    def _has_resources(self, worker: Mapping[str, Any]) -> bool:
        return all(worker["resources"].get(name, 0) >= amount for name, amount in self._resources.items())


def _address(name: Any) -> Any:
    """An address in the scheduler's spelling. A worker's name, or a host, stays as it is."""
    with contextlib.suppress(ValueError, TypeError, OSError):
        return resolve_address(name)
    return name


def _is_too_small(worker: Mapping[str, Any]) -> bool:
    return 0 < (worker["memory_limit"] or 0) < LEAST_LIMIT


def _is_idle(worker: Mapping[str, Any]) -> bool:
    metrics = worker["metrics"]
    running = sum(metrics["task_counts"].get(state, 0) for state in ("executing", "long-running"))
    spillable = metrics["managed_bytes"] - metrics["spilled_bytes"]["memory"]
    return not running and spillable < 0.01 * metrics["memory"]


class WorkerPool:
    """The workers that one fit runs on. They keep its cache for as long as its lease, a Dask task, exists."""

    def __init__(self, client: Any) -> None:
        if client.asynchronous:
            raise ClusterError("The active Dask client is asynchronous. Make one without asynchronous=True.")
        self.client = client
        #: The key of a task that is kept for as long as the fit lives. It also makes an adaptive cluster start.
        self.lease = f"peakmeans-fit-{uuid.uuid4().hex}"
        self._lease_future: Any = None
        # An annotation may be a function of a task's key.
        annotations = dask.get_annotations().items()
        self.listed = WorkerList({name: value(self.lease) if callable(value) else value for name, value in annotations})
        self._running: dict[str, int] = {}
        self._list_expires = 0.0

    def workers(self) -> dict[str, int]:
        """The threads of each usable worker, as soon as there is one."""
        started = time.monotonic()
        while not self._usable():
            wait = parse_timedelta(dask.config.get("peakmeans.worker-wait", "5 minutes"))
            if time.monotonic() - started > wait:
                raise ClusterError(f"Gave up after {wait:g} s. {self.listed.why_empty()}")
            progress.report("waiting for a worker", None, 0.0)
            time.sleep(POLL_SECONDS)
        return self.listed.usable

    def forget_workers(self) -> None:
        self._list_expires = 0.0

    def are_stranded(self, assigned: Mapping[Hashable, str], keys: Collection[Hashable]) -> bool:
        """Whether an `assigned` task waits for a worker that has gone, or any of `keys` for one that stays paused.

        Dask leaves even a loosely assigned task waiting for ever: if it found the cluster empty for a moment, or is
        the last one on a paused worker.
        """
        usable = self.workers()
        if stuck := self.listed.stuck():
            waiting = self.client.processing()
            if any(key in keys for worker in stuck for key in waiting.get(worker, ())):
                return True
        left = [key for key, worker in assigned.items() if worker not in usable]
        return bool(left) and "no-worker" in task_states(self.client, left).values()

    def start(self, method: Callable[..., Awaitable[Any]], *args: Any, **kwargs: Any) -> concurrent.futures.Future:
        """Call a method of the client on its own event loop, leaving this thread free to watch."""

        async def awaited() -> Any:
            return await method(*args, asynchronous=True, **kwargs)

        return asyncio.run_coroutine_threadsafe(awaited(), self.client.loop.asyncio_loop)

    @contextlib.contextmanager
    def connected(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, CommClosedError):
                raise
            raise ClusterError(
                "The connection to the Dask scheduler was lost. With a checkpoint, a fit resumes where it was."
            ) from None

    def close(self) -> None:
        if self._lease_future is not None and self.client.status == "running":
            self._lease_future.release()
            with contextlib.suppress(OSError, RuntimeError):  # A cluster that is gone holds nothing.
                self.client.run(call, "release", self.lease, on_error="ignore", callback_timeout=RELEASE_SECONDS)

    def _usable(self) -> dict[str, int]:
        listed = self.listed
        if not listed.usable or time.monotonic() > self._list_expires:
            with self.connected():
                if self._lease_future is None or self._lease_future.cancelled():  # A restart cancels it.
                    self._lease_future = self.client.submit(bool, key=self.lease)
                running = running_threads(self.client)
                # The full list is long on a large cluster, so it is fetched only when it may hold news.
                if running != self._running or listed.paused or not listed.usable:
                    workers = all_workers(self.client)
                    listed.update(workers)
                    self._running = {a: each["nthreads"] for a, each in workers.items() if each["status"] == "running"}
            self._list_expires = time.monotonic() + REFRESH_SECONDS
        return listed.usable
