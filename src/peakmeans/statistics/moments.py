"""Counts, ranges, means and variances."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.kernels import sparse_scans
from peakmeans.kernels.blas import matmul
from peakmeans.kernels.centers import or_no_weights
from peakmeans.kernels.gaps import gaps_in
from peakmeans.kernels.scans import shifted_moments
from peakmeans.sparse_rows import is_sparse

STRIP_VALUES = 2**18


@dataclass(frozen=True)
class Moments:
    #: Rows of positive weight. The other figures describe these.
    n_rows: int
    n_skipped: int
    #: How many rows lack each feature.
    missing: NDArray
    weight: float
    mean: NDArray
    #: Σ w (x − mean)², for each feature or, as a matrix, each pair.
    scatter: NDArray
    low: NDArray
    high: NDArray
    #: Rows of positive weight that have some features but not all, whether they were kept or skipped.
    n_incomplete: int
    #: For each feature, the weight and the number of the rows that have it.
    feature_weights: NDArray
    feature_counts: NDArray

    @property
    def variance(self) -> NDArray:
        """Of each feature, over the weight of the rows that have it."""
        return (self.scatter if self.scatter.ndim == 1 else self.scatter.diagonal()) / self.feature_weights

    @property
    def unbiased(self) -> NDArray:
        """For each feature, the factor that turns a variance over n into one over n − 1."""
        return self.feature_counts / np.maximum(self.feature_counts - 1, 1)


class MomentsOf(Statistic[Moments]):
    name = "first pass"

    def __init__(self, pairs: bool = False) -> None:
        self.pairs = pairs

    @np.errstate(over="ignore", invalid="ignore")  # The survey refuses weights that overflow.
    def summarize(self, block: Block) -> Moments:
        n_skipped, d = block.n_stored - len(block.values), block.values.shape[1]
        missing = np.zeros(d, np.int64) if block.missing is None else block.missing
        block = block.with_positive_weight()
        values, weights = block.values, block.weights
        scan = sparse_scans.shifted_moments if is_sparse(values) else shifted_moments
        shift, first, second, low, high, present, counts = scan(values, or_no_weights(weights))
        weight = float(len(values) if weights is None else weights.sum())
        if not gaps_in(values):
            present[:], counts[:] = weight, len(values)
        offset = first / np.where(present, present, 1)
        mean = shift + offset
        scatter = _scatter_matrix(block, mean) if self.pairs else np.maximum(second - first * offset, 0)
        return Moments(
            len(values), n_skipped, missing, weight, mean, scatter, low, high, block.n_incomplete, present, counts
        )

    @np.errstate(over="ignore", invalid="ignore")
    def merge(self, left: Moments, right: Moments) -> Moments:
        present, gap = left.feature_weights + right.feature_weights, right.mean - left.mean
        share = right.feature_weights / np.where(present, present, 1)
        between = (np.outer(gap, gap) if self.pairs else gap * gap) * (left.feature_weights * share)
        return Moments(
            left.n_rows + right.n_rows,
            left.n_skipped + right.n_skipped,
            left.missing + right.missing,
            left.weight + right.weight,
            left.mean + gap * share,
            left.scatter + right.scatter + between,
            np.minimum(left.low, right.low),
            np.maximum(left.high, right.high),
            left.n_incomplete + right.n_incomplete,
            present,
            left.feature_counts + right.feature_counts,
        )


def _scatter_matrix(block: Block, mean: NDArray) -> NDArray:
    scatter, step = np.zeros((len(mean), len(mean))), max(256, STRIP_VALUES // len(mean))
    for start in range(0, len(block.values), step):
        centred = np.asarray(block.values[start : start + step]) - mean
        if block.weights is not None:
            centred *= np.sqrt(block.weights[start : start + step, None])
        scatter += matmul(centred.T, centred)
    return scatter
