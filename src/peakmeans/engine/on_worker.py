"""What runs on a cluster's workers: the tasks, and the register of what each fit holds there."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import pickle
import threading
from collections import deque
from typing import Any

import cloudpickle
from dask.sizeof import sizeof
from distributed import get_worker
from distributed.core import Status
from distributed.system import MEMORY_LIMIT

from peakmeans.engine.batch import Outcome, join, run_batch
from peakmeans.engine.heap import keep_freed_memory
from peakmeans.engine.holdings import BLOCKS, INTERPRETER_BYTES, MEMOS, Holdings
from peakmeans.errors import PeakmeansError

#: How often a worker looks whether it is paused, and after how many looks it asks whether a fit's client is there.
WATCH_SECONDS, LOOKS_PER_QUESTION = 0.25, 12

#: By lease and worker, since several workers may share a process.
HELD: dict[tuple[str, str], Holdings] = {}
#: So that a task which starts after its fit has ended leaves nothing behind.
_ENDED: deque[str] = deque(maxlen=256)
_LOCK = threading.Lock()


def run(lease: str, cache: int | None, order: bytes, batch: bytes, *inputs: Any) -> Outcome | PeakmeansError:
    worker = get_worker()
    try:
        # Unpickling makes the imports, which the budget must count.
        shared, work = pickle.loads(order), pickle.loads(batch)
        holdings = _holdings(worker, lease, cache)
        as_planned = worker.address == work.worker
        holdings.forget(work.forget if as_planned else ())
        holdings.clear_memos(number for number in work.recipes if not as_planned or number not in work.at_home)
        return run_batch(shared, holdings, worker.address, work, *inputs)
    except PeakmeansError as error:
        # Raised, it would also be logged with a traceback for every task, and bury the one clear message.
        return error.with_traceback(None)


def merge(order: bytes, *results: Any) -> Any:
    failures = [result for result in results if not isinstance(result, Outcome)]
    return failures[0] if failures else join(pickle.loads(order), *results)


def release(lease: str) -> None:
    with _LOCK:
        _ENDED.append(lease)
        for key in [key for key in HELD if key[0] == lease]:
            _drop(key)


def _drop(key: tuple[str, str]) -> None:
    if key in HELD:
        HELD.pop(key).close()
        if not HELD:
            keep_freed_memory(False)


def _holdings(worker: Any, lease: str, cache: int | None) -> Holdings:
    with _LOCK:
        if (holdings := HELD.get((lease, worker.address))) is not None:
            return holdings
        taken = max(worker.monitor.get_process_memory() - BLOCKS.used - MEMOS.used, INTERPRETER_BYTES)
        holdings = Holdings(cache, worker.memory_manager.memory_limit or MEMORY_LIMIT, taken, worker.state.nthreads)
        if lease in _ENDED:
            holdings.close()
        else:
            HELD[lease, worker.address] = holdings
            keep_freed_memory(holdings.has_spare)
            worker.loop.add_callback(_watch, worker, lease, holdings)
        return holdings


async def _watch(worker: Any, lease: str, holdings: Holdings) -> None:
    """Free what a fit holds if Dask pauses the worker for its memory, or if the fit's client dies."""
    try:
        for look in itertools.count(1):
            await asyncio.sleep(WATCH_SECONDS)
            if holdings.closed:
                return
            if worker.status == Status.paused:
                holdings.shrink()
                keep_freed_memory(False)
            if look % LOOKS_PER_QUESTION == 0:
                with contextlib.suppress(OSError):  # The scheduler forgets the lease when its client has gone.
                    if (await worker.scheduler.get_task_status(keys=[lease]))[lease] is None:
                        return
    finally:
        with _LOCK:
            _drop((lease, worker.address))


@sizeof.register(Outcome)
def _outcome_bytes(outcome: Outcome) -> int:
    """Dask would count 48 bytes, and move large totals between workers as if that were free."""
    buffers: list[pickle.PickleBuffer] = []
    frame = cloudpickle.dumps(outcome, buffer_callback=buffers.append)
    return len(frame) + sum(memoryview(buffer).nbytes for buffer in buffers)
