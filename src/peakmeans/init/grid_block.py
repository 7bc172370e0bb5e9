"""The grid-block start: the means of the fullest cells of a grid that are not neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from peakmeans.checks import check_count
from peakmeans.engine.block import Block
from peakmeans.features.survey import Survey
from peakmeans.init.base import InitialCenters, Request, Start
from peakmeans.init.unit_box import MAX_VALUES, UnitBox, first_of
from peakmeans.kernels.centers import Sums
from peakmeans.kernels.compiling import frozen
from peakmeans.statistics.distinct import filled
from peakmeans.statistics.totals import STRIP_CELLS, SumsOf, Totals

MAX_CELLS = 10_000
#: Weights that agree to this many digits differ only by how the chunks rounded them.
DIGITS = 9


@dataclass(frozen=True)
class GridBlock(Start):
    """The means of the fullest cells of a grid, leaving out any cell that touches one already taken.

    One pass weighs all rows in the cells that the sample occupies, so memory does not grow with the rows or the grid.

    Parameters
    ----------
    cells : int, default 10
        Equal parts into which each feature's range is cut, at most 10,000.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> pm.initial_centers(X, 4, pm.init.GridBlock(), random_state=0).shape
    (4, 3)
    """

    name = "grid-block"

    cells: int = 10

    def __post_init__(self) -> None:
        check_count("cells", self.cells, MAX_CELLS)

    def choose(self, survey: Survey, requests: Sequence[Request]) -> list[InitialCenters]:
        grid = _Grid(UnitBox.of(survey), self.cells)
        rows = np.asarray(survey.sample.head(MAX_VALUES // len(grid.box.low)).without_gaps.values, np.float64)
        keys, first = np.unique(grid.keys(rows), return_index=True)
        rows = rows[first]
        totals = Totals(rows, *survey.data.reduce(_CellSums(grid, keys, rows, survey.sample.fill)))
        cells = grid.cells_of(rows)
        # Of equally full cells, the lowest comes first.
        order = np.lexsort([*cells.T[::-1], -(totals.weights / totals.weights.max()).round(DIGITS)])
        chosen = _apart(cells[order], max(request.n_clusters for request in requests))
        return first_of(totals.means()[order[chosen]], survey, requests, self.name)


def _apart(cells: NDArray, count: int) -> NDArray:
    """The first cells that share no side or corner with an earlier choice; and if those run out, the first others."""
    chosen: list[int] = []
    free = np.arange(len(cells))
    while len(chosen) < count and len(free):
        chosen.append(free[0])
        free = free[(np.abs(cells[free] - cells[free[0]]) > 1).any(axis=1)]
    return np.concatenate([chosen, np.delete(np.arange(len(cells)), chosen)])[:count]


class _Grid:
    def __init__(self, box: UnitBox, cells: int) -> None:
        self.box, self.cells = box, cells
        self._multipliers = np.random.default_rng(0).integers(2**63, size=len(box.low))

    def cells_of(self, rows: NDArray) -> NDArray:
        return np.clip(self.box.scale(rows) * self.cells, 0, self.cells - 1).astype(np.int16)

    def keys(self, rows: NDArray) -> NDArray:
        """A 64-bit hash of each row's cell, since the cells of a wide grid are too many to number."""
        return self.cells_of(rows) @ self._multipliers


class _CellSums(SumsOf):
    """The sums of the rows in the cells with these sorted keys, each about one of its rows."""

    name = "grid cells"

    def __init__(self, grid: _Grid, keys: NDArray, rows: NDArray, fill: NDArray | None) -> None:
        super().__init__(rows)
        self.grid, self.keys, self.fill, self.cost = grid, keys, fill, 100

    def summarize(self, block: Block) -> Sums:
        values = frozen(np.asarray(filled(block.values, self.fill))) if self.fill is not None else block.values
        keys, step = np.empty(len(values), np.int64), max(1, STRIP_CELLS // values.shape[1])
        for start in range(0, len(values), step):
            keys[start : start + step] = self.grid.keys(values[start : start + step])
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        weights = (self.keys[places] == keys) * (1.0 if block.weights is None else block.weights)
        return self.centers.hard_sums(values, frozen(weights), places.astype(np.int32))
