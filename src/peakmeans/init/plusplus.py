"""Greedy k-means++ (Arthur and Vassilvitskii), on the sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from peakmeans.algorithms.seeding import greedy_seeds
from peakmeans.init.base import Opening, Request, Start
from peakmeans.statistics.survey import Survey


@dataclass(frozen=True)
class KMeansPlusPlus(Start):
    name = "k-means++"

    def choose(self, survey: Survey, ridden: Any, requests: Sequence[Request]) -> list[Opening]:
        sample, restore = survey.projected_sample, survey.space.restore
        return [
            Opening(restore(greedy_seeds(sample, k, np.random.default_rng(seed))), self.name) for k, seed in requests
        ]
