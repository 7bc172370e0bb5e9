"""The default start: the best K-means centres that a search on the sample finds."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.typing import NDArray

from peakmeans.features.survey import Survey
from peakmeans.init.base import InitialCenters, Request, Start
from peakmeans.methods.kmeans.search import best_on_sample


@dataclass(frozen=True)
class Auto(Start):
    """The default start: the best K-means centres that a search on a sample finds.

    It tries InoFrep and greedy k-means++, and improves the better by swapping centres. The final centres decide the
    clusters' numbers, so seeds that find the same optimum give the same labels.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> pm.initial_centers(X, 4, pm.init.Auto(), random_state=0).shape
    (4, 3)
    """

    name, searches, orders_clusters = "auto", True, True

    def choose(self, survey: Survey, requests: Sequence[Request]) -> list[InitialCenters]:
        space = survey.space

        def restored(centers: NDArray) -> NDArray:
            # Ordered here too, so that the fit seldom renumbers its clusters, which could move a row that ties.
            centers = space.restore(centers)
            return centers[space.order_of(centers)]

        found = (best_on_sample(survey, k, seed) for k, seed in requests)
        return [InitialCenters(restored(centers), name, list(map(restored, rivals))) for centers, name, rivals in found]
