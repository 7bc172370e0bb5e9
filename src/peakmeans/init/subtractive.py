"""Subtractive clustering (Chiu 1994) as a start: the rows with most others near them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from peakmeans.features.survey import Survey
from peakmeans.init.base import InitialCenters, Request, Start
from peakmeans.init.unit_box import UnitBox, check_scale, first_of, highest_potentials, sampled_rows

#: A centre lowers the potentials over a radius this many times as large, which keeps the next centre away.
SQUASH = 1.5


@dataclass(frozen=True)
class Subtractive(Start):
    """The rows of highest potential, where each choice lowers the potentials around it.

    With the features scaled to [0, 1], a row's potential is Σ exp(−4 ‖x − y‖² / radius²) over up to 4,096 sampled rows.

    Parameters
    ----------
    radius : float, default 0.5
        The reach of a row, as a share of each feature's range. Many clusters need a smaller one.

    References
    ----------
    .. [1] S. L. Chiu, "Fuzzy Model Identification Based on Cluster Estimation", Journal of Intelligent and Fuzzy
       Systems 2(3), 1994.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> pm.initial_centers(X, 4, pm.init.Subtractive(), random_state=0).shape
    (4, 3)
    """

    name = "subtractive"

    radius: float = 0.5

    def __post_init__(self) -> None:
        check_scale("radius", self.radius)

    def choose(self, survey: Survey, requests: Sequence[Request]) -> list[InitialCenters]:
        rows, weights = sampled_rows(survey)
        scaled = UnitBox.of(survey).scale(rows)
        chosen = highest_potentials(
            scaled,
            scaled,
            weights,
            lambda distances: np.exp(distances**2 * (-4 / self.radius**2)),
            lambda distances: np.exp(distances**2 * (-4 / (SQUASH * self.radius) ** 2)),
            max(request.n_clusters for request in requests),
        )
        return first_of(rows[chosen], survey, requests, self.name)
