"""k-means|| (Bahmani, Moseley, Vattani, Kumar and Vassilvitskii 2012), on all rows."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine import plans
from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.errors import InputError
from peakmeans.features.survey import Survey
from peakmeans.init.base import InitialCenters, Request, Start
from peakmeans.init.random import completed
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen
from peakmeans.methods.kmeans.lloyd import Lloyd
from peakmeans.methods.kmeans.seeding import greedy_seeds
from peakmeans.methods.loop import Geometry, State, gain_rule, iterate
from peakmeans.statistics.distinct import filled, first_distinct
from peakmeans.statistics.lowest import LowestRows
from peakmeans.statistics.sample import Sample, uniform_draws

MAX_ROUNDS = MAX_OVERSAMPLING = 20
#: Rows are drawn at this multiple of the rate that the sample suggests, and the surplus is dropped at random.
SURPLUS = 4
OUTLIERS, RECLUSTER_STEPS = 32, 30


@dataclass(frozen=True)
class KMeansParallel(Start):
    """The k-means|| start, on all rows.

    Each round draws candidates far from those so far. One more pass weighs them, and they are clustered.

    Parameters
    ----------
    rounds : int, default 5
        Passes that draw candidates, at most 20.
    oversampling : int, default 2
        Candidates for each cluster in each round, at most 20.

    References
    ----------
    .. [1] B. Bahmani, B. Moseley, A. Vattani, R. Kumar and S. Vassilvitskii, "Scalable K-Means++", Proceedings of the
       VLDB Endowment 5(7), 2012.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> pm.initial_centers(X, 4, pm.init.KMeansParallel(rounds=3), random_state=0).shape
    (4, 3)
    """

    name = "k-means||"

    rounds: int = 5
    oversampling: int = 2

    def __post_init__(self) -> None:
        for name, most in (("rounds", MAX_ROUNDS), ("oversampling", MAX_OVERSAMPLING)):
            if not isinstance(value := getattr(self, name), Integral) or not 1 <= int(value) <= most:
                raise InputError(f"{name} must be a whole number from 1 to {most}, not {value!r}.")

    def choose(self, survey: Survey, requests: Sequence[Request]) -> list[InitialCenters]:
        found = plans.run(survey.projected_data, plans.together([self._plan(survey, *r) for r in requests]))
        return [
            InitialCenters(completed(survey, survey.space.restore(centers), request), self.name)
            for centers, request in zip(found, requests, strict=True)
        ]

    def _plan(self, survey: Survey, k: int, seed: int) -> plans.Plan[NDArray]:
        sample, rng, count = survey.projected_sample, np.random.default_rng(seed), self.oversampling * k
        candidates, closest, measured = greedy_seeds(sample, 1, rng), np.full(len(sample), np.inf), 0
        for _ in range(self.rounds):
            if measured < len(candidates):
                closest = np.minimum(closest, Centers(candidates[measured:]).nearest(sample.block.values).best)
                measured = len(candidates)
            objective = _low_mean(closest, sample.row_weights) * survey.moments.weight
            rate = min(SURPLUS * count / objective if objective else np.inf, sys.float_info.max)
            draws = DistantDraws(candidates, count, rate, int(rng.integers(2**63)))
            candidates = np.concatenate([candidates, filled(draws.finish((yield draws)).values, sample.fill)])
            candidates = candidates[first_distinct(candidates, len(candidates))]
        weights = yield NearestWeights(candidates)
        used = np.flatnonzero(weights > 0)
        weighted = Sample(candidates[used].astype(sample.block.values.dtype), weights[used] * 1.0, used, False)
        if len(centers := greedy_seeds(weighted, k, rng)) < k:
            return greedy_seeds(sample, k, rng, centers)
        loop = iterate(State(centers), Lloyd(Geometry.of(survey)), gain_rule(1e-4), RECLUSTER_STEPS)
        return plans.run(weighted.dataset, loop).centers


def _low_mean(squares: NDArray, weights: NDArray) -> float:
    """The sample's mean squared distance, less its largest terms: an overestimate would draw too few rows."""
    return float(np.sort(squares * weights)[:-OUTLIERS].sum() / weights.sum())


class DistantDraws(LowestRows):
    """At most `count` rows, each drawn with probability `rate` · w · d², for d the distance to the nearest centre."""

    name, cost = "k-means||", 16

    def __init__(self, centers: NDArray, count: int, rate: float, seed: int) -> None:
        super().__init__(count, rate)
        self.first, self.centers, self.rate, self.seed = Centers(centers[:1]), Centers(centers), rate, seed

    def keys(self, block: Block, positions: NDArray) -> NDArray:
        draws = uniform_draws(positions, self.seed)
        if block.weights is not None:
            draws /= block.weights
        with np.errstate(divide="ignore", over="ignore"):
            # The nearest centre is no farther than the first, which alone rules out nearly every row.
            keys = draws / self.first.nearest(block.values).best
            hopeful = np.flatnonzero(keys <= self.rate)
            keys[hopeful] = draws[hopeful] / self.centers.nearest(frozen(block.values[hopeful])).best
        return keys


class NearestWeights(Statistic[NDArray]):
    """The weight of the rows nearest each centre."""

    name = "k-means||"

    def __init__(self, centers: NDArray) -> None:
        self.centers, self.cost = Centers(centers), len(centers) + 8

    def summarize(self, block: Block) -> NDArray:
        return np.bincount(self.centers.labels(block.values), block.weights, self.centers.k)

    def merge(self, left: NDArray, right: NDArray) -> NDArray:
        return left + right
