"""Where Dask graphs run: on the active client, or in this process, as Dask's `scheduler` setting says."""

import contextvars
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from peakmeans.sources.internals.dask import is_in_task, is_inherited, worker_pid

#: Kept between calls, as Dask keeps its own: starting threads takes longer than a small call.
#: Each calling thread has its own, so that a call from within a task cannot wait for itself.
_pools = threading.local()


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
        return dask.compute(*collections, scheduler=client.get if client else get_local)


def thread_count() -> int:
    import dask.config
    from dask.system import CPU_COUNT

    return 1 if _is_synchronous() else int(dask.config.get("num_workers", None) or CPU_COUNT)


def get_local(graph: Any, keys: Any, **options: Any) -> Any:
    """Dask's threaded scheduler on a pool of our own, since a forked child gets Dask's pool without its threads."""
    import dask.config
    import dask.local
    import dask.threaded

    if _is_synchronous():
        return dask.local.get_sync(graph, keys, **options)
    setting = _setting()
    if users_pool := setting if isinstance(setting, ThreadPoolExecutor) else dask.config.get("pool", None):
        return dask.threaded.get(graph, keys, pool=users_pool, **options)
    key = os.getpid(), thread_count()
    if getattr(_pools, "key", None) != key:
        _pools.key, _pools.pool = key, ThreadPoolExecutor(thread_count(), "peakmeans")
    pool = _pools.pool

    def submit(function: Callable[..., Any], *arguments: Any) -> Future:
        return pool.submit(contextvars.copy_context().run, function, *arguments)

    try:
        return dask.local.get_async(submit, thread_count(), graph, keys, **options)
    except BaseException:
        # Neither an error nor the next call waits for the tasks that are still running.
        _pools.key = None
        pool.shutdown(wait=False, cancel_futures=True)
        raise


def _setting() -> Any:
    import dask.config

    setting = dask.config.get("scheduler", None)
    return setting.lower() if isinstance(setting, str) else setting


def _is_synchronous() -> bool:
    from dask.local import get_sync

    return _setting() in ("sync", "synchronous", "single-threaded", get_sync)
