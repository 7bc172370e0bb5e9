"""Al-Daoud's start (2005): the median rows of equal groups along the feature of largest variance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine import plans
from peakmeans.features.survey import Survey
from peakmeans.init.base import InitialCenters, Request, Start
from peakmeans.init.random import completed
from peakmeans.statistics.moments import Moments
from peakmeans.statistics.ranks import rows_reaching

#: Sums that differ by less than this share differ only by how the chunks rounded them.
ROUNDING = 1e-9


@dataclass(frozen=True)
class AlDaoud(Start):
    """The median rows of equal groups along the feature of largest variance.

    Groups have equal weight. Rows with equal values keep their order, and of two middle rows the first is taken.

    References
    ----------
    .. [1] M. B. Al-Daoud, "A New Algorithm for Cluster Initialization", World Academy of Science, Engineering and
       Technology 4, 2005.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> pm.initial_centers(X, 4, pm.init.AlDaoud(), random_state=0).shape
    (4, 3)
    """

    name = "al-daoud"

    def choose(self, survey: Survey, requests: Sequence[Request]) -> list[InitialCenters]:
        variance = survey.moments.variance
        feature = int(np.argmax(variance >= variance.max() * (1 - ROUNDING)))
        middles = [_middles(survey.moments, feature, request.n_clusters) for request in requests]
        targets = np.unique(np.concatenate(middles))
        positions = plans.run(survey.data, rows_reaching(targets, feature, survey.sample))
        found = survey.rows_at([positions[np.searchsorted(targets, own)] for own in middles])
        return [InitialCenters(completed(survey, rows, r), self.name) for rows, r in zip(found, requests, strict=True)]


def _middles(moments: Moments, feature: int, k: int) -> NDArray:
    """The running weight halfway through each group; a little less, so that a row that just reaches it does."""
    return moments.feature_weights[feature] * ((np.arange(k) + 0.5) / k - min(ROUNDING, 0.25 / (k * moments.n_rows)))
