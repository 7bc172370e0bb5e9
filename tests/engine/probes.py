"""A Zarr store that counts, delays and spoils reads in any process, and other means of watching a fit."""

import asyncio
import os
import time
from collections import Counter

import numpy as np
import psutil
import zarr
from zarr.storage import LocalStore, WrapperStore

from peakmeans.engine.job import Statistic

CHUNKS, CHUNK_ROWS = 8, 16_384


def overlapping_rows(n_rows=CHUNKS * CHUNK_ROWS):
    rng = np.random.default_rng(0)
    return (rng.normal(size=(6, 4))[rng.integers(6, size=n_rows)] * 1.5 + rng.normal(size=(n_rows, 4))).astype("f4")


class Probe(WrapperStore):
    """It is steered through files in `folder`, so that a test can reach it on a worker."""

    def __init__(self, store, folder):
        super().__init__(store)
        self.folder = folder

    async def get(self, key, prototype, byte_range=None):
        if key.startswith("c/"):
            with open(self.folder / "reads", "a") as log:
                print(key, os.getpid(), file=log)
            started = time.monotonic()
            while time.monotonic() - started < float(os.readlink(self.folder / "delay")):
                await asyncio.sleep(0.01)
            for trap in self.folder.glob(f"trap-{key.split('/')[1]}-*"):
                trap.unlink()
                if "die" in trap.name:
                    os._exit(1)
                raise ConnectionResetError("the line dropped")
        return await self._store.get(key, prototype, byte_range)


class Probed:
    """Stored rows, with one chunk for each partition."""

    def __init__(self, folder):
        self.folder, self.path, self.rows = folder, folder / "rows.zarr", overlapping_rows()
        zarr.create_array(self.path, data=self.rows, chunks=(CHUNK_ROWS, 4))
        self.array = zarr.open_array(Probe(LocalStore(self.path, read_only=True), folder), mode="r")
        (folder / "reads").touch()
        self.delay(0)

    def reads(self):
        return Counter((self.folder / "reads").read_text().split()[::2])

    def readers(self):
        return set(map(int, (self.folder / "reads").read_text().split()[1::2]))

    def delay(self, seconds):
        """It applies at once, to reads under way too."""
        (self.folder / "next delay").symlink_to(str(seconds))
        (self.folder / "next delay").replace(self.folder / "delay")

    def trap(self, chunk, action, times=1):
        """The chunk's next reads "fail", or make their process "die"."""
        for number in range(times):
            (self.folder / f"trap-{chunk}-{action}-{number}").touch()

    def traps_left(self):
        return len(list(self.folder.glob("trap-*")))


class RowsByProcess(Statistic):
    name = "count rows"

    def __init__(self, naps=None, cost=8):
        self.naps, self.cost = naps or {}, cost

    def summarize(self, block):
        time.sleep(self.naps.get(os.getpid(), 0))
        return Counter({os.getpid(): len(block.values)})

    def merge(self, left, right):
        return left + right


class Bulky(Statistic):
    """Like a step with very many centres: a large order, large totals, and a task for each partition."""

    name, cost = "bulky step", 10**7

    def __init__(self):
        self.centers = np.arange(2.0**19)

    def summarize(self, block):
        return self.centers * len(block.values)

    def merge(self, left, right):
        return left + right


def fresh_pages_for_buffers():
    import resource

    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for _ in range(40):
        assert b"x" * 2**20
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before


def keeps_a_freed_buffer():
    """The buffer is larger than any hole in the heap, so only the allocator's settings decide."""
    for _ in range(2):  # Left to itself, glibc learns from the first.
        buffer = b"x" * (30 * 2**20)
        before = psutil.Process().memory_info().rss
        del buffer
    return before - psutil.Process().memory_info().rss < 2**24


def fill_to(nbytes, dask_worker):
    """Stand for the imports and data of other work."""
    dask_worker.ballast = None
    dask_worker.ballast = b"x" * max(int(nbytes) - psutil.Process().memory_info().rss, 0)


def cached_bytes():
    from peakmeans.engine.memory import BLOCKS

    return BLOCKS.used


def bits(model):
    return model.cluster_centers_.tobytes(), model.inertia_, model.n_iter_, model.cluster_sizes_.tolist()


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def _held(dask_worker):
    from peakmeans.engine import memory, on_worker

    return len(on_worker.CACHES) + memory.BLOCKS.used + memory.MEMOS.used + len(dask_worker.state.tasks)


def is_clean(client):
    tasks = client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
    return not tasks and not any(client.run(_held).values())
