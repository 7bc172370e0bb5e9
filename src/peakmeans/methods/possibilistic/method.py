"""Possibilistic fuzzy c-means as a method and a model.

It has two stages, both on the iterations of fuzzy c-means. The first is that method itself, and fixes each cluster's
spread. The second goes on from there with the possibilistic sums.
"""

import math
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from peakmeans.errors import InputError
from peakmeans.features.schema import check_array
from peakmeans.kernels.typicality import Typical
from peakmeans.methods.budget import Budget
from peakmeans.methods.fuzzy.bezdek import AtCenters, Bezdek, converge_on, start_on
from peakmeans.methods.fuzzy.fuzziness import LADDER, MAX_TRIAL_STEPS, have_merged
from peakmeans.methods.fuzzy.method import FuzzyMethod, FuzzyModel
from peakmeans.methods.kmeans.search import search_rows
from peakmeans.methods.loop import Geometry, State, gain_rule
from peakmeans.methods.method import Loop, Restart
from peakmeans.methods.possibilistic.sums import PossibilisticSums, SpreadSums, typical_for, typicalities

#: Typicalities are near one half for a large η, and their power must not vanish.
MAX_ETA = 50
#: The least and the most for a positive a or b.
WEIGHT_RANGE = (1e-6, 1e6)
#: A trial of one m ends when a step gains less than this share of the objective, or after so many steps.
TRIAL_GAIN, TRIAL_BUDGET = 1e-9, Budget(step=1, sample=3 * MAX_TRIAL_STEPS, total=math.inf)


def check_settings(eta: Any, a: Any, b: Any) -> None:
    least, most = WEIGHT_RANGE
    if not (isinstance(eta, Real) and 1 < float(eta) <= MAX_ETA):
        raise InputError(f"`eta` must be a number above 1 and at most {MAX_ETA}, not {eta!r}. The usual value is 2.")
    if not (isinstance(a, Real) and (a == 0 or least <= float(a) <= most)):
        raise InputError(f"`a` must be 0, or a number from {least:g} to {most:g}, not {a!r}.")
    if not (isinstance(b, Real) and least <= float(b) <= most):
        raise InputError(f"`b` must be a number from {least:g} to {most:g}, not {b!r}. For 0, use fuzzy c-means.")


@dataclass(frozen=True, eq=False)
class PossibilisticModel(FuzzyModel):
    title, has_typicalities = "Possibilistic fuzzy c-means", True
    per_cluster = ("cluster_centers", "spreads")

    eta: float
    a: float
    b: float
    #: Each cluster's γ, in the units of the objective.
    spreads: NDArray

    @property
    def typical(self) -> Typical:
        return typical_for(np.divide(self.spreads, self.schema.space.objective_scale), self.eta, self.a, self.b)

    def statistic(self) -> PossibilisticSums:
        return PossibilisticSums(self.centers.points, self.m, self.typical)

    def results(self, values: NDArray, wanted: Collection[str]) -> dict[str, NDArray]:
        found = super().results(values, wanted)
        if "typicality" in wanted:
            squares = np.square(self.centers.distances(values), dtype=np.float64)
            found["typicality"] = typicalities(squares, self.typical)
        return found

    def check(self) -> None:
        super().check()
        check_settings(self.eta, self.a, self.b)
        check_array("spreads", self.spreads, (self.n_clusters,))
        if (self.spreads < 0).any():
            raise ValueError("a spread is negative")


