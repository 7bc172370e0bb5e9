"""Rows that differ from one another."""

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.sparse_rows import SparseRows
from peakmeans.statistics.checksum import row_hashes
from peakmeans.statistics.lowest import KeyedRows


def filled(values: NDArray, fill: NDArray | None) -> NDArray:
    """The rows with each feature's value of `fill` in its gaps."""
    return values if fill is None else np.where(np.isnan(values), fill.astype(values.dtype), values)


def first_distinct(values: NDArray, count: int) -> NDArray:
    """The indices of the first `count` distinct rows, or of as many as there are."""
    seen = 2 * count + 16
    while True:
        found = np.unique(_keys(values[:seen]), return_index=True)[1]
        if len(found) >= count or seen >= len(values):
            return np.sort(found)[:count]
        seen *= 8


def _keys(rows: NDArray) -> NDArray:
    """One value for each row, equal where the rows are. Adding zero makes −0 and 0 the same bytes."""
    if isinstance(rows, SparseRows):
        return row_hashes(rows.with_data(rows.data + 0.0))
    rows = np.ascontiguousarray(rows + 0.0)
    return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()


class DistinctRows(Statistic[KeyedRows]):
    """The first `count` distinct rows of positive weight, once `fill` is in their gaps."""

    name, cost = "distinct rows", 200

    def __init__(self, count: int, fill: NDArray | None = None) -> None:
        self.count, self.fill = count, fill

    def summarize(self, block: Block) -> KeyedRows:
        block = block.with_positive_weight()
        index = first_distinct(filled(block.values, self.fill), self.count)
        positions = block.positions()[index]
        weights = np.ones(len(index)) if block.weights is None else block.weights[index]
        return KeyedRows(positions, positions, weights, block.values[index])

    def merge(self, left: KeyedRows, right: KeyedRows) -> KeyedRows:
        both = KeyedRows(*map(np.concatenate, zip(left, right, strict=True)))
        both = both.at(np.argsort(both.positions))
        return both.at(first_distinct(filled(both.values, self.fill), self.count))
