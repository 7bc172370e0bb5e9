"""Running batches on a `distributed` cluster."""

from __future__ import annotations

import contextlib
import itertools
import queue
import time
import uuid
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import cloudpickle
import dask.config
import distributed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from dask.utils import parse_timedelta

from peakmeans._version import __version__
from peakmeans.engine.batch import Batch, Order, Outcome, join
from peakmeans.errors import ClusterError

#: How many results one merge task, or the client, takes.
FAN_IN = 8
#: A bigger order is a task of its own, so that it travels once to each worker and not once for each batch.
INLINE_BYTES = 2**16
POLL_SECONDS = 0.25


def _entry_point() -> Callable[..., Any]:
    """A function that pickles by value, so that the scheduler needs no peakmeans and a worker can explain."""
    version = __version__

    def call(name: str, *arguments: Any) -> Any:
        import importlib

        try:
            found = importlib.import_module("peakmeans._version").__version__
        except ImportError:
            found = None
        if found != version:
            has = f"has peakmeans {found}" if found else "does not have peakmeans"
            raise RuntimeError(f"peakmeans: A worker {has}. Install peakmeans {version} on every worker.")
        return getattr(importlib.import_module("peakmeans.engine.on_worker"), name)(*arguments)

    return call


class Cluster:
    def __init__(self, client: Any, cache: int | None) -> None:
        self.client, self.cache = client, cache
        self.token = uuid.uuid4().hex
        self._rounds = itertools.count()
        self._call = _entry_point()

    def workers(self) -> dict[str, int]:
        """The threads of each worker, as soon as there is one."""
        wait = parse_timedelta(dask.config.get("peakmeans.worker-wait", "5 minutes"))
        deadline = time.monotonic() + wait
        while not (threads := self.client.nthreads()):
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"No worker joined the cluster within {wait:g} s. Start one, or raise the Dask setting "
                    "peakmeans.worker-wait."
                )
            time.sleep(POLL_SECONDS)
        return dict(sorted(threads.items()))

    def run(
        self,
        order: Order,
        batches: Sequence[Batch],
        graph: Mapping[Hashable, Any],
        advance: Callable[[Batch], None],
    ) -> Outcome:
        """Run the batches. If the cluster loses them, the outcome is empty and the caller sends them again."""
        tasks, batch_keys, root_keys = self._graph(order, batches, graph)
        keys = list(dict.fromkeys([*batch_keys, *root_keys]))
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Sending large graph"
            )  # Scattered data would not survive a worker.
            futures = dict(zip(keys, self.client.get(tasks, keys, sync=False), strict=True))
        roots = [futures[key] for key in root_keys]
        try:
            self._wait(futures, dict(zip(batch_keys, batches, strict=True)), advance)
            return join(order, *self.client.gather(roots))
        except (distributed.KilledWorker, distributed.CancelledError):
            return Outcome()
        except RuntimeError as error:
            if str(error).startswith("peakmeans: "):
                raise ClusterError(str(error).removeprefix("peakmeans: ")) from None
            raise
        finally:
            for future in [*futures.values(), *roots]:
                future.release()

    def close(self) -> None:
        with contextlib.suppress(OSError, RuntimeError):  # A cluster that is gone holds nothing.
            self.client.run(self._call, "release", self.token, on_error="ignore")

    def _graph(
        self, order: Order, batches: Sequence[Batch], graph: Mapping[Hashable, Any]
    ) -> tuple[HighLevelGraph, list[Hashable], list[Hashable]]:
        suffix = uuid.uuid5(uuid.UUID(self.token), str(next(self._rounds))).hex
        name = f"peakmeans-{order.job.name.replace(' ', '_')}"
        free: dict[Hashable, Any] = dict(graph)
        shared: Any = cloudpickle.dumps(order)
        if len(shared) > INLINE_BYTES:
            key: Hashable = f"{name}-order-{suffix}"
            free[key], shared = Task(key, bytes, shared), TaskRef(key)
        placed, workers = {}, {}
        batch_keys: list[Hashable] = [(f"{name}-{suffix}", i) for i in range(len(batches))]
        for key, batch in zip(batch_keys, batches, strict=True):
            arguments = shared, self.token, self.cache, cloudpickle.dumps(batch), *map(TaskRef, batch.inputs)
            # A batch of a Dask collection runs best wherever its chunks were made.
            (free if batch.inputs else placed)[key] = Task(key, self._call, "run", *arguments)
            workers[key] = [batch.worker]
        level, merges = batch_keys, itertools.count()
        while len(level) > FAN_IN:
            groups = [level[i : i + FAN_IN] for i in range(0, len(level), FAN_IN)]
            level = [(f"{name}-merge-{suffix}", next(merges)) for _ in groups]
            for key, group in zip(level, groups, strict=True):
                free[key] = Task(key, self._call, "merge", shared, *map(TaskRef, group))
        # Loose restrictions: a strict one stalls for ever when its worker dies.
        annotations = {"workers": workers.get, "allow_other_workers": True}
        layers = {name: MaterializedLayer({**free, **placed}, annotations=annotations)}
        for key in free:
            workers.pop(key, None)
        return HighLevelGraph(layers, {name: set()}), batch_keys, level

    def _wait(
        self,
        futures: dict[Hashable, Any],
        batches: Mapping[Hashable, Batch],
        advance: Callable[[Batch], None],
    ) -> None:
        """Wait for every future, dropping each as it ends so that merged results leave the workers."""
        ended: queue.SimpleQueue[Hashable] = queue.SimpleQueue()
        for future in futures.values():
            future.add_done_callback(lambda done: ended.put(done.key))
        while futures:
            try:
                key = ended.get(timeout=POLL_SECONDS)
            except queue.Empty:
                self.workers()
                continue
            future = futures.pop(key)
            if future.status not in ("finished", "lost", "pending"):
                future.result()
            if key in batches:
                advance(batches[key])
