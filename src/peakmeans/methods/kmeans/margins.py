"""K-means sums from the rows near a boundary between clusters.

A row's *margin* is its second-least distance minus its least. When the centres move, the margin shrinks by at
most the drift of the row's own centre plus the largest drift of another, so a wider margin proves the label.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.engine.memory import Memo
from peakmeans.kernels.centers import Centers, Nearest, Sums
from peakmeans.kernels.compiling import frozen
from peakmeans.statistics.totals import SumsOf


def margins_of(found: Nearest, n_features: int) -> NDArray:
    """Lower bounds, with room for the rounding of the distances."""
    upper, lower = found.bounds(n_features)
    return np.subtract(lower, upper, out=lower)


def reach(before: NDArray, after: NDArray) -> NDArray:
    """For each label, the most that a margin can have shrunk between two sets of centres."""
    moves = after - before
    drifts = np.sqrt(np.einsum("ij,ij->i", moves, moves))
    *_, runner_up, largest = np.partition(np.append(drifts, 0), len(drifts) - 1)
    return (drifts + np.where(drifts == largest, runner_up, largest)) * (1 + 1e-6)


class _Boundary(NamedTuple):
    """A block's rows with margins under the cut, and their labels at the anchor."""

    token: str
    values: NDArray
    weights: NDArray | None
    labels: NDArray


class Anchor(NamedTuple):
    """Centres at which a pass kept the boundary rows."""

    centers: Centers
    cut: float
    slot: Hashable
    #: Tells this anchor from earlier ones in the slot.
    token: str

    def keep(self, block: Block) -> tuple[NDArray, _Boundary]:
        found = self.centers.nearest(block.values, scaled=False)
        near = np.flatnonzero(margins_of(found, self.centers.d) < self.cut)
        weights = None if block.weights is None else block.weights[near]
        kept = _Boundary(self.token, frozen(block.values.take(near, axis=0)), weights, found.labels[near])
        assert block.memo is not None
        block.memo.put(self.slot, kept, kept.values.nbytes + len(near) * (4 if weights is None else 12))
        return found.labels, kept


class AnchorSums(SumsOf):
    """`HardSums`, and the workers keep the boundary rows."""

    name = "k-means step"

    def __init__(self, anchor: Anchor) -> None:
        self.anchor, self.cost = anchor, anchor.centers.k + 12

    def summarize(self, block: Block) -> Sums:
        labels, _ = self.anchor.keep(block)
        return self.anchor.centers.hard_sums(block.values, block.weights, labels)


class Moves(NamedTuple):
    """The change in an anchor's sums, and the number of rows that changed cluster."""

    sums: Sums
    n_moved: int


class BoundaryMoves(Statistic[Moves]):
    """What changes as the boundary rows go to their nearest of the new centres."""

    name, recallable = "boundary step", True

    def __init__(self, anchor: Anchor, centers: NDArray, share: float) -> None:
        self.anchor, self.centers, self.cost = anchor, Centers(centers), (len(centers) + 4) * share

    def recall(self, memo: Memo) -> Moves | None:
        kept = memo.get(self.anchor.slot)
        return self._moves(kept) if isinstance(kept, _Boundary) and kept.token == self.anchor.token else None

    def summarize(self, block: Block) -> Moves:
        assert block.memo is not None
        return self.recall(block.memo) or self._moves(self.anchor.keep(block)[1])

    def merge(self, left: Moves, right: Moves) -> Moves:
        return Moves(left.sums.plus(right.sums), left.n_moved + right.n_moved)

    def _moves(self, kept: _Boundary) -> Moves:
        labels, k = self.centers.labels(kept.values), self.centers.k
        moved = np.flatnonzero(labels != kept.labels)
        joined, left = labels[moved], kept.labels[moved]
        # Each row that moved counts twice: in its new cluster, and against its old one.
        weights = np.ones(len(moved)) if kept.weights is None else kept.weights[moved]
        values = frozen(kept.values.take(np.concatenate([moved, moved]), axis=0))
        sums = self.anchor.centers.hard_sums(
            values, frozen(np.concatenate([weights, -weights])), np.concatenate([joined, left])
        )
        counts = np.bincount(joined, minlength=k) - np.bincount(left, minlength=k)
        return Moves(sums._replace(counts=counts), len(moved))
