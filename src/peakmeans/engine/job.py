"""The work that a dataset can reduce, and how that work sees a partition."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from peakmeans.engine.block import Block, View, needs_dense, prepare, unmapped
from peakmeans.engine.cache import Cache, CachedPartition
from peakmeans.engine.memory import BLOCKS, Memo
from peakmeans.sources.base import Partition, Rows

#: From this size, results are merged two at a time and as early as the tree allows.
LARGE_RESULT_BYTES = 2**22


class NotCachedError(Exception):
    """The worker was expected to hold the partition, and was not given the means to read it."""


@dataclass(frozen=True)
class BlockFormat:
    """How a dataset's partitions become blocks."""

    shape: tuple[int, ...]
    dtype: np.dtype
    #: Views compare equal when they do the same.
    view: View | None = None
    #: Whether the source gives sparse rows.
    sparse: bool = False


@dataclass(slots=True)
class Visit:
    """A job's access to one partition: its stored rows, its blocks or its memos."""

    number: int
    #: The partition, or None if the client counted on the worker's cache and did not send it.
    sent: Partition | None
    inputs: Sequence[Any]
    block_format: BlockFormat
    cache: Cache
    #: Whether the job went over the rows.
    scanned: bool = False
    read_seconds: float = 0.0

    @property
    def partition(self) -> Partition:
        if self.sent is None:
            raise NotCachedError
        return self.sent

    def rows(self, carried: bool = False) -> Iterator[Rows]:
        """The rows as stored, read anew."""
        self.scanned = True
        started = time.perf_counter()
        for rows in self.partition.read(*self.inputs, carried=carried):
            self.read_seconds += time.perf_counter() - started
            yield rows
            started = time.perf_counter()

    def memos(self) -> list[Memo]:
        entry = self.cache.partitions.get(self.number)
        return [] if entry is None else entry.memos

    def blocks(self) -> Iterator[Block]:
        """The partition's blocks: from the cache, or read and then cached if they fit."""
        self.scanned = True
        entry = self.cache.partitions.get(self.number) or CachedPartition()
        view, cached = self.block_format.view, entry.blocks
        if cached is not None and entry.view == view:
            return iter(cached)
        entry.drop_blocks()
        if self.block_format.sparse and needs_dense(view) != needs_dense(entry.view):
            entry, cached = CachedPartition(), None  # The rows are now cut into other blocks.
        return self._keeping(iter(cached) if cached is not None and entry.view == unmapped(view) else self._read(entry))

    def _read(self, entry: CachedPartition) -> Iterator[Block]:
        first, partial = 0, unmapped(self.block_format.view) is not None
        stream = self.rows()
        if needs_dense(self.block_format.view):
            stream = (dense for rows in stream for dense in rows.dense())
        for piece, rows in enumerate(stream):
            block = prepare(rows.values, rows.weights, self.block_format.dtype, rows.disposable, partial)
            block.place = self.block_format.shape, self.partition.region, first
            block.memo = entry.memos[piece] if entry.memos else Memo(self.cache.memo_limit)
            first += len(rows.values)
            yield block

    def _keeping(self, raw: Iterator[Block]) -> Iterator[Block]:
        fresh, view = CachedPartition(blocks=[], view=self.block_format.view), self.block_format.view
        for block in raw:
            block = block.through(view)
            assert block.memo is not None
            fresh.memos.append(block.memo)
            nbytes = 0 if self._is_borrowed(block) else block.nbytes
            if fresh.blocks is not None and BLOCKS.take(nbytes, self.cache.room_for_blocks):
                fresh.nbytes += nbytes
                fresh.blocks.append(block)
            else:
                fresh.drop_blocks()
            yield block
        if not self.cache.closed:
            self.cache.partitions[self.number] = fresh

    def _is_borrowed(self, block: Block) -> bool:
        """Whether the block is a view of the caller's own array, which costs nothing to keep."""
        original = getattr(self.sent, "values", None)
        return self.cache.borrows and isinstance(original, np.ndarray) and np.may_share_memory(original, block.values)


class Job[S](ABC):
    """Work on each partition, with results that merge. It is pickled to workers, and a visit may be repeated."""

    #: Shown in progress bars and on the Dask dashboard.
    name = "work"
    #: Rough multiply-adds for each value of a row. It only sizes tasks.
    cost: float = 8
    #: Workers can normally answer from their memos, with no pass over the rows.
    recallable = False
    #: Roughly the most that a merged result takes, where that can be megabytes. It only plans memory and merges.
    result_bytes = 0

    @abstractmethod
    def visit(self, visit: Visit) -> S: ...

    @abstractmethod
    def merge(self, left: S, right: S) -> S:
        """Join the results of neighbouring runs of partitions. It must not change its arguments."""


class Statistic[S](Job[S]):
    """A summary of blocks whose size does not grow with the rows."""

    @abstractmethod
    def summarize(self, block: Block) -> S:
        """Summarize a block, which may have no rows."""

    def recall(self, memo: Memo) -> S | None:
        """What `summarize` would give, from the block's memo alone; None if that is not enough."""
        return None

    def visit(self, visit: Visit) -> S:
        if self.recallable:
            recalled: list[Any] = [self.recall(memo) for memo in visit.memos()]
            if recalled and not any(summary is None for summary in recalled):
                return reduce(self.merge, recalled)
        return reduce(self.merge, map(self.summarize, visit.blocks()))


class Together(Statistic[list[Any]]):
    """Several statistics from one read."""

    def __init__(self, parts: Sequence[Statistic[Any]], name: str | None = None) -> None:
        self.parts = parts
        self.name = name or parts[0].name
        self.cost = sum(part.cost for part in parts)
        self.result_bytes = sum(part.result_bytes for part in parts)
        self.recallable = all(part.recallable for part in parts)

    def summarize(self, block: Block) -> list[Any]:
        return [part.summarize(block) for part in self.parts]

    def recall(self, memo: Memo) -> list[Any] | None:
        recalled = [part.recall(memo) for part in self.parts]
        return None if any(summary is None for summary in recalled) else recalled

    def merge(self, left: list[Any], right: list[Any]) -> list[Any]:
        return [part.merge(a, b) for part, a, b in zip(self.parts, left, right, strict=True)]
