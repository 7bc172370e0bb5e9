"""The default start: try InoFrep and greedy k-means++ on the sample, and improve the better one by swaps."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.features.survey import Survey
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.errors import excess_sums
from peakmeans.kernels.gaps import marked
from peakmeans.methods.kmeans.prominent_peaks import peak_rows
from peakmeans.methods.kmeans.rivals import contenders
from peakmeans.methods.kmeans.sparse_search import best_on_sparse_sample
from peakmeans.methods.kmeans.swaps import FAIR_PART, SwapSearch
from peakmeans.methods.loop import Geometry
from peakmeans.sparse_rows import is_sparse
from peakmeans.statistics.lowest import KeyedRows
from peakmeans.statistics.sample import Sample
from peakmeans.statistics.totals import Totals

SEARCH_ROWS, SEARCH_ROWS_PER_CLUSTER = 4096, 96
#: The search may cost this many passes or take this many steps, within these numbers of multiply-adds.
SEARCH_PASSES, SEARCH_STEPS, SEARCH_WORK = 12, 40, (2e9, 1e12)
#: The last settling ends at this gain; or, if the sample is all the rows, when only rounding is left.
POLISH_GAIN, ROUNDING_GAIN = 1e-5, 1e-20
#: Near optima are compared only if the budget allows this many steps on the whole sample.
LEAST_POLISH_STEPS = 32
#: Multiply-adds for finding more of them; how many are kept; and how many of those may meet on all rows.
EXPLORING_WORK, MAX_OPTIMA, MAX_FINALISTS = 5e8, 14, 5
#: Looking for them needs this many steps to be worth starting.
LEAST_EXPLORING_STEPS = 200
#: Each comparison has this many times the rows of the last, and settles the optima this far.
HEAT_GROWTH, HEAT_STEPS, HEAT_GAIN = 3, 10, 5e-4
#: The last comparison, on the whole sample, settles them to this gain.
FINAL_GAIN = 1e-4
#: The share of the objective that new centres must save to be worth another pass.
LEAST_GAIN = 2e-4
#: Search longer if a centre among the far rows would save this share of what the least useful centre saves.
DECISIVE_PART = 1 / 3


class Found(NamedTuple):
    """What the search found, in the metric's space."""

    centers: NDArray
    #: The start that won.
    name: str
    #: Other centres, which the sample cannot show to be worse.
    rivals: tuple[NDArray, ...] = ()


