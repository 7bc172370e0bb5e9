"""k-means|| (Bahmani, Moseley, Vattani, Kumar and Vassilvitskii 2012), on all rows."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.algorithms.kmeans import Lloyd
from peakmeans.algorithms.loop import Run, gain_rule, iterate
from peakmeans.algorithms.seeding import greedy_seeds
from peakmeans.engine import plans
from peakmeans.errors import InputError
from peakmeans.init.auto import geometry_of
from peakmeans.init.base import Opening, Request, Start
from peakmeans.init.random import completed
from peakmeans.kernels.centers import Centers
from peakmeans.statistics.candidates import DistantDraws, NearestWeights
from peakmeans.statistics.distinct import first_distinct
from peakmeans.statistics.sample import Sample
from peakmeans.statistics.survey import Survey

MAX_ROUNDS = MAX_OVERSAMPLING = 20
#: Rows are drawn at this multiple of the rate that the sample suggests, and the surplus is dropped at random.
SURPLUS = 4
OUTLIERS, RECLUSTER_STEPS = 32, 30


@dataclass(frozen=True)
class KMeansParallel(Start):
    """Each of `rounds` passes draws `oversampling` · k candidates; one more weighs them, and they are clustered."""

    name = "k-means||"

    rounds: int = 5
    oversampling: int = 2

    def __post_init__(self) -> None:
        for name, most in (("rounds", MAX_ROUNDS), ("oversampling", MAX_OVERSAMPLING)):
            if not isinstance(value := getattr(self, name), Integral) or not 1 <= int(value) <= most:
                raise InputError(f"{name} must be a whole number from 1 to {most}, not {value!r}.")

    def choose(self, survey: Survey, ridden: Any, requests: Sequence[Request]) -> list[Opening]:
        found = plans.run(survey.projected_data, plans.together([self._plan(survey, *r) for r in requests]))
        return [
            Opening(completed(survey, survey.space.restore(centers), request), self.name)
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
            candidates = np.concatenate([candidates, draws.finish((yield draws)).values])
            candidates = candidates[first_distinct(candidates, len(candidates))]
        weights = yield NearestWeights(candidates)
        used = np.flatnonzero(weights > 0)
        weighted = Sample(candidates[used].astype(sample.block.values.dtype), weights[used] * 1.0, used, False)
        if len(centers := greedy_seeds(weighted, k, rng)) < k:
            return greedy_seeds(sample, k, rng, centers)
        loop = iterate(Run(centers), Lloyd(geometry_of(survey)), gain_rule(1e-4), RECLUSTER_STEPS)
        return plans.run(weighted.dataset, loop).centers


def _low_mean(squares: NDArray, weights: NDArray) -> float:
    """An estimate from the sample, to save a pass. Too low only costs time; an outlier in it would stop the draws."""
    return float(np.sort(squares * weights)[:-OUTLIERS].sum() / weights.sum())
