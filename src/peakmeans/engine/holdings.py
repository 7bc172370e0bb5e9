"""What a process keeps for a fit between passes. All of it can be recomputed: losing it costs time only."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from peakmeans.engine.block import Block

MEBIBYTE = 2**20
#: Dask starts to spill at 60% of a worker's limit. The interpreter and each thread's work come first.
USABLE_SHARE, INTERPRETER_BYTES, THREAD_BYTES = 0.6, 260 * MEBIBYTE, 100 * MEBIBYTE
MEMO_SHARE = 0.14


class Ledger:
    """Bytes held in this process, by every fit together."""

    def __init__(self) -> None:
        self.used = 0
        self._lock = threading.RLock()  # A finalizer may give bytes back at any moment.

    def take(self, nbytes: int, limit: float) -> bool:
        with self._lock:
            fits = nbytes <= 0 or self.used + nbytes <= limit
            self.used += nbytes * fits
            return fits


BLOCKS, MEMOS = Ledger(), Ledger()


class Memo:
    """Values kept about one block, within the budget."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._entries: dict[Hashable, tuple[Any, int]] = {}

    def get(self, slot: Hashable) -> Any:
        return self._entries.get(slot, (None, 0))[0]

    def put(self, slot: Hashable, value: Any, nbytes: int) -> None:
        """Replace the slot's value. It is left empty if the new one does not fit."""
        self.drop(slot)
        if MEMOS.take(nbytes, self._limit):
            self._entries[slot] = value, nbytes

    def drop(self, slot: Hashable) -> None:
        MEMOS.take(-self._entries.pop(slot, (None, 0))[1], 0)

    def clear(self) -> None:
        for slot in list(self._entries):
            self.drop(slot)

    __del__ = clear


@dataclass
class Kept:
    """What is held for one partition."""

    #: One for each block, once the partition has been read to its end.
    memos: list[Memo] = field(default_factory=list)
    blocks: list[Block] | None = None
    view: Any = None
    nbytes: int = 0

    def drop_blocks(self) -> None:
        self.blocks, nbytes, self.nbytes = None, self.nbytes, 0
        BLOCKS.take(-nbytes, 0)

    __del__ = drop_blocks


class Holdings:
    """One fit's blocks and memos. The first blocks to fit stay: evicting by age would miss on every one."""

    def __init__(self, cache: int | None, memory: float, threads: int, borrows: bool = False) -> None:
        #: Whether in-memory rows belong to the caller, in this process.
        self.borrows = borrows
        self.memo_limit = MEMO_SHARE * memory
        spare = USABLE_SHARE * memory - self.memo_limit - INTERPRETER_BYTES - threads * THREAD_BYTES
        self.block_limit = max(spare, 0.05 * memory) if cache is None else cache
        self.partitions: dict[int, Kept] = {}
        self.closed = False

    def forget(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.partitions.pop(number, None)

    def clear_memos(self, numbers: Iterable[int]) -> None:
        for kept in filter(None, map(self.partitions.get, numbers)):
            for memo in kept.memos:
                memo.clear()

    def close(self) -> None:
        self.closed = True
        self.partitions.clear()
