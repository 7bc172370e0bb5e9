"""What a process keeps for a fit between passes. All of it can be recomputed: losing it costs time only."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from peakmeans.engine.block import Block
from peakmeans.engine.memory import BLOCKS, MEMOS, Memo

MEBIBYTE = 2**20
#: Shares of a worker's limit. Dask aims to stay under the first, spills at the second, and pauses the worker at 80%.
TARGET_SHARE, SPILL_SHARE = 0.6, 0.7
#: Memos save the most time for their size, so they get their share first. Blocks get a small share even when memory
#: is short, which is enough to cache all of a small input.
MEMO_SHARE, FEW_BLOCKS_SHARE = 0.14, 0.05
#: About what a worker takes once it has loaded the libraries and kernels, and what a thread takes to read and work.
INTERPRETER_BYTES, THREAD_BYTES = 260 * MEBIBYTE, 100 * MEBIBYTE
#: Under a lower limit than this, Dask would pause or kill a worker for its imports alone.
LEAST_LIMIT, ADVISED_LIMIT = 300_000_000, "1 GB"


@dataclass
class CachedPartition:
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


class Cache:
    """One fit's blocks and memos.

    Once it is full, it keeps what it has. Passes read in a cycle, so evicting the oldest block would always evict
    the one that is needed next.
    """

    def __init__(
        self, cache_bytes: int | None, memory: float, taken: float, threads: int, borrows: bool = False
    ) -> None:
        """Budget from `memory`, of which `taken` bytes hold other things than blocks and memos."""
        #: Whether in-memory rows belong to the caller, in this process.
        self.borrows = borrows
        taken += threads * THREAD_BYTES
        room = max(SPILL_SHARE * memory - taken, 0)
        self.memo_limit = min(MEMO_SHARE * memory, room * 2 / 3)
        spare = TARGET_SHARE * memory - taken - self.memo_limit
        #: Whether any memory is left over once the work and the memos have theirs.
        self.has_spare = spare > 0
        few = min(FEW_BLOCKS_SHARE * memory, room - self.memo_limit)
        self.block_limit = max(spare, few) if cache_bytes is None else cache_bytes
        #: The blocks' limit goes no lower for the sake of large jobs. One that the user set stays as it is.
        self._least_limit = few if cache_bytes is None else cache_bytes
        self._reserved = 0.0
        #: The name of the latest round on a worker, and its spec, which that round's tasks share.
        self.round: tuple[str, Any] | None = None
        self.partitions: dict[int, CachedPartition] = {}
        self.closed = False

    def forget(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.partitions.pop(number, None)

    def clear_memos(self, numbers: Iterable[int]) -> None:
        for kept in filter(None, map(self.partitions.get, numbers)):
            for memo in kept.memos:
                memo.clear()

    def reserve(self, nbytes: float) -> bool:
        """Leave this much for a job and its results, for the rest of the fit. Say whether blocks had to go."""
        unused = max(self.memo_limit - MEMOS.used, 0)
        self._reserved = max(self._reserved, nbytes - unused)
        held = BLOCKS.used
        if self._reserved:
            for kept in reversed(list(self.partitions.values())):
                if BLOCKS.used > self.room_for_blocks:
                    kept.drop_blocks()
        return BLOCKS.used < held

    @property
    def room_for_blocks(self) -> float:
        return max(self.block_limit - self._reserved, min(self.block_limit, self._least_limit))

    def shrink(self) -> None:
        """Drop everything, and from now on keep half as much as was held."""
        self.block_limit, self.memo_limit = min(self.block_limit, BLOCKS.used) / 2, min(self.memo_limit, MEMOS.used) / 2
        self.partitions.clear()

    def close(self) -> None:
        self.closed, self.round = True, None
        self.partitions.clear()
