"""Greedy k-means++ (Arthur and Vassilvitskii), on the sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from peakmeans.features.survey import Survey
from peakmeans.init.base import InitialCenters, Request, Start
from peakmeans.methods.kmeans.seeding import greedy_seeds


@dataclass(frozen=True)
class KMeansPlusPlus(Start):
    name = "k-means++"

    def choose(self, survey: Survey, requests: Sequence[Request]) -> list[InitialCenters]:
        sample, restore = survey.projected_sample, survey.space.restore
        return [
            InitialCenters(restore(greedy_seeds(sample, k, np.random.default_rng(seed))), self.name)
            for k, seed in requests
        ]
