"""Random rows: the InoFrep paper's Irand, and what completes any start that falls short."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from peakmeans.features.survey import Survey
from peakmeans.init.base import InitialCenters, Request, Start
from peakmeans.statistics.distinct import first_distinct
from peakmeans.statistics.sample import Sample


def shuffled(sample: Sample, seed: int) -> NDArray:
    """The sample's row numbers in the order of draws without replacement, in proportion to weight."""
    return np.argsort(np.random.default_rng(seed).exponential(size=len(sample)) / sample.row_weights)


def completed(survey: Survey, centers: NDArray, request: Request) -> NDArray:
    """The centres that are distinct in the data's dtype, and then random rows, up to the number requested."""
    k, sample, dtype = request.n_clusters, survey.sample.without_gaps, survey.data.source.dtype
    found, seen = first_distinct(centers.astype(dtype), k), 2 * k
    if len(found) < k:
        order, given = shuffled(sample, request.seed), centers
        # The survey has made sure that the whole sample is enough.
        while len(found) < k and seen < 16 * len(order):
            centers = np.concatenate([given, sample.values[order[:seen]]])
            found, seen = first_distinct(centers.astype(dtype), k), 8 * seen
    return centers[found].astype(np.float64)


@dataclass(frozen=True)
class Random(Start):
    """Distinct rows, drawn in proportion to their weights.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> pm.initial_centers(X, 4, pm.init.Random(), random_state=0).shape
    (4, 3)
    """

    name, restarts = "random", 10

    def choose(self, survey: Survey, requests: Sequence[Request]) -> list[InitialCenters]:
        return [InitialCenters(completed(survey, survey.sample.values[:0], request), self.name) for request in requests]
