"""Which worker takes which partitions, and in which tasks. None of this affects a result."""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from peakmeans.engine.batch import Batch, PartialResult
from peakmeans.engine.job import LARGE_RESULT_BYTES, Job
from peakmeans.sources.base import Partition, Source

#: Short enough that progress, cancelling and new workers act soon; long enough to hide the scheduler.
TASK_SECONDS = 0.75
#: One scheduler serves every thread, so on a large cluster tasks grow to keep to this rate.
TASKS_PER_SECOND = 100
#: Rough rates, for sizing tasks only.
SECONDS_PER_OPERATION, SECONDS_PER_BYTE_READ = 1e-10, 3e-9
#: A task holds all its chunks of a Dask collection at once; this rate keeps that to some 32 MB.
SECONDS_PER_BYTE_OF_INPUT = 2.5e-8
#: Storage may be far slower than guessed, so until it is timed each thread gets this many tasks.
UNTIMED_TASKS = 4
#: Less waiting than this is no reason to read anything again.
NEGLIGIBLE_SECONDS = 0.25


def seconds_per_row(source: Source, job: Job[Any]) -> float:
    return (source.row_size + 2) * job.cost * SECONDS_PER_OPERATION


def task_seconds(threads: int) -> float:
    return max(TASK_SECONDS, threads / TASKS_PER_SECOND)


class Placement:
    """Where each partition was last visited, and the batches that make the most of that."""

    def __init__(self, source: Source, partitions: Sequence[Partition], remote: bool) -> None:
        self.source, self.partitions, self.remote = source, partitions, remote
        self.sizes = {number: partition.n_rows for number, partition in enumerate(partitions)}
        self._homes: dict[int, str] = {}
        self._cached: set[int] = set()
        self._moved: dict[str, list[int]] = {}
        self._known_workers: set[str] = set()
        self._waited = 0.0
        self._largest_result = 0
        #: Sending such a partition means sending, or computing, the rows themselves.
        self._costly = bool(partitions[0].inputs) or (source.in_memory and remote)
        per_byte = SECONDS_PER_BYTE_OF_INPUT if self._costly else SECONDS_PER_BYTE_READ * (not source.in_memory)
        self._read = self._guessed_read = source.row_size * source.dtype.itemsize * per_byte

    def batches(
        self, job: Job[Any], numbers: Collection[int], threads: Mapping[str, int], use_cache: bool
    ) -> list[Batch]:
        """Tasks for these partitions. Without `use_cache`, each carries all that it needs to read its rows."""
        sizes, homes, work = self.sizes, self._homes, seconds_per_row(self.source, job)
        held = set(homes) if job.recallable else self._cached
        staying = held if job.recallable or not self._should_even_out(threads, work) else set()
        # What is cached goes first, so that a worker with too much gives up what it would have to read anyway.
        by_claim = {number: sizes[number] for number in sorted(numbers, key=lambda number: number not in held)}
        least = UNTIMED_TASKS if self.remote and not homes and not self.source.in_memory else 1
        longest = TASK_SECONDS if self._costly else task_seconds(sum(threads.values()))
        large = job.result_bytes >= LARGE_RESULT_BYTES
        # Blocks may be dropped to make room for large results. A partition that is then left out keeps every subtotal
        # above it from merging, so it is sent along: always if that is cheap, and otherwise when the results grow.
        may_be_dropped = large and (not self._costly or job.result_bytes > self._largest_result)
        self._largest_result = max(self._largest_result, job.result_bytes)
        batches = []
        for worker, share in place(by_claim, threads, homes, staying).items():
            at_home = {number for number in share if homes.get(number) == worker}
            ready = at_home & held if use_cache else set()
            for group, is_ready in ((sorted(ready), True), ([n for n in share if n not in ready], False)):
                rate = work if is_ready else work + self._read
                bare = is_ready and (self.remote or self._costly) and not may_be_dropped
                runs = cut(group, [sizes[n] * rate for n in group], threads[worker], least, longest)
                for run in along_tree(runs) if large else runs:
                    partitions = {number: None if bare else self.partitions[number] for number in run}
                    pinned = is_ready and self._read > work
                    batches.append(
                        Batch(worker, partitions, self._moved.pop(worker, ()), at_home.intersection(run), pinned)
                    )
        return batches

    def learn(self, gathered: PartialResult) -> None:
        """Record where a round left each partition, and how long reading took."""
        if not self._homes:
            self._read = max(self._guessed_read, gathered.read_seconds / sum(self.sizes.values()))
        for number, (worker, _) in gathered.homes.items():
            if (former := self._homes.get(number, worker)) != worker:
                self._moved.setdefault(former, []).append(number)
            self._homes[number] = worker
        self._cached = {number for number, (_, cached) in gathered.homes.items() if cached}

    def _should_even_out(self, threads: Mapping[str, int], work: float) -> bool:
        """Whether to move cached partitions: for a new worker, or once imbalance has cost as much as moving will."""
        newcomer = not self._known_workers.issuperset(threads)
        self._known_workers = set(threads)
        rows: Counter[str] = Counter()
        for number in self._cached:
            rows[self._homes[number]] += self.sizes[number]
        fair = sum(self.sizes.values()) / sum(threads.values())
        surplus = max(0.0, *(rows[worker] / count - fair for worker, count in threads.items()))
        self._waited += surplus * work
        if due := newcomer or self._waited > surplus * self._read + NEGLIGIBLE_SECONDS:
            self._waited = 0.0
        return due


