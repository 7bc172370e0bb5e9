"""Searching FCM's own objective, whose best optimum need not lie near the best of K-means."""

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.settling import settle_at_once
from peakmeans.methods.budget import MEMBERSHIP_COST
from peakmeans.methods.fuzzy.bezdek import converge_on
from peakmeans.methods.fuzzy.fuzziness import have_merged
from peakmeans.methods.loop import Geometry, gain_rule
from peakmeans.statistics.sample import Sample

SEARCH_ROWS, SEARCH_ROWS_PER_CLUSTER = 1024, 64
#: The multiply-adds that the search may spend: if the sample is all the rows, and if passes are still to come.
WORK_IF_COMPLETE, WORK_OTHERWISE = 4e8, 1e8
#: A trial ends after this many steps, or when one gains less than this share of the objective.
TRIAL_STEPS, TRIAL_GAIN = 100, 2e-6
#: The share of the objective by which another optimum must be lower.
LEAST_GAIN = 2e-4
#: Failed trials in a row that end the search: so many for each pair of centres, up to a limit.
PATIENCE_PER_PAIR, MAX_PATIENCE = 4, 64
#: Steps on the whole sample, to check what a part of it prefers.
CHECKING_STEPS = 8


def best_start(sample: Sample, hard_centers: NDArray, m: float, geometry: Geometry, seed: int) -> NDArray:
    """The K-means centres, or others from which FCM ends lower on the sample."""
    k = len(hard_centers)
    rows = sample.head(max(SEARCH_ROWS, SEARCH_ROWS_PER_CLUSTER * k), distinct=k).without_gaps
    work = WORK_IF_COMPLETE if sample.complete else WORK_OTHERWISE
    steps = int(work / (len(rows) * k * (hard_centers.shape[1] + MEMBERSHIP_COST)))
    if k == 1 or steps < 2 * TRIAL_STEPS:
        return hard_centers
    if (found := _search(rows, hard_centers, m, geometry, np.random.default_rng(seed), steps)) is None:
        return hard_centers
    own, other = (
        converge_on(sample, centers, m, geometry, gain_rule(TRIAL_GAIN), CHECKING_STEPS).totals for centers in found
    )
    assert own is not None
    assert other is not None
    return other.centers if other.objective < (1 - LEAST_GAIN) * own.objective else hard_centers


def _search(
    rows: Sample, hard_centers: NDArray, m: float, geometry: Geometry, rng: np.random.Generator, steps_left: int
) -> tuple[NDArray, NDArray] | None:
    """Move some centres to random rows and converge, again and again. Returns the first optimum and a lower one."""
    values, weights, k = rows.block.values, rows.block.weights, len(hard_centers)
    running = np.cumsum(rows.row_weights)

    def settle(centers: NDArray) -> tuple[NDArray, float]:
        nonlocal steps_left
        found = settle_at_once(values, weights, centers, geometry.spherical, TRIAL_GAIN, TRIAL_STEPS, m)
        steps_left -= TRIAL_STEPS if found is None else found[2] + 1
        return (centers, np.inf) if found is None else (found[0], found[1].objective)

    first, lowest = settle(hard_centers)
    best, failures, patience = first, 0, min(PATIENCE_PER_PAIR * k * (k - 1) // 2, MAX_PATIENCE)
    while failures < patience and steps_left > 0 and 0 < lowest < np.inf:
        trial, moved = best.copy(), rng.permutation(k)[: (1, 2, k)[failures % 3]]
        # Not quite to the row, so that two centres which draw equal rows can still part.
        drawn = values[np.searchsorted(running, running[-1] * rng.random(len(moved)))]
        trial[moved] = 0.9 * drawn + 0.1 * best[moved]
        centers, objective = settle(geometry.snap(trial))
        failures += 1
        if objective < (1 - LEAST_GAIN) * lowest and not have_merged(centers, hard_centers):
            best, lowest, failures = centers, objective, 0
    return None if best is first else (first, best)
