"""The passes of k-means||: drawing candidates far from the present ones, and weighing them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen
from peakmeans.statistics.lowest import LowestRows
from peakmeans.statistics.sample import uniform_draws


class DistantDraws(LowestRows):
    """At most `count` rows, each drawn with probability `rate` · w · d², for d the distance to the nearest centre."""

    name, cost = "k-means||", 16

    def __init__(self, centers: NDArray, count: int, rate: float, seed: int) -> None:
        super().__init__(count, rate)
        self.first, self.centers, self.rate, self.seed = Centers(centers[:1]), Centers(centers), rate, seed

    def keys(self, block: Block, positions: NDArray) -> NDArray:
        draws = uniform_draws(positions, self.seed)
        if block.weights is not None:
            draws /= block.weights
        with np.errstate(divide="ignore", over="ignore"):
            # The nearest centre is no farther than the first, which alone rules out nearly every row.
            keys = draws / self.first.nearest(block.values).best
            hopeful = np.flatnonzero(keys <= self.rate)
            keys[hopeful] = draws[hopeful] / self.centers.nearest(frozen(block.values[hopeful])).best
        return keys


class NearestWeights(Statistic[NDArray]):
    """The weight of the rows nearest each centre."""

    name = "k-means||"

    def __init__(self, centers: NDArray) -> None:
        self.centers, self.cost = Centers(centers), len(centers) + 8

    def summarize(self, block: Block) -> NDArray:
        return np.bincount(self.centers.labels(block.values), block.weights, self.centers.k)

    def merge(self, left: NDArray, right: NDArray) -> NDArray:
        return left + right