def place(
    sizes: Mapping[int, int], threads: Mapping[str, int], homes: Mapping[int, str], staying: Collection[int]
) -> dict[str, list[int]]:
    """Share partitions out by thread count. Each keeps its home while that has room, or if it is `staying`."""
    per_thread = sum(sizes.values()) / sum(threads.values())
    room = {worker: per_thread * count for worker, count in threads.items()}
    shares: dict[str, list[int]] = {worker: [] for worker in threads}
    unplaced = []
    for number, size in sizes.items():
        home = homes.get(number, "")
        if home in room and (number in staying or room[home] >= size / 2):
            shares[home].append(number)
            room[home] -= size
        else:
            unplaced.append(number)
    # Runs of neighbours go to one worker, which can then merge them itself.
    roomiest = [(-space, worker) for worker, space in room.items()]
    heapq.heapify(roomiest)
    lack, worker = heapq.heappop(roomiest)
    for number in sorted(unplaced):
        if -lack < sizes[number] / 2:
            lack, worker = heapq.heappushpop(roomiest, (lack, worker))
        shares[worker].append(number)
        lack += sizes[number]
    return {worker: sorted(share) for worker, share in shares.items() if share}


def cut(
    numbers: Sequence[int], seconds: Sequence[float], threads: int, least: int = 1, longest: float = TASK_SECONDS
) -> list[list[int]]:
    """Cut a worker's share into runs of about equal time: as many for each thread, and no fewer than `least`."""
    whole = sum(seconds)
    count = threads * max(least, math.ceil(whole / threads / longest))
    runs: dict[int, list[int]] = {}
    elapsed = 0.0
    for number, own in zip(numbers, seconds, strict=True):
        runs.setdefault(int((elapsed + own / 2) / whole * count), []).append(number)
        elapsed += own
    return list(runs.values())


def along_tree(runs: Sequence[Sequence[int]]) -> list[list[int]]:
    """Cut the same partitions into whole subtrees, none longer than the longest run, so that each gives one result."""
    numbers, longest = [number for run in runs for number in run], max(map(len, runs), default=0)
    subtrees, start = [], 0
    while start < len(numbers):
        first, length = numbers[start], 1
        while (twice := 2 * length) <= min(longest, len(numbers) - start):
            if first % twice or numbers[start + twice - 1] != first + twice - 1:
                break
            length = twice
        subtrees.append(numbers[start : start + length])
        start += length
    return subtrees
