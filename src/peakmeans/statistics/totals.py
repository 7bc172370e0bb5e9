"""Each cluster's sums about its centre, from which every method's update follows."""

from __future__ import annotations

import operator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.kernels.centers import Centers, Sums

#: Memberships are compared this many at a time, so that no n × k matrix exists.
STRIP_CELLS = 2**16


@dataclass(slots=True)
class Totals:
    """Each cluster's sums about its centre, where w is a row's weight times its membership to the power m."""

    centers: NDArray
    #: Σ w (x − v).
    residuals: NDArray
    weights: NDArray
    #: Rows in each cluster. Fuzzy totals have none.
    counts: NDArray
    #: Σ w ‖x − v‖².
    objective: float
    #: False where rows far from any boundary were assumed, not known, to have kept their clusters.
    exact: bool = True

    def means(self) -> NDArray:
        """A cluster with no weight keeps its centre."""
        weights = self.weights
        return self.centers + self.residuals / np.where(weights > 0, weights, np.inf)[:, None]

    def plus(self, other: Totals | Sums, times: float = 1.0) -> Totals:
        """Add sums that were taken about the same centres."""
        return Totals(
            self.centers,
            self.residuals + times * other.residuals,
            self.weights + times * other.weights,
            self.counts + times * other.counts,
            self.objective + times * other.objective,
        )

    def about(self, centers: NDArray) -> Totals:
        """The sums of the same rows and memberships about other centres."""
        moves = centers - self.centers
        pulled = moves * self.weights[:, None]
        objective = self.objective + float((moves * (pulled - 2 * self.residuals)).sum())
        return Totals(centers, self.residuals - pulled, self.weights, self.counts, max(objective, 0.0))

    def renumbered(self, order: NDArray) -> Totals:
        """With cluster `order[i]` as cluster i."""
        per_cluster = (self.centers, self.residuals, self.weights, self.counts)
        centers, residuals, weights, counts = (part[order] for part in per_cluster)
        return Totals(centers, residuals, weights, counts, self.objective, self.exact)


class SumsOf(Statistic[Sums]):
    """Base of the statistics whose summaries simply add."""

    def __init__(self, centers: NDArray) -> None:
        self.centers, self.cost = Centers(centers), len(centers) + 4

    def merge(self, left: Sums, right: Sums) -> Sums:
        return Sums(*map(operator.add, left, right))


class HardSums(SumsOf):
    name = "k-means step"

    def summarize(self, block: Block) -> Sums:
        return self.centers.hard_sums(block.values, block.weights)
