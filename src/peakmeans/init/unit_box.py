"""What the starts that seek dense places share: features scaled to [0, 1], and potentials from sampled rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError
from peakmeans.features.survey import Survey
from peakmeans.init.base import InitialCenters, Request
from peakmeans.init.random import completed
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen

#: Potentials are summed over at most this many sampled rows, which hold at most this many values.
MAX_ROWS, MAX_VALUES = 4096, 2**22
#: Distances are measured this many at a time.
STRIP_DISTANCES = 2**18
#: The least and the most for a setting that is a length in the box, or its inverse.
SCALE_RANGE = (1e-6, 1e6)

#: What a row adds to a potential, given its distance.
Falloff = Callable[[NDArray], NDArray]


def check_scale(name: str, value: Any) -> None:
    least, most = SCALE_RANGE
    if not (isinstance(value, Real) and least <= float(value) <= most):
        raise InputError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}.")


@dataclass(frozen=True)
class UnitBox:
    """The map from the data's bounding box to [0, 1] in every feature. A constant feature goes to 0."""

    low: NDArray
    span: NDArray

    @classmethod
    def of(cls, survey: Survey) -> UnitBox:
        low, high = (np.asarray(end, np.float64) for end in (survey.moments.low, survey.moments.high))
        return cls(low, high - low)

    def scale(self, rows: NDArray) -> NDArray:
        return (np.asarray(rows) - self.low) / np.where(self.span > 0, self.span, 1)

    def restore(self, points: NDArray) -> NDArray:
        return self.low + points * self.span


def sampled_rows(survey: Survey) -> tuple[NDArray, NDArray]:
    """Rows and their weights, in the data's order, so that the seed plays no part where they are all the rows."""
    head = survey.sample.head(min(MAX_ROWS, MAX_VALUES // len(survey.moments.low))).without_gaps
    order = np.argsort(head.positions)
    return np.asarray(head.values[order], np.float64), head.row_weights[order] / head.row_weights.max()


def highest_potentials(
    candidates: NDArray, rows: NDArray, weights: NDArray, adding: Falloff, removing: Falloff, count: int
) -> list[int]:
    """Take the candidate of highest potential, lower the potentials around it, and repeat: at most `count` times."""
    candidates, others = frozen(np.ascontiguousarray(candidates)), Centers(rows)
    step = max(64, STRIP_DISTANCES // len(rows))
    strips = (others.distances(candidates[start : start + step]) for start in range(0, len(candidates), step))
    potentials = np.concatenate([np.einsum("ij,j->i", adding(distances), weights) for distances in strips])
    chosen: list[int] = []
    while len(chosen) < count and potentials[best := int(potentials.argmax())] > -np.inf:
        chosen.append(best)
        distances = Centers(candidates[best, None]).distances(candidates)[:, 0]
        potentials -= potentials[best] * removing(distances)
        potentials[distances == 0] = -np.inf
    return chosen


def first_of(ranked: NDArray, survey: Survey, requests: Sequence[Request], name: str) -> list[InitialCenters]:
    """For each request the first of these points, and random rows if they are too few."""
    if survey.space.spherical:
        ranked = survey.space.project(ranked[ranked.any(axis=1)])
    return [InitialCenters(completed(survey, ranked[: r.n_clusters], r), name) for r in requests]
