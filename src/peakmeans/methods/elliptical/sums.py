"""What the methods with covariances need from the rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.kernels.centers import Centers, Sums
from peakmeans.kernels.ellipsoids import Ellipsoids


def products(left: NDArray, right: NDArray, like: NDArray) -> NDArray:
    """Each cluster's outer product; or only its diagonal, if `like` holds diagonals."""
    return left * right if like.ndim == 2 else left[:, :, None] * right[:, None, :]


def each(numbers: NDArray, like: NDArray) -> NDArray:
    """A number for each cluster, shaped to multiply `like`."""
    return numbers.reshape(-1, *[1] * (like.ndim - 1))


@dataclass(frozen=True)
class ScatterSums:
    """Each cluster's weight, sum and scatter. They are about its centre, so that float32 rows keep their digits.

    It unpacks as `Sums` does.
    """

    centers: NDArray
    residuals: NDArray
    weights: NDArray
    #: A matrix for each cluster, or its diagonal.
    scatters: NDArray
    objective: float
    #: The rows' own weight, and how many of them have any.
    weight: float
    n_rows: float
    #: The sums of the rows of each label, if they were asked for.
    hard: Sums | None = None
    feature_weights = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.residuals, self.weights, np.zeros(len(self.weights)), self.objective))

    def plus(self, other: ScatterSums, times: float = 1.0) -> ScatterSums:
        """Add sums that were taken about the same centres."""
        return ScatterSums(
            self.centers,
            self.residuals + times * other.residuals,
            self.weights + times * other.weights,
            self.scatters + times * other.scatters,
            self.objective + times * other.objective,
            self.weight + times * other.weight,
            self.n_rows + times * other.n_rows,
            self.hard and other.hard and self.hard.plus(other.hard),
        )

    def about(self, centers: NDArray) -> ScatterSums:
        """The sums of the same rows and memberships about other centres."""
        moves = centers - self.centers
        residuals = self.residuals - moves * self.weights[:, None]
        change = products(moves, residuals, self.scatters) + products(self.residuals, moves, self.scatters)
        return replace(self, centers=centers, residuals=residuals, scatters=self.scatters - change)

    def moments(self) -> tuple[NDArray, NDArray]:
        """Each cluster's mean and covariance. One with no weight keeps its centre, and has no spread."""
        weights = np.where(self.weights > 0, self.weights, np.inf)
        moves = self.residuals / weights[:, None]
        spread = self.scatters / each(weights, self.scatters) - products(moves, moves, self.scatters)
        return self.centers + moves, spread


class ScattersOf(Statistic[ScatterSums]):
    name = "covariance step"

    def __init__(self, ellipsoids: Ellipsoids, scatter: bool = True, label: bool = False) -> None:
        self.ellipsoids, self.scatter, self.label = ellipsoids, scatter, label
        k, d = ellipsoids.centers.shape
        self.cost = ellipsoids.factors.size / d + 4 * k

    def summarize(self, block: Block) -> ScatterSums:
        values, weights, centers = block.values, block.weights, self.ellipsoids.centers
        found, labels = self.ellipsoids.sums(values, weights, self.scatter, self.label)
        hard = Centers(centers).hard_sums(values, weights, labels) if self.label else None
        if weights is None:
            return ScatterSums(centers, *found, len(values), len(values), hard)
        return ScatterSums(centers, *found, float(weights.sum()), int(np.count_nonzero(weights)), hard)

    def merge(self, left: ScatterSums, right: ScatterSums) -> ScatterSums:
        return left.plus(right)
