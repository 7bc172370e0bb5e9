"""One partition as a job sees it, wherever the job runs."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from peakmeans.engine.block import Block, View, prepare
from peakmeans.engine.cache import Cache, CachedPartition
from peakmeans.engine.memory import BLOCKS, Memo
from peakmeans.sources.base import Partition, Rows


class NotCachedError(Exception):
    """The worker was expected to hold the partition, and was not given the means to read it."""


@dataclass(frozen=True)
class BlockFormat:
    """How a dataset's partitions become blocks."""

    shape: tuple[int, ...]
    dtype: np.dtype
    #: Views compare equal when they do the same.
    view: View | None = None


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
        return self._keeping(iter(cached) if cached is not None and entry.view is None else self._read(entry))

    def _read(self, entry: CachedPartition) -> Iterator[Block]:
        first = 0
        for piece, rows in enumerate(self.rows()):
            block = prepare(rows.values, rows.weights, self.block_format.dtype, rows.disposable)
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
            if fresh.blocks is not None and BLOCKS.take(nbytes, self.cache.block_limit):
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
