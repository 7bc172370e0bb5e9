"""Keeping the K-means objective from rising with k.

A search can end in a worse optimum at one k than at a smaller one. The smaller solution with centres added is never
worse, so it replaces any that is: first on the sample, where that is free, and then on all rows.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from peakmeans.algorithms.seeding import greedy_seeds
from peakmeans.algorithms.swaps import SwapSearch
from peakmeans.engine.dataset import Dataset
from peakmeans.estimators.base import Clusterer
from peakmeans.estimators.fitting import fit_together
from peakmeans.init.auto import Auto, geometry_of
from peakmeans.init.base import Opening, Request, Start
from peakmeans.kernels.centers import Centers
from peakmeans.statistics.survey import Survey

GROWN = "smaller k"


def _grown(survey: Survey, centers: NDArray, request: Request) -> NDArray:
    """The centres and enough others, in the metric's space."""
    rng = np.random.default_rng(request.seed)
    return greedy_seeds(survey.projected_sample, request.n_clusters, rng, survey.space.project(centers))


@dataclass(frozen=True)
class DescendingAuto(Auto):
    """The default start, for requests in order of k."""

    def choose(self, survey: Survey, ridden: Any, requests: Sequence[Request]) -> list[Opening]:
        openings, sample = super().choose(survey, ridden, requests), survey.projected_sample
        best, lowest = openings[0].centers, math.inf
        with sample.dataset.session() as data:
            search = SwapSearch(sample, data, geometry_of(survey), np.random.default_rng(0), 0)
            for i, request in enumerate(requests):
                centers = Centers(survey.space.project(openings[i].centers))
                objective = centers.hard_sums(sample.block.values, sample.block.weights).objective
                if objective >= lowest and len(best) < request.n_clusters:
                    settled = search.settle(_grown(survey, best, request))
                    openings[i], objective = Opening(survey.space.restore(settled.centers), GROWN), settled.objective
                if objective < lowest:
                    best, lowest = openings[i].centers, objective
        return openings


@dataclass(frozen=True, eq=False)
class _FromSmaller(Start):
    name = GROWN

    #: For each k, the centres to add to.
    smaller: Mapping[int, NDArray]

    def choose(self, survey: Survey, ridden: Any, requests: Sequence[Request]) -> list[Opening]:
        grown = (_grown(survey, self.smaller[request.n_clusters], request) for request in requests)
        return [Opening(survey.space.restore(centers), GROWN) for centers in grown]


def refit_rises(models: dict[int, Clusterer], data: Dataset) -> int:
    """Replace each model whose objective is above a smaller k's. Return the passes that it took."""
    passes = settled = 0
    while smaller := {k: centers for k, centers in _rises(models).items() if k > settled}:
        settings = {"n_init": 1, "checkpoint": None}
        again = [clone(models[k]).set_params(init=_FromSmaller(smaller), **settings) for k in smaller]
        # In a session of its own, because workers still hold the first fit's bounds.
        passes += fit_together(again, Dataset(data.source, data.cache, local=data.local)).data.passes
        for model in again:
            models[model.n_clusters] = model.set_params(**models[model.n_clusters].get_params())
        # The first rise is gone for good. A later one may have appeared, since a refitted model is better.
        settled = min(smaller)
    return passes


def _rises(models: Mapping[int, Clusterer]) -> dict[int, NDArray]:
    found, best = {}, models[min(models)]
    for k, model in models.items():
        if model.inertia_ > best.inertia_:
            found[k] = best.cluster_centers_
        else:
            best = model
    return found
