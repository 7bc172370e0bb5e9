"""The rows with the lowest keys: the mechanism behind the sample and the farthest rows."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.kernels.centers import Centers


class KeyedRows(NamedTuple):
    """Rows, with the keys by which they were chosen and their positions in the source."""

    keys: NDArray
    positions: NDArray
    weights: NDArray
    values: NDArray

    def at(self, index: NDArray) -> KeyedRows:
        return KeyedRows(*(part.take(index, axis=0) for part in self))


class Lowest:
    """Keeps the `count` rows of positive weight with the lowest keys. Ties go to the first row."""

    def __init__(self, count: int, ceiling: float = np.inf) -> None:
        self.count = count
        # No key above this can be among the lowest. It falls as blocks are seen, which saves copying only.
        self._ceiling = ceiling

    def among(self, block: Block, positions: NDArray, keys: NDArray) -> list[KeyedRows]:
        index = np.flatnonzero(keys <= self._ceiling)
        if block.weights is not None:
            index = index[block.weights[index] > 0]
        if len(index) > self.count:
            index = index[self._lowest(keys[index], positions[index])]
        weights = np.ones(len(index)) if block.weights is None else block.weights[index]
        return [KeyedRows(keys[index], positions[index], weights, block.values.take(index, axis=0))]

    def merge(self, left: list[KeyedRows], right: list[KeyedRows]) -> list[KeyedRows]:
        pieces = left + right
        if sum(len(piece.keys) for piece in pieces) < 1.5 * self.count:
            return pieces
        joined = _concatenate(pieces)
        return [joined.at(self._lowest(joined.keys, joined.positions))]

    def finish(self, pieces: list[KeyedRows]) -> KeyedRows:
        """The rows, lowest key first."""
        joined = _concatenate(pieces)
        order = np.argsort(joined.keys)
        if (np.diff(joined.keys[order]) == 0).any():
            order = np.lexsort((joined.positions, joined.keys))
        return joined.at(order[: self.count])

    def _lowest(self, keys: NDArray, positions: NDArray) -> NDArray:
        last = np.partition(keys, self.count - 1)[self.count - 1]
        self._ceiling = min(self._ceiling, last)
        below, tied = np.flatnonzero(keys < last), np.flatnonzero(keys == last)
        return np.concatenate([below, tied[np.argsort(positions[tied])[: self.count - len(below)]]])


class LowestRows(Lowest, Statistic[list[KeyedRows]]):
    """As a statistic of its own, which works out the keys."""

    @abstractmethod
    def keys(self, block: Block, positions: NDArray) -> NDArray: ...

    def summarize(self, block: Block) -> list[KeyedRows]:
        block = block.with_positive_weight()
        positions = block.positions()
        return self.among(block, positions, self.keys(block, positions))


def _concatenate(pieces: list[KeyedRows]) -> KeyedRows:
    return pieces[0] if len(pieces) == 1 else KeyedRows(*map(np.concatenate, zip(*pieces, strict=True)))


class FarthestRows(LowestRows):
    """Their keys are minus the squared distances."""

    name = "farthest rows"

    def __init__(self, centers: NDArray, count: int) -> None:
        super().__init__(count)
        self.centers, self.cost = Centers(centers), len(centers) + 8

    def keys(self, block: Block, positions: NDArray) -> NDArray:
        return -self.centers.nearest(block.values).best
