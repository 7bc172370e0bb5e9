"""ElAgha's start (El Agha and Ashour 2012): random points near the diagonal of the data's bounding box."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from peakmeans.features.survey import Survey
from peakmeans.init.base import InitialCenters, Request, Start
from peakmeans.init.random import completed


@dataclass(frozen=True)
class ElAgha(Start):
    """Random points near the diagonal of the data's bounding box.

    With w = (max − min) / k for each feature, centre i is min + i·w + U(0, w) − U(0, w/2).

    References
    ----------
    .. [1] M. El Agha and W. M. Ashour, "Efficient and Fast Initialization Algorithm for K-means Clustering",
       International Journal of Intelligent Systems and Applications 4(1), 2012.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> pm.initial_centers(X, 4, pm.init.ElAgha(), random_state=0).shape
    (4, 3)
    """

    name, restarts = "elagha", 10

    def choose(self, survey: Survey, requests: Sequence[Request]) -> list[InitialCenters]:
        return [InitialCenters(completed(survey, _near_diagonal(survey, *r), r), self.name) for r in requests]


def _near_diagonal(survey: Survey, k: int, seed: int) -> NDArray:
    low, high = survey.moments.low, survey.moments.high
    forth, back = np.random.default_rng(seed).random((2, k, len(low)))
    centers = low + (np.arange(k)[:, None] + forth - back / 2) * ((high - low) / k)
    return survey.space.project(centers) if survey.space.spherical else centers
