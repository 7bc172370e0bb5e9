"""Choosing m. In many dimensions, too large an m pulls centres onto one another."""

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen
from peakmeans.methods.fuzzy.bezdek import converge_on
from peakmeans.methods.loop import Geometry, gain_rule
from peakmeans.statistics.sample import Sample
from peakmeans.statistics.totals import Totals

LADDER = (2.0, 1.8, 1.6, 1.5, 1.4, 1.3, 1.25, 1.2, 1.15, 1.1, 1.07, 1.05, 1.03, 1.02, 1.01)
#: Centres have merged when their least distance is under this share of that between K-means' centres.
MERGED_SHARE = 0.05
#: A trial of one m checks the least distance between centres every so many steps. It ends once that distance
#: has kept this share of its length over so many checks.
LOOK_EVERY, STEADY_SHARE, STEADY_LOOKS, MAX_TRIAL_STEPS = 4, 0.97, 8, 150


def least_distance(centers: NDArray) -> float:
    """The least distance between two of the centres; infinite for one."""
    return float(np.sqrt(Centers(centers).nearest(frozen(np.ascontiguousarray(centers))).second.min()))


def have_merged(centers: NDArray, hard_centers: NDArray) -> bool:
    return least_distance(centers) < MERGED_SHARE * least_distance(hard_centers)


def workable_m(sample: Sample, hard_centers: NDArray, geometry: Geometry, at_most: float = 2.0) -> float:
    """The largest of the candidate values of m at which the sample's K-means centres stay distinct."""
    limit = MERGED_SHARE * least_distance(hard_centers)
    rungs = (m for m in LADDER if m <= at_most and _stay_apart(sample, hard_centers, m, geometry, limit))
    return next(rungs, LADDER[-1])


def _stay_apart(sample: Sample, centers: NDArray, m: float, geometry: Geometry, limit: float) -> bool:
    """Iterate until the nearest two centres are within `limit`, or have stopped closing in."""
    small_gain, steps_taken = gain_rule(1e-9), 0
    distances: list[float] = []

    def rule(totals: Totals, steps: NDArray) -> bool:
        nonlocal steps_taken
        steps_taken += 1
        if steps_taken % LOOK_EVERY == 0:
            distances.append(least_distance(totals.centers))
            recent = distances[-STEADY_LOOKS:]
            if recent[-1] < limit or (len(recent) == STEADY_LOOKS and recent[-1] > STEADY_SHARE * max(recent)):
                return True
        return small_gain(totals, steps)

    return least_distance(converge_on(sample, centers, m, geometry, rule, MAX_TRIAL_STEPS).centers) >= limit
