"""A fit's hold on a `distributed` cluster: its lease, and its view of the workers."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import time
import uuid
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

import dask.config
from dask.utils import parse_timedelta
from distributed.comm import CommClosedError

from peakmeans.engine import progress
from peakmeans.engine.task_graph import call
from peakmeans.errors import ClusterError

POLL_SECONDS = 0.1
#: How long the list of workers is believed.
ROSTER_SECONDS = 0.25
#: An ending waits no longer for the workers' answer. One that misses the call finds the lease gone.
RELEASE_SECONDS = 1


_chosen: ContextVar[Collection[str]] = ContextVar("chosen workers", default=())


@contextlib.contextmanager
def only(workers: Collection[str]) -> Iterator[None]:
    """Keep the sessions that open in this context to these workers, for measuring a part of a cluster."""
    token = _chosen.set(workers)
    try:
        yield
    finally:
        _chosen.reset(token)


class Link:
    def __init__(self, client: Any) -> None:
        if client.asynchronous:
            raise ClusterError("The active Dask client is asynchronous. Make one without asynchronous=True.")
        self.client, self.chosen = client, _chosen.get()
        #: The key of a task that is kept for as long as the fit lives. It also makes an adaptive cluster start.
        self.lease = f"peakmeans-fit-{uuid.uuid4().hex}"
        self._lease_future: Any = None
        self._roster: dict[str, int] = {}
        self._roster_expires = 0.0

    def workers(self) -> dict[str, int]:
        """The threads of each running worker, as soon as there is one."""
        started = time.monotonic()
        while not self._running():
            wait = parse_timedelta(dask.config.get("peakmeans.worker-wait", "5 minutes"))
            if time.monotonic() - started > wait:
                raise ClusterError(
                    f"The cluster had no running worker for {wait:g} s. Start one, or raise the Dask setting "
                    "peakmeans.worker-wait."
                )
            progress.report("waiting for a worker", None, 0.0)
            time.sleep(POLL_SECONDS)
        return self._roster

    def forget_workers(self) -> None:
        self._roster = {}

    def are_stranded(self, assigned: Mapping[Hashable, str]) -> bool:
        """Whether any of these tasks waits for a worker that has gone.

        Dask leaves even a loosely assigned task waiting for ever, if it found the cluster empty for a moment.
        """
        running = self.workers()
        keys = [key for key, worker in assigned.items() if worker not in running]
        return bool(keys) and "no-worker" in self.client.sync(self.client.scheduler.get_task_status, keys=keys).values()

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

    def _running(self) -> dict[str, int]:
        if not self._roster or time.monotonic() > self._roster_expires:
            with self.connected():
                if self._lease_future is None or self._lease_future.cancelled():  # A restart cancels it.
                    self._lease_future = self.client.submit(bool, key=self.lease)
                running = self.client.sync(self.client.scheduler.ncores_running, workers=list(self.chosen) or None)
            self._roster = dict(sorted(running.items()))
            self._roster_expires = time.monotonic() + ROSTER_SECONDS
        return self._roster
