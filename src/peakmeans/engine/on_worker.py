"""What runs on a cluster's workers: the tasks, and each fit's cache."""

import asyncio
import contextlib
import itertools
import pickle
import threading
from collections import deque
from typing import Any

import cloudpickle
import psutil
from dask.sizeof import sizeof
from distributed import get_worker
from distributed.core import Status
from distributed.system import MEMORY_LIMIT

from peakmeans.engine.batch import JobSpec, PartialResult, join, run_batch
from peakmeans.engine.cache import INTERPRETER_BYTES, Cache
from peakmeans.engine.heap import keep_freed_memory, return_freed_memory
from peakmeans.engine.job import LARGE_RESULT_BYTES
from peakmeans.engine.memory import BLOCKS, MEMOS
from peakmeans.errors import PeakmeansError
from peakmeans.sources.internals.dask import scheduler_knows

#: How often a worker checks whether it is paused, and after how many checks it asks whether a fit's client is alive.
WATCH_SECONDS, CHECKS_PER_QUERY = 0.25, 12
#: A worker holds a job pickled, unpickled, and laid out for the kernels.
JOB_COPIES = 3

#: By lease and worker, since several workers may share a process.
CACHES: dict[tuple[str, str], Cache] = {}
#: The leases of recent fits, so that a task which starts after its fit has ended leaves nothing behind.
_ENDED: deque[str] = deque(maxlen=256)
_LOCK, _UNPICKLING = threading.Lock(), threading.Lock()


def run(
    lease: str, cache_bytes: int | None, round_name: str, spec: bytes, batch: bytes, *inputs: Any
) -> PartialResult | PeakmeansError:
    worker = get_worker()
    try:
        # Unpickling makes the imports, which the budget must count.
        work = pickle.loads(batch)
        shared, cache = _enter_round(worker, lease, cache_bytes, round_name, spec)
        as_planned = worker.address == work.worker
        cache.forget(work.forget if as_planned else ())
        cache.clear_memos(number for number in work.partitions if not as_planned or number not in work.at_home)
        return run_batch(shared, cache, worker.address, work, *inputs)
    except PeakmeansError as error:
        # Raised, it would also be logged with a traceback for every task, and bury the one clear message.
        return error.with_traceback(None)


def merge(lease: str, cache_bytes: int | None, round_name: str, spec: bytes, *results: Any) -> Any:
    if failures := [result for result in results if not isinstance(result, PartialResult)]:
        return failures[0]
    shared = _enter_round(get_worker(), lease, cache_bytes, round_name, spec)[0]
    if shared.job.result_bytes >= LARGE_RESULT_BYTES:
        return_freed_memory()  # Results of many sizes leave gaps in the heap, which Dask counts as used.
    return join(shared, *results)


def release(lease: str) -> None:
    with _LOCK:
        _ENDED.append(lease)
        for key in [key for key in CACHES if key[0] == lease]:
            _drop(key)


def _drop(key: tuple[str, str]) -> None:
    if key in CACHES:
        CACHES.pop(key).close()
        if not CACHES:
            keep_freed_memory(False)


def _enter_round(
    worker: Any, lease: str, cache_bytes: int | None, round_name: str, spec: bytes
) -> tuple[JobSpec, Cache]:
    """The round's spec and the fit's cache. The worker's first task of a round unpickles it, and makes room."""
    with _UNPICKLING:
        if (cache := CACHES.get((lease, worker.address))) is not None:
            if (latest := cache.round) is not None and latest[0] == round_name:
                return latest[1], cache
            cache.round = latest = None  # Frees the last job before the next is made.
        shared = pickle.loads(spec)
        cache = _cache_of(worker, lease, cache_bytes)
        cache.round = round_name, shared
        if cache.reserve(JOB_COPIES * len(spec) + shared.working_bytes(worker.state.nthreads)):
            return_freed_memory()
        return shared, cache


def _cache_of(worker: Any, lease: str, cache_bytes: int | None) -> Cache:
    with _LOCK:
        if (cache := CACHES.get((lease, worker.address))) is not None:
            return cache
        taken = max(psutil.Process().memory_info().rss - BLOCKS.used - MEMOS.used, INTERPRETER_BYTES)
        cache = Cache(cache_bytes, worker.memory_manager.memory_limit or MEMORY_LIMIT, taken, worker.state.nthreads)
        if lease in _ENDED:
            cache.close()
        else:
            CACHES[lease, worker.address] = cache
            keep_freed_memory(cache.has_spare)
            worker.loop.add_callback(_watch, worker, lease, cache)
        return cache


async def _watch(worker: Any, lease: str, cache: Cache) -> None:
    """Free what a fit holds if Dask pauses the worker for its memory, or if the fit's client dies."""
    try:
        for look in itertools.count(1):
            await asyncio.sleep(WATCH_SECONDS)
            if cache.closed:
                return
            if worker.status == Status.paused:
                cache.shrink()
                keep_freed_memory(False)
            if look % CHECKS_PER_QUERY == 0:
                with contextlib.suppress(OSError):  # The scheduler forgets the lease when its client has gone.
                    if not await scheduler_knows(worker, lease):
                        return
    finally:
        with _LOCK:
            _drop((lease, worker.address))


@sizeof.register(PartialResult)
def _result_bytes(gathered: PartialResult) -> int:
    """Dask would count 48 bytes, and move large totals between workers as if that were free."""
    buffers: list[pickle.PickleBuffer] = []
    frame = cloudpickle.dumps(gathered, buffer_callback=buffers.append)
    return len(frame) + sum(memoryview(buffer).nbytes for buffer in buffers)
