"""Where Dask graphs run: on the active client, or in this process, as Dask's `scheduler` setting says."""

from __future__ import annotations

import contextvars
import os
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any

from peakmeans.sources.internals.dask import is_in_task, is_inherited, worker_pid


def active_client(stack: ExitStack) -> Any:
    """The `distributed.Client` to work on for as long as `stack` is open, or None to work in this process."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    setting = _setting()
    client = getattr(setting, "__self__", setting)  # The setting may be a client, or its `get`.
    if not isinstance(client, distributed.Client):
        if setting not in (None, "distributed", "dask.distributed"):
            return None
        if is_in_task():
            # Inside a task: give up its thread, or a full cluster would wait for itself.
            is_forked = worker_pid(distributed.get_worker()) != os.getpid()
            return None if is_forked else stack.enter_context(distributed.worker_client())
        try:
            client = distributed.Client.current()
        except ValueError:
            return None
    return None if is_inherited(client) else client


def compute(*collections: Any, here: bool = False) -> tuple[Any, ...]:
    """Like `dask.compute`, on the scheduler that a fit would use; with `here`, never on a cluster."""
    import dask

    with ExitStack() as stack:
        client = None if here else active_client(stack)
        scheduler = client or stack.enter_context(closing(LocalScheduler()))
        return dask.compute(*collections, scheduler=scheduler.get)


def thread_count() -> int:
    import dask.config
    from dask.system import CPU_COUNT

    return 1 if _is_synchronous() else int(dask.config.get("num_workers", None) or CPU_COUNT)


class LocalScheduler:
    """Dask's threaded scheduler on a pool of our own, since a forked child gets Dask's pool without its threads."""

    def __init__(self) -> None:
        self._pool: ThreadPoolExecutor | None = None

    def get(self, graph: Any, keys: Any, **options: Any) -> Any:
        import dask.config
        import dask.local
        import dask.threaded

        if _is_synchronous():
            return dask.local.get_sync(graph, keys, **options)
        setting = _setting()
        if users_pool := setting if isinstance(setting, ThreadPoolExecutor) else dask.config.get("pool", None):
            return dask.threaded.get(graph, keys, pool=users_pool, **options)
        try:
            return dask.local.get_async(self._submit, thread_count(), graph, keys, **options)
        except BaseException:
            self.close(wait=False)  # An error, or Ctrl-C, does not wait for the tasks that are running.
            raise

    def close(self, wait: bool = True) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown(wait, cancel_futures=True)

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        self._pool = self._pool or ThreadPoolExecutor(thread_count(), "peakmeans")
        return self._pool.submit(contextvars.copy_context().run, function, *arguments)


def _setting() -> Any:
    import dask.config

    setting = dask.config.get("scheduler", None)
    return setting.lower() if isinstance(setting, str) else setting


def _is_synchronous() -> bool:
    from dask.local import get_sync

    return _setting() in ("sync", "synchronous", "single-threaded", get_sync)