def search_rows(sample: Sample, k: int) -> Sample:
    """The part of the sample to search on."""
    return sample.head(max(SEARCH_ROWS, SEARCH_ROWS_PER_CLUSTER * k, len(sample) // 12), distinct=k)


def _step_budget(survey: Survey, rows: int, k: int) -> int:
    per_row = k * (survey.data.source.n_features + 4)
    work = np.clip(max(SEARCH_PASSES * survey.moments.n_rows, SEARCH_STEPS * rows) * float(per_row), *SEARCH_WORK)
    return int(work / (rows * per_row))


def _polish_steps(survey: Survey, k: int) -> int:
    return min(200, max(2, _step_budget(survey, len(survey.sample), k) // 4))


def patience(k: int, exact: bool) -> int:
    """Failed swaps in a row that end the search.

    Two or three centres have few ways to be wrong, and among very many a random change is seldom for the better.
    The longest search is for small samples and far rows, where single rows decide the optimum and their weights
    are `exact`, not estimated.
    """
    return 3 if k <= 3 else 6 if k > 12 else 32 if exact else 8


def best_on_sample(survey: Survey, k: int, seed: int) -> Found:
    """The best K-means centres that the search finds."""
    whole, rng, geometry = survey.projected_sample, np.random.default_rng(seed), Geometry.of(survey)
    if is_sparse(whole.values):
        return Found(best_on_sparse_sample(survey, k, rng), "k-means++")
    sample = search_rows(whole, k)
    with sample.dataset.session() as data:
        search = SwapSearch(sample, data, geometry, rng, _step_budget(survey, len(sample), k))
        candidates = {"k-means++": search.seed(k)}
        # A few peaks among very many centres would only repeat the k-means++ candidate.
        if 8 * len(peaks := peak_rows(sample.head(SEARCH_ROWS), k)) >= k:
            candidates = {"inofrep": search.seed(k, peaks)} | candidates
        settled = {name: search.settle(centers, 10) for name, centers in candidates.items() if len(centers) == k}
        winner = min(settled, key=lambda name: settled[name].objective)
        best = search.improve(settled[winner], patience(k, len(whole) <= SEARCH_ROWS // 2))
        if (sample is whole and whole.complete) or _polish_steps(survey, k) < LEAST_POLISH_STEPS:
            optima = [best]
        elif len(whole) < HEAT_GROWTH * len(sample) and whole.complete:
            optima = search.near_optima(best, MAX_FINALISTS)
        else:
            optima = _explored(search, best)
    centers, *rivals = (totals.centers for totals in _finalists(survey, optima, sample, rng))
    return Found(centers, winner, tuple(rivals))


def _explored(search: SwapSearch, best: Totals) -> list[Totals]:
    """The search's near optima, and more if steps are cheap. Few rows are enough to find those, if not to rank them."""
    sample, (k, d) = search.sample, best.centers.shape
    optima = search.near_optima(best, MAX_OPTIMA)
    if search.separated or LEAST_EXPLORING_STEPS * len(sample) * k * (d + 4) > EXPLORING_WORK:
        return optima
    count = max(SEARCH_ROWS, SEARCH_ROWS_PER_CLUSTER * k)
    rows = sample.head(count, distinct=k) if 2 * count <= len(sample) else sample
    steps = min(search.steps_left, int(EXPLORING_WORK / (len(sample) * k * (d + 4))))
    with rows.dataset.session() as data:
        found = SwapSearch(rows, data, search.geometry, search.rng, steps).explore(optima, MAX_OPTIMA)
    if rows is sample:
        return found
    # The few rows may lack a small cluster, so the search's own optima stay in.
    return [*optima, *search.settle_each([totals.centers for totals in found], HEAT_STEPS, HEAT_GAIN)]


def _finalists(survey: Survey, optima: list[Totals], rows: Sample, rng: np.random.Generator) -> list[Totals]:
    """Settle the optima of `rows` on ever more of the sample, and drop each as soon as it is clearly behind."""
    whole, n_rows, k = survey.projected_sample, survey.moments.n_rows, len(optima[0].centers)
    steps, geometry = _polish_steps(survey, k), Geometry.of(survey)
    while True:
        optima = contenders(optima, rows, n_rows, MAX_OPTIMA)
        more = HEAT_GROWTH * len(rows)
        rows = whole.head(more, distinct=k) if len(optima) > 1 and 2 * more <= len(whole) else whole
        with rows.dataset.session() as data:
            judge = SwapSearch(rows, data, geometry, rng, 0)
            if rows is not whole:
                optima = judge.settle_each([totals.centers for totals in optima], HEAT_STEPS, HEAT_GAIN)
                continue
            if len(optima) > 1:
                optima = judge.settle_each([totals.centers for totals in optima], steps, FINAL_GAIN)
            leader, *rivals = contenders(optima, rows, n_rows, MAX_FINALISTS)
            return [judge.settle(leader.centers, steps, ROUNDING_GAIN if whole.complete else POLISH_GAIN), *rivals]


def _stratified(sample: Sample, centers: NDArray, far: KeyedRows, weights: NDArray) -> Sample:
    """The far rows with their own weights, and the sample reweighted to make up the rest of each cluster's weight."""
    k, kernel = len(centers), Centers(centers)
    labels, best, _ = kernel.nearest(sample.block.values)
    own = np.where((best <= -far.keys[-1]) & ~np.isin(sample.positions, far.positions), sample.row_weights, 0)
    rest = weights - np.bincount(kernel.labels(marked(far.values)), far.weights, k)
    held = np.bincount(labels, own, k)
    # A cluster too small for the sample is represented by its centre.
    unseen = np.flatnonzero((held == 0) & (rest > 0))
    stand_ins = KeyedRows(unseen, unseen, rest[unseen], centers[unseen].astype(sample.values.dtype))
    return sample.extended([far, stand_ins], own * (rest / np.where(held > 0, held, np.inf))[labels])


def reconsider(survey: Survey, totals: Totals, far: KeyedRows, seed: int) -> tuple[Sample, NDArray] | None:
    """Search again, now that a pass has found the farthest rows and each cluster's true weight.

    A tiny far cluster that the sample missed, and an outlier that it happened to hold, now count for what they are.
    Returns the reweighted sample and better centres, or None if there are none worth another pass.
    """
    centers, weights = totals.centers, totals.weights
    k, rng, geometry = len(centers), np.random.default_rng(seed), Geometry.of(survey)
    rows = _stratified(search_rows(survey.projected_sample, k), centers, far, weights)
    with rows.dataset.session() as data:
        search = SwapSearch(rows, data, geometry, rng, _step_budget(survey, len(rows), k))
        if (far_gain := search.far_gain(centers, far, LEAST_GAIN * totals.objective)) < FAIR_PART:
            return None
        first = search.settle(centers)
        found = search.improve(first, patience(k, far_gain > DECISIVE_PART))
        if found.objective >= (1 - LEAST_GAIN) * first.objective:
            return None
    rows = _stratified(survey.projected_sample, centers, far, weights)
    with rows.dataset.session() as data:
        judge = SwapSearch(rows, data, geometry, rng, 0)
        before, after = judge.settle_each([centers, found.centers], _polish_steps(survey, k), POLISH_GAIN)
    # The far rows' errors are known exactly, so only the others add noise to the gain.
    drawn = frozen(np.where(np.isin(rows.positions, far.positions), 0.0, rows.row_weights))
    errors = (Centers(totals.centers).nearest(rows.block.values).best for totals in (before, after))
    noise = math.sqrt(excess_sums(*errors, drawn, before.objective or 1.0)[1])
    is_better = before.objective - after.objective > max(LEAST_GAIN, noise) * before.objective
    return (rows, after.centers) if is_better else None
