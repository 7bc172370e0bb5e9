"""Choosing among optima that are nearly level: on more and more of the sample, and at last on all rows."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.centers import Centers, Sums
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.errors import excess_sums
from peakmeans.methods.loop import Geometry
from peakmeans.statistics.sample import Sample
from peakmeans.statistics.totals import Totals

#: Two optima are one if moving the centres of either onto the other's would cost under this share of the objective.
SAME_PLACE = 0.015
#: An optimum stays a rival while it could lead by this share of the objective, within this many standard errors.
LEAST_LEAD, STANDARD_ERRORS = 5e-4, 3.0


def _separation(totals: Totals, known: Sequence[Totals]) -> float:
    """The least that it would cost to move the centres of a known optimum onto this one's."""
    if not known:
        return math.inf
    gaps = Centers(totals.centers).nearest(frozen(np.concatenate([other.centers for other in known]))).best
    costs = gaps * np.concatenate([other.weights for other in known])
    return float(costs.reshape(len(known), -1).sum(axis=1).min())


def is_new(totals: Totals, known: Sequence[Totals]) -> bool:
    """Whether an optimum is in another place than each of the known ones."""
    return _separation(totals, known) > SAME_PLACE * totals.objective


def distinct(optima: Iterable[Totals], count: int | None = None) -> list[Totals]:
    """Up to `count` of the optima, best first, none in the same place as a better one.

    Those that lie farthest from any better one stay, since more rows change their rank most.
    """
    kept: list[Totals] = []
    separations = []
    for totals in sorted(optima, key=lambda totals: totals.objective):
        if (separation := _separation(totals, kept)) > SAME_PLACE * totals.objective:
            kept.append(totals)
            separations.append(separation)
    return [kept[i] for i in sorted(np.argsort(np.negative(separations), kind="stable")[:count])]


def contenders(optima: Iterable[Totals], sample: Sample, n_rows: float, count: int) -> list[Totals]:
    """The best of the sample's optima, and those that might beat it by most on all `n_rows` rows: `count` at most.

    Two optima are compared row by row, since most of the sample's noise is common to both.
    """
    best, *others = distinct(optima)
    if sample.complete or not others:
        return [best]
    values, weights = sample.block.values, frozen(sample.row_weights)
    errors, leads = Centers(best.centers).nearest(values).best, []
    # Weighted rows are not drawn alike, so their number does not tell what share of the data they are.
    unseen = max(0.0, 1 - len(sample) / n_rows) if sample.weights is None else 1.0
    for other in others:
        excess, squares = excess_sums(
            errors, Centers(other.centers).nearest(values).best, weights, best.objective or 1.0
        )
        leads.append(STANDARD_ERRORS * math.sqrt(max(0.0, squares - excess * excess / len(sample)) * unseen) - excess)
    likeliest = np.argsort(leads, kind="stable")[::-1][: count - 1]
    return [best, *(others[i] for i in likeliest if leads[i] > LEAST_LEAD)]


def better_rival(own: Totals, rivals: Sequence[NDArray], sums: Sequence[Sums], geometry: Geometry) -> NDArray | None:
    """Given everyone's sums over all rows, the best rival's centres after one step; None unless it clearly leads."""
    entrants = [own, *(Totals(centers, *found) for centers, found in zip(rivals, sums, strict=True))]
    stepped = [totals.about(geometry.snap(totals.means())) for totals in entrants]
    best = min(stepped, key=lambda totals: totals.objective)
    return best.centers if best.objective < (1 - LEAST_LEAD) * stepped[0].objective else None
