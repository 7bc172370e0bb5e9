"""The work that a dataset can reduce."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any, Generic, TypeVar

from peakmeans.engine.block import Block
from peakmeans.engine.memory import Memo
from peakmeans.engine.visit import Visit

S = TypeVar("S")


class Job(ABC, Generic[S]):
    """Work on each partition, with results that merge. It is pickled to workers, and a visit may be repeated."""

    #: Shown in progress bars and on the Dask dashboard.
    name = "work"
    #: Rough multiply-adds for each value of a row. It only sizes tasks.
    cost: float = 8
    #: Workers can normally answer from their memos, with no pass over the rows.
    recallable = False

    @abstractmethod
    def visit(self, visit: Visit) -> S: ...

    @abstractmethod
    def merge(self, left: S, right: S) -> S:
        """Join the results of neighbouring runs of partitions. It must not change its arguments."""


class Statistic(Job[S]):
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
        self.recallable = all(part.recallable for part in parts)

    def summarize(self, block: Block) -> list[Any]:
        return [part.summarize(block) for part in self.parts]

    def recall(self, memo: Memo) -> list[Any] | None:
        recalled = [part.recall(memo) for part in self.parts]
        return None if any(summary is None for summary in recalled) else recalled

    def merge(self, left: list[Any], right: list[Any]) -> list[Any]:
        return [part.merge(a, b) for part, a, b in zip(self.parts, left, right, strict=True)]
