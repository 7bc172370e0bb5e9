"""One partition as a job sees it, wherever the job runs."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from peakmeans.engine.block import Block, View, prepare
from peakmeans.engine.holdings import BLOCKS, Holdings, Kept, Memo
from peakmeans.sources.base import Partition, Rows


class NotHeldError(Exception):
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
    number: int
    #: None where only what the worker holds may be used.
    recipe: Partition | None
    inputs: Sequence[Any]
    reading: BlockFormat
    holdings: Holdings
    #: Whether the job went over the rows.
    swept: bool = False
    read_seconds: float = 0.0

    @property
    def partition(self) -> Partition:
        if self.recipe is None:
            raise NotHeldError
        return self.recipe

    def rows(self, carried: bool = False) -> Iterator[Rows]:
        """The rows as stored, read anew."""
        self.swept = True
        started = time.perf_counter()
        for rows in self.partition.read(*self.inputs, carried=carried):
            self.read_seconds += time.perf_counter() - started
            yield rows
            started = time.perf_counter()

    def memos(self) -> list[Memo]:
        kept = self.holdings.partitions.get(self.number)
        return [] if kept is None else kept.memos

    def blocks(self) -> Iterator[Block]:
        """The partition's blocks: from the cache, or read and then cached if they fit."""
        self.swept = True
        kept = self.holdings.partitions.get(self.number) or Kept()
        view, cached = self.reading.view, kept.blocks
        if cached is not None and kept.view == view:
            return iter(cached)
        kept.drop_blocks()
        return self._keeping(iter(cached) if cached is not None and kept.view is None else self._read(kept))

    def _read(self, kept: Kept) -> Iterator[Block]:
        first = 0
        for piece, rows in enumerate(self.rows()):
            block = prepare(rows.values, rows.weights, self.reading.dtype, rows.disposable)
            block.place = self.reading.shape, self.partition.region, first
            block.memo = kept.memos[piece] if kept.memos else Memo(self.holdings.memo_limit)
            first += len(rows.values)
            yield block

    def _keeping(self, raw: Iterator[Block]) -> Iterator[Block]:
        fresh, view = Kept(blocks=[], view=self.reading.view), self.reading.view
        for block in raw:
            block = block.through(view)
            assert block.memo is not None
            fresh.memos.append(block.memo)
            nbytes = 0 if self._is_borrowed(block) else block.nbytes
            if fresh.blocks is not None and BLOCKS.take(nbytes, self.holdings.block_limit):
                fresh.nbytes += nbytes
                fresh.blocks.append(block)
            else:
                fresh.drop_blocks()
            yield block
        if not self.holdings.closed:
            self.holdings.partitions[self.number] = fresh

    def _is_borrowed(self, block: Block) -> bool:
        """Whether the block is a view of the caller's own array, which costs nothing to keep."""
        lender = getattr(self.recipe, "values", None)
        return self.holdings.borrows and isinstance(lender, np.ndarray) and np.may_share_memory(lender, block.values)
