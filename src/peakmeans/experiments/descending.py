"""Keeping the K-means objective from rising with k.

A search can end in a worse optimum at one k than at a smaller one. The smaller solution with centres added is never
worse, so it replaces any that is: first on the sample, where that is free, and then on all rows.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.dataset import Dataset
from peakmeans.estimators.base import Clusterer, fit_together
from peakmeans.features.survey import Survey
from peakmeans.fitting.result import Fit
from peakmeans.init.auto import Auto
from peakmeans.init.base import InitialCenters, Request, Start
from peakmeans.kernels.centers import Centers
from peakmeans.methods.kmeans.seeding import greedy_seeds
from peakmeans.methods.kmeans.swaps import SwapSearch
from peakmeans.methods.loop import Geometry

GROWN = "smaller k"


def _grown(survey: Survey, centers: NDArray, request: Request) -> NDArray:
    """The centres and enough others, in the metric's space."""
    rng = np.random.default_rng(request.seed)
    return greedy_seeds(survey.projected_sample, request.n_clusters, rng, survey.space.project(centers))


@dataclass(frozen=True)
class DescendingAuto(Auto):
    """The default start, for requests in order of k."""

    def choose(self, survey: Survey, requests: Sequence[Request]) -> list[InitialCenters]:
        found, sample = super().choose(survey, requests), survey.projected_sample
        best, lowest = found[0].centers, math.inf
        with sample.dataset.session() as data:
            search = SwapSearch(sample, data, Geometry.of(survey), np.random.default_rng(0), 0)
            for i, request in enumerate(requests):
                centers = Centers(survey.space.project(found[i].centers))
                objective = centers.hard_sums(sample.block.values, sample.block.weights).objective
                if objective >= lowest and len(best) < request.n_clusters:
                    settled = search.settle(_grown(survey, best, request))
                    found[i], objective = (
                        InitialCenters(survey.space.restore(settled.centers), GROWN),
                        settled.objective,
                    )
                if objective < lowest:
                    best, lowest = found[i].centers, objective
        return found


@dataclass(frozen=True, eq=False)
class _FromSmaller(Start):
    name, orders_clusters = GROWN, True

    #: For each k, the centres to add to.
    smaller: Mapping[int, NDArray]

    def choose(self, survey: Survey, requests: Sequence[Request]) -> list[InitialCenters]:
        grown = (_grown(survey, self.smaller[request.n_clusters], request) for request in requests)
        return [InitialCenters(survey.space.restore(centers), GROWN) for centers in grown]


def refit_rises(models: Mapping[int, Clusterer], fits: dict[int, Fit], data: Dataset) -> int:
    """Fit again each model whose objective is above a smaller k's, and replace its fit. Return the passes taken."""
    passes = settled = 0
    while smaller := {k: centers for k, centers in _rises(models).items() if k > settled}:
        again, own = [models[k] for k in smaller], models[min(smaller)].get_params(deep=False)
        for model in again:
            model.set_params(n_init=1, checkpoint=None)
        # In a session of its own, because workers still hold the first fit's bounds.
        refits = fit_together(again, Dataset(data.source, data.cache, local=data.local), _FromSmaller(smaller))
        for model in again:
            model.set_params(n_init=own["n_init"], checkpoint=own["checkpoint"])
        fits.update(zip(smaller, refits, strict=True))
        passes += refits[0].survey.data.passes
        # The first rise is gone for good. A later one may have appeared, since a refitted model is better.
        settled = min(smaller)
    return passes


def _rises(models: Mapping[int, Clusterer]) -> dict[int, NDArray]:
    found, best = {}, models[min(models)]
    for k, model in models.items():
        if model.inertia_ > best.inertia_:
            found[k] = best.model_.schema.prepared(best.cluster_centers_)
        else:
            best = model
    return found
