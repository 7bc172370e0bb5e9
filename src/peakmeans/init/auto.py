"""The default start: race InoFrep against greedy k-means++ on the sample, and improve the winner by swaps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.algorithms.loop import Geometry
from peakmeans.algorithms.seeding import greedy_seeds
from peakmeans.algorithms.swaps import SwapSearch
from peakmeans.init.base import Opening, Request, Start
from peakmeans.init.prominent import peak_rows
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen
from peakmeans.statistics.distinct import first_distinct
from peakmeans.statistics.lowest import Picked
from peakmeans.statistics.sample import Sample
from peakmeans.statistics.survey import Survey

SEARCH_ROWS, SEARCH_ROWS_PER_CLUSTER = 4096, 96
#: The search may cost as much as this many passes, within these numbers of multiply-adds.
SEARCH_PASSES, SEARCH_WORK = 20, (5e9, 1e12)
#: Seeding reads its rows once for each centre; this bounds the values that it reads in all.
SEEDING_WORK = 2e9


def geometry_of(survey: Survey) -> Geometry:
    return Geometry(survey.data.source.dtype, survey.space.spherical)


def search_rows(sample: Sample, k: int, rows: int | None = None) -> Sample:
    """The part of the sample to search on."""
    head = sample.head(rows or max(SEARCH_ROWS, SEARCH_ROWS_PER_CLUSTER * k))
    return head if head is sample or len(first_distinct(head.values, k)) == k else sample


def _step_budget(survey: Survey, rows: int, k: int) -> int:
    per_row = k * (survey.data.source.n_features + 4)
    work = min(max(SEARCH_PASSES * survey.moments.n_rows * per_row, SEARCH_WORK[0]), SEARCH_WORK[1])
    return int(work / (rows * per_row))


def best_on_sample(survey: Survey, k: int, seed: int) -> Opening:
    """The best K-means centres that the search finds, in the metric's space."""
    whole, rng, geometry = survey.projected_sample, np.random.default_rng(seed), geometry_of(survey)
    sample = search_rows(whole, k)
    seeding = search_rows(sample, k, max(4 * k, int(SEEDING_WORK / (k * (sample.values.shape[1] + 4)))))
    entrants = {"k-means++": greedy_seeds(seeding, k, rng)}
    # A few peaks among very many centres would only repeat the other entrant.
    if 8 * len(peaks := peak_rows(sample.head(SEARCH_ROWS), k)) >= k:
        entrants = {"inofrep": greedy_seeds(seeding, k, rng, peaks)} | entrants
    with sample.dataset.session() as data:
        search = SwapSearch(sample, data, geometry, rng, _step_budget(survey, len(sample), k))
        settled = {
            name: search.settle(centers, 10) for name, centers in entrants.items() if len(centers) == k
        }
        winner = min(settled, key=lambda name: settled[name].objective)
        centers = search.improve(settled[winner], patience=8 if whole.complete else 4).centers
    with whole.dataset.session() as data:
        polish = SwapSearch(whole, data, geometry, rng, 0)
        steps = min(100, max(2, _step_budget(survey, len(whole), k) // 4))
        return Opening(polish.settle(centers, steps, gain=0 if whole.complete else 1e-4).centers, winner)


def reconsider(
    survey: Survey, centers: NDArray, far: Picked, weights: NDArray, seed: int
) -> tuple[Sample, NDArray] | None:
    """Search again, now that a pass has found the farthest rows and each cluster's true weight.

    The far rows stand for themselves and the sample for the rest, so a tiny far cluster that the sample missed
    and an outlier that it happened to hold both get their true weight.
    Returns those weighted rows and better centres, or None if there are none.
    """
    k, kernel = len(centers), Centers(centers)
    sample = search_rows(survey.projected_sample, k)
    labels, best, _ = kernel.nearest(sample.block.values)
    own = np.where((best <= -far.keys[-1]) & ~np.isin(sample.positions, far.positions), sample.row_weights, 0)
    rest = weights - np.bincount(kernel.nearest(frozen(far.values)).labels, far.weights, k)
    held = np.bincount(labels, own, k)
    rows = sample.extended(far, own * (rest / np.where(held > 0, held, np.inf))[labels])
    # A cluster too small for this part of the sample is represented by its centre.
    if len(unseen := np.flatnonzero((held == 0) & (rest > 0))):
        stand_ins = Picked(unseen, unseen, rest[unseen], centers[unseen].astype(rows.values.dtype))
        rows = rows.extended(stand_ins, rows.row_weights)
    with rows.dataset.session() as data:
        rng = np.random.default_rng(seed)
        search = SwapSearch(rows, data, geometry_of(survey), rng, _step_budget(survey, len(rows), k))
        if not search.might_gain(centers, far):
            return None
        before = search.settle(centers)
        after = search.improve(before, patience=6)
    return (rows, after.centers) if after.objective < before.objective * (1 - 0.002 / k) else None


@dataclass(frozen=True)
class Auto(Start):
    name = "auto"

    def choose(self, survey: Survey, ridden: Any, requests: Sequence[Request]) -> list[Opening]:
        found = [best_on_sample(survey, k, seed) for k, seed in requests]
        return [Opening(survey.space.restore(centers), name) for centers, name in found]
