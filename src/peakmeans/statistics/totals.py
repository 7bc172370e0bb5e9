"""Each cluster's sums about its centre, from which every method's update follows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.kernels.centers import Centers, Sums, weights_by_feature
from peakmeans.sources.layout import pieces

#: Memberships are compared, and large sums added, this many at a time.
STRIP_CELLS = 2**16
#: With more centre values than this, a block's sums leave out the clusters that have none of its rows.
DENSE_VALUES = 2**22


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
    #: As in `Sums`: each cluster's weight in each feature, if any row had gaps.
    feature_weights: NDArray | None = None
    #: False where rows far from any boundary were assumed, not known, to have kept their clusters.
    exact: bool = True

    def means(self) -> NDArray:
        """A cluster with no weight keeps its centre, and one with no value in a feature keeps that part of it."""
        weights = weights_by_feature(self)
        return self.centers + self.residuals / np.where(weights > 0, weights, np.inf)

    def plus(self, other: Totals | Sums, times: float = 1.0) -> Totals:
        """Add sums that were taken about the same centres."""
        added = Totals(
            self.centers,
            self.residuals + times * other.residuals,
            self.weights + times * other.weights,
            self.counts + times * other.counts,
            self.objective + times * other.objective,
        )
        if self.feature_weights is not None or other.feature_weights is not None:
            before = weights_by_feature(self)
            added.feature_weights = before + times * weights_by_feature(other)
            emptied = np.abs(added.feature_weights) <= 1e-12 * np.abs(before)  # All that they have left is rounding.
            added.residuals[emptied] = added.feature_weights[emptied] = 0
        return added

    def about(self, centers: NDArray) -> Totals:
        """The sums of the same rows and memberships about other centres."""
        moves = centers - self.centers
        pulled = moves * weights_by_feature(self)
        objective = self.objective + float((moves * (pulled - 2 * self.residuals)).sum())
        return Totals(
            centers, self.residuals - pulled, self.weights, self.counts, max(objective, 0.0), self.feature_weights
        )

    def renumbered(self, order: NDArray) -> Totals:
        """With cluster `order[i]` as cluster i."""
        per_cluster = (self.centers, self.residuals, self.weights, self.counts)
        centers, residuals, weights, counts = (part[order] for part in per_cluster)
        by_feature = None if self.feature_weights is None else self.feature_weights[order]
        return Totals(centers, residuals, weights, counts, self.objective, by_feature, self.exact)


@dataclass(frozen=True)
class TouchedSums:
    """The `Sums` of some of k clusters. It unpacks as those of all k."""

    k: int
    #: In ascending order.
    clusters: NDArray
    sums: Sums

    @property
    def objective(self) -> float:
        return self.sums.objective

    def __iter__(self) -> Iterator[Any]:
        return iter(self._over(np.arange(self.k)))

    def plus(self, other: TouchedSums) -> TouchedSums:
        clusters = np.union1d(self.clusters, other.clusters)
        if self.sums.feature_weights is not None or other.sums.feature_weights is not None:
            return TouchedSums(self.k, clusters, self._over(clusters).plus(other._over(clusters)))
        # Straight into the result: spreading both first would hold three more arrays of this size.
        count, d = len(clusters), self.sums.residuals.shape[1]
        added = Sums(np.zeros((count, d)), np.zeros(count), np.zeros(count), self.objective + other.objective)
        for touched in (self, other):
            places = np.searchsorted(clusters, touched.clusters)
            for strip in pieces(len(places), max(1, STRIP_CELLS // d)):
                for total, part in zip(added[:3], touched.sums[:3], strict=True):
                    total[places[strip]] += part[strip]
        return TouchedSums(self.k, clusters, added)

    def _over(self, clusters: NDArray) -> Sums:
        if len(clusters) == len(self.clusters):
            return self.sums
        places = np.searchsorted(clusters, self.clusters)

        def spread(part: Any) -> Any:
            if not isinstance(part, np.ndarray):
                return part
            full = np.zeros((len(clusters), *part.shape[1:]))
            full[places] = part
            return full

        return Sums(*map(spread, self.sums))


class SumsOf(Statistic[Any]):
    """Base of the statistics whose summaries simply add."""

    def __init__(self, centers: NDArray) -> None:
        self.centers, self.cost = Centers(centers), len(centers) + 4
        self.result_bytes = 8 * centers.size

    def merge(self, left: Sums, right: Sums) -> Sums:
        return left.plus(right)


class HardSums(SumsOf):
    name = "k-means step"

    def summarize(self, block: Block) -> Sums | TouchedSums:
        if self.centers.points.size <= DENSE_VALUES:
            return self.centers.hard_sums(block.values, block.weights)
        return self.under(block, self.centers.labels(block.values))

    def under(self, block: Block, labels: NDArray) -> Sums | TouchedSums:
        """The sums under given labels."""
        if self.centers.points.size <= DENSE_VALUES:
            return self.centers.hard_sums(block.values, block.weights, labels)
        clusters, places = np.unique(np.append(labels, 0), return_inverse=True)  # Even an empty block has one.
        touched = Centers(self.centers.points[clusters])
        sums = touched.hard_sums(block.values, block.weights, places[:-1].astype(np.int32))
        return TouchedSums(self.centers.k, clusters, sums)
