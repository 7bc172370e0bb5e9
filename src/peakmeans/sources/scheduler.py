"""Where Dask graphs run: on the active client, or in this process, as Dask's `scheduler` setting says."""

import contextvars
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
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
    import dask.local
    import dask.threaded

    if _is_synchronous():
        return dask.local.get_sync(graph, keys, **options)
    if users_pool := _users_pool():
        return dask.threaded.get(graph, keys, pool=users_pool, **options)
    with _own_pool() as submit:
        return dask.local.get_async(submit, thread_count(), graph, keys, **options)


def map_on_threads[T](function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """For kernel calls so brief that Dask's scheduler would cost more than it saves. This thread takes a share."""
    if len(items) < 2 or _users_pool():
        return list(map(function, items))
    results: list[Any] = [None] * len(items)
    numbers = iter(range(len(items)))

    def work() -> None:
        for number in numbers:
            results[number] = function(items[number])

    with _own_pool() as submit:
        helpers = [submit(work) for _ in range(min(thread_count(), len(items)) - 1)]
        work()
        for helper in helpers:
            helper.result()
    return results


def _users_pool() -> Any:
    import dask.config

    setting = _setting()
    return setting if isinstance(setting, ThreadPoolExecutor) else dask.config.get("pool", None)


@contextmanager
def _own_pool() -> Iterator[Callable[..., Future]]:
    """Gives the function that submits to it."""
    key = os.getpid(), thread_count()
    if getattr(_pools, "key", None) != key:
        _pools.key, _pools.pool = key, ThreadPoolExecutor(thread_count(), "peakmeans")
    pool = _pools.pool
    try:
        yield lambda function, *arguments: pool.submit(contextvars.copy_context().run, function, *arguments)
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
