"""A fit's hold on a `distributed` cluster: its lease, and its view of the workers."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import time
import uuid
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterator, Mapping
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed.comm import CommClosedError

from peakmeans.engine import progress
from peakmeans.engine.roster import Roster
from peakmeans.engine.task_graph import call
from peakmeans.errors import ClusterError
from peakmeans.sources.internals.dask import all_workers, running_threads, task_states

POLL_SECONDS = 0.1
#: How long the list of workers is used before it is fetched again.
ROSTER_SECONDS = 0.25
#: How long a fit waits for workers to free its cache. One that misses the call frees it on finding the lease gone.
RELEASE_SECONDS = 1


class Link:
    def __init__(self, client: Any) -> None:
        if client.asynchronous:
            raise ClusterError("The active Dask client is asynchronous. Make one without asynchronous=True.")
        self.client = client
        #: The key of a task that is kept for as long as the fit lives. It also makes an adaptive cluster start.
        self.lease = f"peakmeans-fit-{uuid.uuid4().hex}"
        self._lease_future: Any = None
        # An annotation may be a function of a task's key.
        annotations = dask.get_annotations().items()
        self.roster = Roster({name: value(self.lease) if callable(value) else value for name, value in annotations})
        self._running: dict[str, int] = {}
        self._roster_expires = 0.0

    def workers(self) -> dict[str, int]:
        """The threads of each usable worker, as soon as there is one."""
        started = time.monotonic()
        while not self._usable():
            wait = parse_timedelta(dask.config.get("peakmeans.worker-wait", "5 minutes"))
            if time.monotonic() - started > wait:
                raise ClusterError(f"Gave up after {wait:g} s. {self.roster.why_empty()}")
            progress.report("waiting for a worker", None, 0.0)
            time.sleep(POLL_SECONDS)
        return self.roster.usable

    def forget_workers(self) -> None:
        self._roster_expires = 0.0

    def are_stranded(self, assigned: Mapping[Hashable, str], keys: Collection[Hashable]) -> bool:
        """Whether an `assigned` task waits for a worker that has gone, or any of `keys` for one that stays paused.

        Dask leaves even a loosely assigned task waiting for ever: if it found the cluster empty for a moment, or is
        the last one on a paused worker.
        """
        usable = self.workers()
        if stuck := self.roster.stuck():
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
        roster = self.roster
        if not roster.usable or time.monotonic() > self._roster_expires:
            with self.connected():
                if self._lease_future is None or self._lease_future.cancelled():  # A restart cancels it.
                    self._lease_future = self.client.submit(bool, key=self.lease)
                running = running_threads(self.client)
                # The full list is long on a large cluster, so it is fetched only when it may hold news.
                if running != self._running or roster.paused or not roster.usable:
                    workers = all_workers(self.client)
                    roster.update(workers)
                    self._running = {a: each["nthreads"] for a, each in workers.items() if each["status"] == "running"}
            self._roster_expires = time.monotonic() + ROSTER_SECONDS
        return roster.usable
