"""Greedy k-means++ (Arthur and Vassilvitskii), on the sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from peakmeans.features.survey import Survey
from peakmeans.init.base import InitialCenters, Request, Start
from peakmeans.methods.kmeans.seeding import greedy_seeds


@dataclass(frozen=True)
class KMeansPlusPlus(Start):
    """Greedy k-means++, on a sample of the rows.

    References
    ----------
    .. [1] D. Arthur and S. Vassilvitskii, "k-means++: The Advantages of Careful Seeding", SODA, 2007.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> pm.initial_centers(X, 4, pm.init.KMeansPlusPlus(), random_state=0).shape
    (4, 3)
    """

    name = "k-means++"

    def choose(self, survey: Survey, requests: Sequence[Request]) -> list[InitialCenters]:
        sample, restore = survey.projected_sample, survey.space.restore
        return [
            InitialCenters(restore(greedy_seeds(sample, k, np.random.default_rng(seed))), self.name)
            for k, seed in requests
        ]
