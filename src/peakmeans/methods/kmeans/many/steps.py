"""A pass that labels rows from their shortlists, and reports those that changed cluster."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.kernels.rounded import Index, Rounded
from peakmeans.methods.kmeans.many.start import INT16_COST, LIST_LENGTH
from peakmeans.statistics.lowest import KeyedRows, Lowest
from peakmeans.statistics.moves import Moves, compacted

#: A list leaves out centres at more than this many times the least squared distance.
MARGIN = 1.3
FAR_ROWS = 1024


class Assignment(NamedTuple):
    """All that decides the rows' labels in one step, so that any worker can work them out again."""

    step: int
    centers: Rounded
    #: The clusters' weights, for Hartigan's rule.
    sizes: NDArray
    #: The centres from which the lists are made, and the step at which they were the present ones.
    index: Index  # type: ignore[assignment]
    index_step: int


class Changes(NamedTuple):
    moves: list[Moves]
    #: The change in each cluster's weight, and in its count of rows of positive weight.
    weights: NDArray
    counts: NDArray
    #: Σ w ‖x − v‖² under the new labels, to the precision of int16.
    objective: float
    far_rows: list[KeyedRows]


class ShortlistStep(Statistic[Changes]):
    """What changes from one assignment to the next. Workers remember each block's last lists and labels."""

    name = "shortlist step"

    def __init__(self, before: Assignment | None, now: Assignment, origin: NDArray, far: float, slot: Hashable) -> None:
        """It also finds the farthest rows, of those at a squared distance of at least `far`."""
        self.before, self.now, self.origin, self.slot = before, now, origin, slot
        self.farthest = Lowest(FAR_ROWS, -far)
        self.cost = 4 + INT16_COST * now.index.work / len(origin) * (now.step == now.index_step)
        self.result_bytes = 8 * len(now.sizes) * len(origin)

    def summarize(self, block: Block) -> Changes:
        weights, k = np.ones(len(block.values)) if block.weights is None else block.weights, len(self.now.sizes)
        if self.before is None:
            left = np.full(len(weights), -1, np.int32)
        elif (left := self._recalled(block, "labels", self.before.step)) is None:  # type: ignore[assignment]
            left = self._assign(block, weights, self.before)[0]
        joined, squares = self._assign(block, weights, self.now)
        rows = np.flatnonzero((joined != left) & (weights > 0))
        moves = Moves(block.values, self.origin, weights[rows], joined[rows], left[rows])

        def change(amounts: NDArray | None) -> NDArray:
            return np.bincount(moves.joined, amounts, k) - np.bincount(moves.left + 1, amounts, k + 1)[1:]

        objective, far_rows = float((squares * weights).sum()), self.farthest.among(block, block.positions(), -squares)
        return Changes(compacted([moves], k, rows), change(moves.weights), change(None), objective, far_rows)

    def merge(self, left: Changes, right: Changes) -> Changes:
        return Changes(
            compacted(left.moves + right.moves, len(left.weights)),
            left.weights + right.weights,
            left.counts + right.counts,
            left.objective + right.objective,
            self.farthest.merge(left.far_rows, right.far_rows),
        )

    def _assign(self, block: Block, weights: NDArray, assignment: Assignment) -> tuple[NDArray, NDArray]:
        if (lists := self._recalled(block, "lists", assignment.index_step)) is None:
            lists = assignment.index.lists(block.values, LIST_LENGTH, MARGIN)
            self._keep(block, "lists", assignment.index_step, lists)
        labels, squares = assignment.centers.choose(block.values, weights, assignment.sizes, lists)
        self._keep(block, "labels", assignment.step, labels)
        return labels, squares

    def _recalled(self, block: Block, what: str, step: int) -> NDArray | None:
        kept = None if block.memo is None else block.memo.get((what, self.slot))
        return kept[1] if kept is not None and kept[0] == step else None

    def _keep(self, block: Block, what: str, step: int, array: NDArray) -> None:
        if block.memo is not None:
            block.memo.put((what, self.slot), (step, array), array.nbytes)
