"""Summaries of labelled rows, one for each cluster, that merge."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from peakmeans.kernels.centers import or_no_weights
from peakmeans.kernels.cluster_moments import labelled_moments
from peakmeans.kernels.compiling import frozen


class ClusterMoments(NamedTuple):
    """Each is clusters × features, and counts only the values that are present."""

    weight: NDArray
    #: 0 where the weight is.
    mean: NDArray
    #: Σ w (x − mean)².
    scatter: NDArray

    @classmethod
    def of(cls, values: NDArray, weights: NDArray | None, labels: NDArray, k: int) -> ClusterMoments:
        shift, weight, first, second = labelled_moments(frozen(values), or_no_weights(weights), frozen(labels), k)
        offset = first / np.where(weight > 0, weight, 1)
        return cls(weight, np.where(weight > 0, shift + offset, 0), np.maximum(second - first * offset, 0))

    def plus(self, other: ClusterMoments) -> ClusterMoments:
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / np.where(weight > 0, weight, 1)
        between = gap * gap * (self.weight * share)
        return ClusterMoments(weight, self.mean + gap * share, self.scatter + other.scatter + between)

    def pooled(self) -> ClusterMoments:
        """Of all the clusters together, as one row."""
        weight = self.weight.sum(axis=0, keepdims=True)
        # About one of the means, so that a constant feature gets no spread from rounding.
        origin = np.take_along_axis(self.mean, self.weight.argmax(axis=0)[None], axis=0)
        mean = origin + (self.weight / np.where(weight > 0, weight, 1) * (self.mean - origin)).sum(axis=0)
        return ClusterMoments(weight, mean, (self.scatter + self.weight * (self.mean - mean) ** 2).sum(axis=0)[None])

    def mean_and_deviation(self) -> tuple[NDArray, NDArray]:
        """NaN where there is no value."""
        weight = np.where(self.weight > 0, self.weight, np.nan)
        return np.where(self.weight > 0, self.mean, np.nan), np.sqrt(self.scatter / weight)


class LabelledRows(NamedTuple):
    """Rows, with the keys by which they are chosen."""

    labels: NDArray
    keys: NDArray
    positions: NDArray
    values: NDArray
    weights: NDArray | None = None
    carried: pa.Table | None = None

    def at(self, index: NDArray) -> LabelledRows:
        arrays = [None if part is None else part.take(index, axis=0) for part in self[:-1]]
        return LabelledRows(*arrays, None if self.carried is None else self.carried.take(index))  # type: ignore[arg-type,call-arg]

    @classmethod
    def joined(cls, pieces: Sequence[LabelledRows]) -> LabelledRows:
        *arrays, carried = zip(*pieces, strict=True)
        joined = [None if parts[0] is None else np.concatenate(parts) for parts in arrays]
        return cls(*joined, None if carried[0] is None else pa.concat_tables(carried))  # type: ignore[arg-type,call-arg]


class LowestOfEach:
    """The `count` rows of each cluster that have the lowest keys. Ties go to the first row."""

    def __init__(self, k: int, count: int) -> None:
        self.k, self.count = k, count
        # No key above its cluster's ceiling can be among the lowest. They fall as rows are seen, which saves copying
        # only. The last is that of the label -1.
        self._ceilings = np.append(np.full(k, np.inf if count else np.nan), np.nan)

    def summarize(self, rows: LabelledRows) -> list[LabelledRows]:
        return [rows.at(self._lowest(rows))]

    def merge(self, left: list[LabelledRows], right: list[LabelledRows]) -> list[LabelledRows]:
        pieces = left + right
        if len(pieces) < 64 and sum(len(piece.keys) for piece in pieces) <= 2 * self.k * self.count:
            return pieces
        return self.summarize(LabelledRows.joined(pieces))

    def finish(self, pieces: list[LabelledRows]) -> LabelledRows:
        """The rows in order of their labels, and otherwise in no order."""
        rows = LabelledRows.joined(pieces)
        index = self._lowest(rows)
        return rows.at(index[self._by_label(rows.labels[index])])

    def _by_label(self, labels: NDArray) -> NDArray:
        # NumPy sorts narrow integers in linear time.
        return np.argsort(labels.astype(np.min_scalar_type(self.k)), kind="stable")

    def _lowest(self, rows: LabelledRows) -> NDArray:
        index = np.flatnonzero(rows.keys <= self._ceilings.take(rows.labels))
        labels = rows.labels[index]
        sizes = np.bincount(labels, minlength=self.k)
        if not (overfull := np.flatnonzero(sizes > self.count)).size:
            return index
        index, ends = index[self._by_label(labels)], np.cumsum(sizes)
        keys, kept = rows.keys[index], np.ones(len(index), bool)
        for label in overfull:
            own = slice(ends[label] - sizes[label], ends[label])
            last = self._ceilings[label] = np.partition(keys[own], self.count - 1)[self.count - 1]
            kept[own] = keys[own] <= last
            if surplus := np.count_nonzero(kept[own]) - self.count:
                tied = own.start + np.flatnonzero(keys[own] == last)
                kept[tied[np.argsort(rows.positions[index[tied]])[-surplus:]]] = False
        return index[kept]


def quantiles(values: NDArray, weights: NDArray | None, shares: Sequence[float]) -> NDArray:
    """Shares × columns, of the finite values, or NaN. A share that ends between two values gives their mean."""
    if not len(values):
        return np.full((len(shares), values.shape[1]), np.nan)
    columns, wanted = np.array(values.T, np.float64, order="C"), np.array(shares)[:, None]
    columns[np.isinf(columns)] = np.nan
    if weights is None:
        columns.sort()
        reach = wanted * np.count_nonzero(columns == columns, axis=1)
        lower, upper = np.ceil(reach).astype(int) - 1, reach.astype(int)
    else:
        order = columns.argsort()
        columns = np.take_along_axis(columns, order, axis=1)
        running = np.cumsum(weights[order] * (columns == columns), axis=1)
        reach = wanted[..., None] * running[:, -1:]
        lower, upper = (running >= reach * (1 - 1e-12)).argmax(axis=2), (running > reach * (1 + 1e-12)).argmax(axis=2)
    each = np.arange(len(columns))
    return (columns[each, lower] + columns[each, upper]) / 2