@dataclass(frozen=True)
class PossibilisticMethod(FuzzyMethod):
    """A restart is in the second stage once its `chosen` settings have the "spreads"."""

    model = PossibilisticModel

    eta: float = 2.0
    a: float = 1.0
    b: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_settings(self.eta, self.a, self.b)

    def sums(self, restart: Restart) -> AtCenters:
        if "spreads" not in restart.chosen:
            return super().sums(restart)
        typical = typical_for(restart.chosen["spreads"], self.eta, self.a, self.b)
        return partial(PossibilisticSums, m=self._m(restart), typical=typical)

    def loop(self, restart: Restart) -> Loop:
        loop = super().loop(restart)
        assert isinstance(loop.iteration, Bezdek)
        loop.iteration.sums = self.sums(restart)
        if "spreads" not in restart.chosen:
            loop.iteration.closing["spread_sums"] = partial(SpreadSums, m=self._m(restart))
        return loop

    def refine(self, restarts: Sequence[Restart], run_all: Callable[[], None]) -> None:
        """The second stage. If m is to be chosen and typicalities pull centres together, both again at a lower m."""
        starts = [restart.initial_centers for restart in restarts]
        while True:
            fuzzy = [restart.state for restart in restarts]
            for restart in restarts:
                spreads = _spreads(restart.state.variables["spread_sums"], restart.state.centers, restart.geometry)
                restart.chosen = restart.chosen | {"spreads": spreads.tolist()}
                # The fuzzy solution is a given start, which no search may replace.
                restart.initial_centers, restart.automatic = restart.state.centers, False
                restart.is_futile = lambda: False
            run_all()
            merged = [r for r in restarts if have_merged(r.state.centers, r.initial_centers)]
            if not merged or self.m != "auto" or self.a == 0:
                break
            lower = [m for m in LADDER if m < self._m(merged[-1])]
            if (m := self._workable_m(merged[-1], merged[-1].initial_centers, lower)) is None:
                break
            for restart in restarts:
                restart.chosen = {"m": m}
            run_all()
        for restart, start, first in zip(restarts, starts, fuzzy, strict=True):
            restart.initial_centers = start
            restart.state.converged &= first.converged
        if merged:
            warnings.warn(
                f"Some of the {merged[0].n_clusters} centres coincide at `a={self.a:g}` and `b={self.b:g}`; "
                "raise `a` to keep them apart, or the data may have fewer clusters.",
                ConvergenceWarning,
                stacklevel=5,
            )

    def highest_m(self, restart: Restart, hard_centers: NDArray, at_most: float) -> float:
        found = self._workable_m(restart, hard_centers, [m for m in LADDER if m <= at_most]) if self.a else None
        return at_most if found is None else found

    def _workable_m(self, restart: Restart, centers: NDArray, candidates: list[float]) -> float | None:
        """The first of these values of m at which the sample's centres stay distinct in the second stage."""
        sample, geometry = search_rows(restart.survey.projected_sample, restart.n_clusters), restart.geometry
        rule = gain_rule(TRIAL_GAIN)
        for m in candidates:
            centers = converge_on(sample, centers, m, geometry, rule, MAX_TRIAL_STEPS).centers
            spreads = _spreads(sample.dataset.reduce(SpreadSums(centers, m)), centers, geometry)
            sums = partial(PossibilisticSums, m=m, typical=typical_for(spreads, self.eta, self.a, self.b))
            if not have_merged(start_on(sample, State(centers), sums, geometry, rule, TRIAL_BUDGET), centers):
                return m
        return None

    def parameters(self, restart: Restart) -> dict[str, Any]:
        spreads = np.multiply(restart.chosen["spreads"], restart.survey.space.objective_scale)
        own = {"eta": float(self.eta), "a": float(self.a), "b": float(self.b), "spreads": spreads}
        return super().parameters(restart) | own


def _spreads(sums: NDArray, centers: NDArray, geometry: Geometry) -> NDArray:
    """γ = Σ w uᵐ d² / Σ w uᵐ. It is never under the centre's rounding, so copies of one row are typical of it."""
    weights, costs = sums.T
    rounding = max(float(np.finfo(geometry.dtype).eps), 1e-14) * centers
    return np.maximum(costs / np.where(weights > 0, weights, math.inf), np.einsum("ij,ij->i", rounding, rounding))
