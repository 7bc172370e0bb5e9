"""The silhouette, from a sample stratified by cluster. All pairs of rows would cost n²."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.kernels.blas import matmul
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.layouts import in_fours
from peakmeans.kernels.validity import mean_distances
from peakmeans.sparse_rows import SparseRows

#: The sample's size, in rows and in values; but no cluster is cut to fewer than LEAST_ROWS.
SAMPLE_ROWS, SAMPLE_VALUES, LEAST_ROWS = 5000, 2**21, 16
#: From this many features, an estimate's distances come from matrix products, so many rows at a time.
WIDE_FEATURES, STRIP_ROWS = 128, 256


class Estimate(float):
    """A figure that comes from a sample."""

    def __repr__(self) -> str:
        return f"Estimate({float(self):.4g})"

    __str__ = float.__repr__


class Drawn(NamedTuple):
    values: NDArray
    labels: NDArray
    positions: NDArray
    weights: NDArray
    #: Each row's probability of being drawn.
    chances: NDArray


class Strata:
    """Half the sample is shared among the clusters by weight, and half equally. A small cluster gives every row."""

    def __init__(self, counts: NDArray, weights: NDArray, n_features: int) -> None:
        size = min(SAMPLE_ROWS, SAMPLE_VALUES // n_features)
        quotas = np.maximum(size / 2 * (weights / weights.sum() + 1 / len(counts)), LEAST_ROWS)
        whole = (counts <= quotas) | (counts.sum() <= size)
        self.weights, self.complete = weights, bool(whole.all())
        #: A row's chance is its weight times its cluster's rate, up to 1.
        self.rates = np.divide(quotas, weights, out=np.full(len(counts), np.inf), where=~whole)

    def draw(self, block: Block, labels: NDArray, positions: NDArray, draws: NDArray) -> Drawn:
        """The block's rows whose uniform draws are within their chances."""
        chances = self.rates.take(labels) if block.weights is None else self.rates.take(labels) * block.weights
        rows = np.flatnonzero(draws <= chances)
        weights = np.ones(len(rows)) if block.weights is None else block.weights[rows]
        return Drawn(block.values[rows], labels[rows], positions[rows], weights, np.minimum(chances[rows], 1))

    def silhouette(self, drawn: Drawn, row_weight: float, spherical: bool) -> float:
        """The weighted mean of (b − a) / max(a, b). A row counts as `weight / row_weight` copies of itself."""
        order = np.lexsort((drawn.positions, drawn.labels))
        values, labels, _, weights, chances = (part[order] for part in drawn)
        present, groups, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        if len(present) < 2:
            return math.nan
        shares = weights / chances
        shares /= np.bincount(groups, shares)[groups]
        values = values.astype(np.float64) if self.complete else values
        # With very many clusters the sample outgrows its size. Then only some rows are scored, against all of it.
        probes = slice(None, None, max(1, len(values) // SAMPLE_ROWS))
        # A row is not its own neighbour, but its further copies are.
        neighbours = (1 - shares + np.maximum(weights - row_weight, 0) / self.weights[labels])[probes]
        if isinstance(values, SparseRows):
            own, other = _mean_sparse_distances(values, groups, shares, sizes.cumsum() - sizes, probes, spherical)
        elif np.isnan(values).any():
            own, other, unmeasured = _mean_partial_distances(values, groups, shares, sizes.cumsum() - sizes, probes)
            neighbours = np.where(neighbours - unmeasured > 1e-12, neighbours - unmeasured, np.nan)
        elif not self.complete and probes.step == 1 and values.shape[1] >= max(WIDE_FEATURES, 2 * len(sizes)):
            own, other = _mean_distances_by_products(values, groups, shares, sizes.cumsum(), spherical)
        else:
            own, other = _mean_distances(values, groups, shares, sizes.cumsum(), probes, spherical)
        with np.errstate(divide="ignore", invalid="ignore"):
            own = own / neighbours
            widths = np.nan_to_num((other - own) / np.maximum(own, other))
        mean = float(np.average(widths, weights=(shares * self.weights[labels])[probes]))
        return mean if self.complete and probes.step == 1 else Estimate(mean)


def _mean_distances_by_products(
    values: NDArray, groups: NDArray, shares: NDArray, ends: NDArray, squared: bool
) -> NDArray:
    """`_mean_distances` for every row, with each pair measured once.

    The products are about the mean of one row's group, where float32 keeps digits enough for an estimate.
    """
    means, starts = np.zeros((len(values), len(ends))), np.append(0, ends[:-1])
    for group, (start, end) in enumerate(zip(starts, ends, strict=True)):
        offsets = values[start:] - values[start:end].mean(axis=0, dtype=np.float64).astype(values.dtype)
        unit = float(max(offsets.max(), -offsets.min())) or 1.0
        offsets = np.divide(offsets, unit, out=offsets).astype(np.float32, copy=False)
        norms = np.einsum("ij,ij->i", offsets, offsets)
        for first in range(start, end, STRIP_ROWS):
            last, at = min(first + STRIP_ROWS, end), first - start
            strip = slice(at, last - start)
            squares = np.maximum(matmul(-2 * offsets[strip], offsets[at:].T) + norms[at:] + norms[strip, None], 0)
            np.fill_diagonal(squares, 0)
            weighted = np.multiply(squares if squared else np.sqrt(squares), unit ** (1 + squared), dtype=np.float64)
            means[last:, group] += np.einsum("i,ij->j", shares[first:last], weighted[:, last - first :])
            weighted *= shares[first:]
            means[first:last, group:] += np.add.reduceat(weighted, np.maximum(starts[group:] - first, 0), axis=1)
    home = np.arange(len(values)), groups
    own, means[home] = means[home], np.inf
    return np.array([own, means.min(axis=1)])


def _mean_distances(
    values: NDArray, groups: NDArray, shares: NDArray, ends: NDArray, probes: slice, squared: bool
) -> NDArray:
    rows, homes = frozen(np.ascontiguousarray(values[probes])), groups[probes].astype(values.dtype)
    out = np.empty((2, len(rows) + 16))
    mean_distances(rows, homes, in_fours(values, 0), shares.astype(values.dtype), ends, squared, out)
    return out[:, : len(rows)]


def _mean_sparse_distances(
    values: SparseRows, groups: NDArray, shares: NDArray, starts: NDArray, probes: slice, squared: bool
) -> NDArray:
    """The same, with a few probes at a time as centres in the features that they use. In the others they are 0."""
    matrix, chosen, found = values.astype(np.float64).to_scipy(), np.arange(len(values))[probes], []
    squares = matrix.multiply(matrix)
    for some in np.array_split(chosen, math.ceil(len(chosen) / 64)):
        used, unused = np.union1d(matrix[some].indices, [0]), np.ones(values.width)
        unused[used], narrow = 0, SparseRows.of(matrix[:, used])
        lengths = Centers(np.asarray(narrow[some])).distances(narrow[:]).T ** 2 + squares @ unused
        means = np.add.reduceat((lengths if squared else np.sqrt(lengths)) * shares, starts, axis=1)
        home = np.arange(len(some)), groups[some]
        own, means[home] = means[home], np.inf
        found.append([own, means.min(axis=1)])
    return np.hstack(found)


@np.errstate(divide="ignore", invalid="ignore")
def _mean_partial_distances(
    values: NDArray, groups: NDArray, shares: NDArray, starts: NDArray, probes: slice
) -> NDArray:
    """The same over the features that two rows share; and the part of a probe's group that shares none with it."""
    present = ~np.isnan(values)
    has, rows = present.astype(np.float64), np.asarray(values, np.float64)
    rows = np.where(present, rows - np.nansum(rows, axis=0) / has.sum(axis=0), 0)
    # Σ x² + y² − 2xy over those features, as one product.
    left, right = np.hstack([rows**2, has, rows]), np.hstack([has, rows**2, -2 * rows]).T
    chosen, found = np.arange(len(values))[probes], []
    for some in np.array_split(chosen, math.ceil(len(chosen) / 64)):
        shared, at = matmul(has[some], has.T), np.arange(len(some))
        squares = np.maximum(matmul(left[some], right), 0) * has.shape[1] / np.maximum(shared, 1)
        squares[at, some] = 0
        lengths, measured = (np.add.reduceat(part * shares, starts, axis=1) for part in (np.sqrt(squares), shared > 0))
        means, home = lengths / measured, (at, groups[some])
        means[home] = np.nan
        found.append([lengths[home], np.fmin.reduce(means, axis=1), 1 - measured[home]])
    return np.hstack(found)
