"""What possibilistic fuzzy c-means needs from the rows."""

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.kernels.centers import Centers, Sums
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.typicality import Typical
from peakmeans.methods.fuzzy.sums import FuzzySums

#: Scales outside this range could overflow or vanish in float32, so the rows are then widened.
FLOAT32_SCALES = (1e-30, 1e30)


def typical_for(spreads: NDArray, eta: float, a: float, b: float) -> Typical:
    with np.errstate(over="ignore"):
        scales = np.clip(np.asarray(spreads, np.float64) / b, 1e-305, 1e305)
    return Typical(frozen(scales), float(eta), float(a), float(b))


def typicalities(squares: NDArray, typical: Typical) -> NDArray:
    """From squared distances, rows × clusters."""
    with np.errstate(over="ignore"):
        return 1 / (1 + (squares / typical.scales) ** (1 / (typical.eta - 1)))


class PossibilisticSums(FuzzySums):
    name = "possibilistic step"

    def __init__(self, centers: NDArray, m: float, typical: Typical) -> None:
        super().__init__(centers, m)
        self.typical, self.cost = typical, 4 * len(centers) + 4

    def summarize(self, block: Block) -> Sums:
        values, scales = block.values, self.typical.scales
        if values.itemsize == 4 and not FLOAT32_SCALES[0] < scales.min() <= scales.max() < FLOAT32_SCALES[1]:
            values = frozen(values.astype(np.float64))
        return self.centers.fuzzy_sums(values, block.weights, self.m, self.typical)


class SpreadSums(Statistic[NDArray]):
    """For each centre of fuzzy c-means, Σ w uᵐ and Σ w uᵐ d²."""

    name = "spreads"

    def __init__(self, centers: NDArray, m: float) -> None:
        self.centers, self.m, self.cost = Centers(centers), m, 2 * len(centers) + 4

    def summarize(self, block: Block) -> NDArray:
        return self.centers.spread_sums(block.values, block.weights, self.m)

    def merge(self, left: NDArray, right: NDArray) -> NDArray:
        return left + right
