"""What fuzzy c-means needs from the rows."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.errors import InputError
from peakmeans.kernels.centers import FLOAT64_HALVINGS, Centers, Sums
from peakmeans.statistics.totals import STRIP_CELLS, SumsOf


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
    #: The number of rows of positive weight.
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
