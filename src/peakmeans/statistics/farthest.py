"""The rows farthest from their centres."""

from __future__ import annotations

from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.kernels.centers import Centers
from peakmeans.statistics.lowest import LowestRows


class FarthestRows(LowestRows):
    """Their keys are minus the squared distances."""

    name = "farthest rows"

    def __init__(self, centers: NDArray, count: int) -> None:
        super().__init__(count)
        self.centers, self.cost = Centers(centers), len(centers) + 8

    def keys(self, block: Block, positions: NDArray) -> NDArray:
        return -self.centers.nearest(block.values).best
