"""The mountain method (Yager and Filev 1994) as a start: the nodes of a grid with most rows near them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from peakmeans.checks import check_count
from peakmeans.errors import InputError
from peakmeans.features.survey import Survey
from peakmeans.init.base import InitialCenters, Request, Start
from peakmeans.init.unit_box import UnitBox, check_scale, first_of, highest_potentials, sampled_rows

MAX_GRID = 65_536
#: With nodes="auto", a feature gets the most nodes in this range that keep the grid to the usual size.
AUTO_NODES, USUAL_GRID = range(3, 22), 4096


@dataclass(frozen=True)
class Mountain(Start):
    """The nodes of a grid that have the highest potential, where each choice lowers the potentials around it.

    With the features scaled to [0, 1], a node's potential is Σ exp(−alpha ‖x − y‖) over up to 4,096 sampled rows.
    A grid of more than 65,536 nodes is refused, and so by default is data of more than ten features.

    Parameters
    ----------
    nodes : int or "auto", default "auto"
        Nodes along each feature, its two ends included. "auto" is from 3 to 21, for a grid of up to 4,096 if it can.
    alpha : float, default 5.4
        How fast a row's part in a potential falls with distance. Many clusters need a larger one.

    References
    ----------
    .. [1] R. R. Yager and D. P. Filev, "Approximate Clustering via the Mountain Method", IEEE Transactions on Systems,
       Man, and Cybernetics 24(8), 1994.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> pm.initial_centers(X, 4, pm.init.Mountain(), random_state=0).shape
    (4, 3)
    """

    name = "mountain"

    nodes: int | str = "auto"
    alpha: float = 5.4

    def __post_init__(self) -> None:
        if self.nodes != "auto" and check_count("nodes", self.nodes, MAX_GRID) < 2:
            raise InputError("nodes must be at least 2, for the two ends of each feature.")
        check_scale("alpha", self.alpha)

    def first_pass(self, n_rows: int, n_features: int) -> None:
        """It needs no statistic, but refuses too large a grid before any row is read."""
        self._nodes_for(n_features)

    def choose(self, survey: Survey, requests: Sequence[Request]) -> list[InitialCenters]:
        box, (rows, weights) = UnitBox.of(survey), sampled_rows(survey)
        axis = np.linspace(0, 1, self._nodes_for(len(box.span)))
        axes = [axis if span else axis[:1] for span in box.span]
        grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))

        def falloff(distances: NDArray) -> NDArray:
            return np.exp(-self.alpha * distances)

        count = max(request.n_clusters for request in requests)
        chosen = highest_potentials(grid, box.scale(rows), weights, falloff, falloff, count)
        return first_of(box.restore(grid[chosen]), survey, requests, self.name)

    def _nodes_for(self, n_features: int) -> int:
        fitting = (nodes for nodes in AUTO_NODES if nodes**n_features <= USUAL_GRID)
        nodes = max(fitting, default=AUTO_NODES[0]) if self.nodes == "auto" else int(self.nodes)
        if nodes**n_features > MAX_GRID:
            raise InputError(
                f"The mountain start needs a grid of {nodes:,} nodes along each of {n_features:,} features, and the "
                f"limit is {MAX_GRID:,} in all. Choose fewer features or nodes, or `init='subtractive'`."
            )
        return nodes
