"""Exact histograms of every feature from one pass, with no range known beforehand.

A feature is counted on a grid anchored at zero, in cells of width 10^e / 2: cell j holds (j − 1, j] widths. The
exponent e follows from the range and can only grow with it, so two grids merge by adding both to a coarser one.
Every round bin edge, and every bin's middle, is a grid line.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.gaps import count_gaps, gaps_in
from peakmeans.kernels.histogram import TOLERANCE, count_cells, feature_ranges, pour
from peakmeans.sparse_rows import dense_pieces, is_sparse

CELLS_PER_BIN = 20
#: 10^e is at least this share of the largest magnitude, which keeps cell numbers exact in float64.
FINEST = 1e-14
_NO_POSITIONS = np.empty(0, np.int64)


def grid_exponent(low: NDArray, high: NDArray, bins: NDArray | int) -> NDArray:
    """The largest e with 10^e at most the range over `bins`, within what float64 resolves."""
    finest = np.maximum(10 * FINEST * np.maximum(-low, high), 1e-300)
    return np.floor(np.log10(np.maximum((high - low) / bins, finest))).astype(np.int64)


@dataclass(frozen=True)
class Cells:
    """A run of consecutive cells for each feature, laid end to end."""

    #: For each feature: its lowest cell's number and index, and how many cells it has.
    runs: NDArray
    counts: NDArray
    #: Each cell's least x and least −x, and the first rows that have them. Empty unless asked for.
    ends: NDArray
    rows: NDArray

    @classmethod
    def empty(cls, first: NDArray, last: NDArray, extremes: bool = False) -> Cells:
        sizes = last - first + 1
        runs = np.column_stack([first, np.cumsum(sizes) - sizes, sizes]).astype(np.int64)
        counts = np.zeros(int(sizes.sum()), np.int64)
        shape = (len(counts) if extremes else 0, 2)
        return cls(runs, counts, np.full(shape, np.inf), np.zeros(shape, np.int64))

    def of(self, feature: int) -> slice:
        _, start, size = self.runs[feature]
        return slice(start, start + size)

    def add(self, finer: Cells, ratio: NDArray) -> None:
        moves = np.column_stack([ratio, finer.runs, self.runs])
        pour(moves, finer.counts, finer.ends, finer.rows, self.counts, self.ends, self.rows)


@dataclass(frozen=True)
class Histogram:
    #: Rows of positive weight, each of which counts once.
    n_rows: int
    low: NDArray
    high: NDArray
    exponent: NDArray
    cells: Cells

    def ratio_to(self, exponent: NDArray) -> NDArray:
        # Cell numbers are below 10^15, so a larger ratio would change nothing, and could overflow.
        return 10 ** np.minimum(exponent - self.exponent, 16)

    def extremes(self, feature: int) -> tuple[NDArray, NDArray]:
        """The distinct values that are lowest or highest in a cell, and the first row that has each."""
        run = self.cells.of(feature)
        used = self.cells.counts[run] > 0
        values, index = np.unique(self.cells.ends[run][used] * [1, -1], return_index=True)
        return values, self.cells.rows[run][used].ravel()[index]


class HistogramOf(Statistic[Histogram | None]):
    """The total is None where no row has positive weight."""

    name, cost = "frequency polygons", 16

    def __init__(self, most_bins: int, columns: slice, extremes: bool = False) -> None:
        self.most_bins, self.columns, self.extremes = most_bins, columns, extremes

    def summarize(self, block: Block) -> Histogram | None:
        block = block.with_positive_weight()
        if not len(block.values):
            return None
        if not is_sparse(block.values):
            return self._count(block, block.values[:, self.columns], slice(None))
        rows, width = block.values, len(range(block.values.shape[1])[self.columns])
        pieces = dense_pieces((len(rows), width), rows.dtype)
        return reduce(self.merge, (self._count(block, rows[piece, self.columns], piece) for piece in pieces))

    def _count(self, block: Block, columns: NDArray, rows: slice) -> Histogram | None:
        """`columns` holds the wanted features of these rows of the block."""
        values = frozen(np.ascontiguousarray(columns))
        histogram = self._empty(len(values), *feature_ranges(values))
        cells = histogram.cells
        positions = block.positions()[rows] if self.extremes else _NO_POSITIONS
        count_cells(values, positions, _scale(histogram.exponent), cells.runs, cells.counts, cells.ends, cells.rows)
        if gaps_in(block.values):
            cells.counts[cells.runs[:, 1]] -= count_gaps(values)[1]
        return histogram

    def merge(self, left: Histogram | None, right: Histogram | None) -> Histogram | None:
        if left is None or right is None:
            return left or right
        merged = self._empty(
            left.n_rows + right.n_rows, np.minimum(left.low, right.low), np.maximum(left.high, right.high)
        )
        for part in (left, right):
            merged.cells.add(part.cells, part.ratio_to(merged.exponent))
        return merged

    def _empty(self, n_rows: int, low: NDArray, high: NDArray) -> Histogram:
        bounds = np.where(low <= high, [low, high], 0)  # A feature may have no value in these rows.
        exponent = grid_exponent(bounds[0], bounds[1], self.most_bins)
        lowered = np.minimum(bounds * (1 - TOLERANCE), bounds * (1 + TOLERANCE))
        first, last = np.ceil(lowered * _scale(exponent))
        return Histogram(n_rows, low, high, exponent, Cells.empty(first, last, self.extremes))


def _scale(exponent: NDArray) -> NDArray:
    return 2 * 10.0**-exponent
