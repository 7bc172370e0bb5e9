"""What one step of K-means or fuzzy c-means needs from the rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.errors import InputError
from peakmeans.kernels.centers import FLOAT64_HALVINGS, Centers, Sums

#: Memberships are compared this many at a time, so that no n × k matrix exists.
STRIP_CELLS = 2**16


@dataclass(slots=True)
class Totals:
    """Each cluster's sums about its centre, where w is a row's weight times its membership to the power m."""

    centers: NDArray
    table: NDArray
    #: Σ w ‖x − v‖².
    objective: float
    #: False where rows far from any boundary were assumed, not known, to have kept their clusters.
    exact: bool = True

    @property
    def residuals(self) -> NDArray:
        """Σ w (x − v)."""
        return self.table[:, : self.centers.shape[1]]

    @property
    def weights(self) -> NDArray:
        return self.table[:, -4]

    @property
    def counts(self) -> NDArray:
        """Rows in each cluster. Fuzzy totals have none."""
        return self.table[:, -3]

    @property
    def arrivals(self) -> NDArray:
        """Boundary rows that have joined each cluster since the anchor."""
        return self.table[:, -2]

    def means(self) -> NDArray:
        """A cluster with no weight keeps its centre."""
        weights = self.weights
        return self.centers + self.residuals / np.where(weights > 0, weights, np.inf)[:, None]

    def plus(self, other: Totals | Sums, times: float = 1.0) -> Totals:
        """Add sums that were taken about the same centres."""
        return Totals(self.centers, self.table + times * other.table, self.objective + times * other.objective)

    def about(self, centers: NDArray) -> Totals:
        """The sums of the same rows and memberships about other centres."""
        moves = centers - self.centers
        pulled = moves * self.weights[:, None]
        objective = self.objective + float((moves * (pulled - 2 * self.residuals)).sum())
        moved = Totals(centers, self.table.copy(), max(objective, 0.0))
        moved.residuals[:] -= pulled
        return moved


class SumsOf(Statistic[Sums]):
    """Base of the statistics whose summaries simply add."""

    def __init__(self, centers: NDArray) -> None:
        self.centers, self.cost = Centers(centers), len(centers) + 4

    def merge(self, left: Sums, right: Sums) -> Sums:
        return Sums(left.table + right.table, left.objective + right.objective)


class HardSums(SumsOf):
    name = "k-means step"

    def summarize(self, block: Block) -> Sums:
        return self.centers.hard_sums(block.values, block.weights)


class FuzzySums(SumsOf):
    name = "fcm step"

    def __init__(self, centers: NDArray, m: float) -> None:
        if m * (halvings := math.log2(len(centers))) > FLOAT64_HALVINGS:
            raise InputError(
                f"m={m:g} is too large for {len(centers)} clusters: memberships to that power vanish. "
                f"Use at most {int(FLOAT64_HALVINGS / halvings)}; the usual values are 1.1 to 3."
            )
        super().__init__(centers)
        self.m, self.cost = m, 3 * len(centers) + 4

    def summarize(self, block: Block) -> Sums:
        return self.centers.fuzzy_sums(block.values, block.weights, self.m)


class Change(NamedTuple):
    #: Σ w |ΔU|.
    weighted: float
    weight: float
    #: Of positive weight.
    n_rows: int

    @property
    def total(self) -> float:
        """Σ w |ΔU| with the weights scaled to a mean of 1."""
        return self.weighted / self.weight * self.n_rows


class MembershipChange(Statistic[Change]):
    """The change between the memberships under two sets of centres."""

    name = "membership change"

    def __init__(self, before: NDArray, after: NDArray, m: float) -> None:
        self.before, self.after, self.m, self.cost = Centers(before), Centers(after), m, 6 * len(after)

    def summarize(self, block: Block) -> Change:
        change, step = 0.0, max(16, STRIP_CELLS // self.after.k)
        for start in range(0, len(block.values), step):
            rows = block.values[start : start + step]
            gaps = np.abs(self.after.memberships(rows, self.m) - self.before.memberships(rows, self.m))
            if block.weights is not None:
                gaps = gaps * block.weights[start : start + step, None]
            change += float(gaps.sum(dtype=np.float64))
        if block.weights is None:
            return Change(change, len(block.values), len(block.values))
        return Change(change, float(block.weights.sum()), int(np.count_nonzero(block.weights)))

    def merge(self, left: Change, right: Change) -> Change:
        return Change(left.weighted + right.weighted, left.weight + right.weight, left.n_rows + right.n_rows)
