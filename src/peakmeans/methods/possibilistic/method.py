"""Possibilistic fuzzy c-means as a method and a model.

It has two stages, both on the iterations of fuzzy c-means. The first is that method itself, and fixes each cluster's
spread. The second goes on from there with the possibilistic sums.
"""

from __future__ import annotations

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
from peakmeans.methods.fuzzy.bezdek import AtCenters, Bezdek
from peakmeans.methods.fuzzy.fuzziness import have_merged
from peakmeans.methods.fuzzy.method import FuzzyMethod, FuzzyModel
from peakmeans.methods.method import Loop, Restart
from peakmeans.methods.possibilistic.sums import PossibilisticSums, SpreadSums, typical_for, typicalities

#: Typicalities are near one half for a large η, and their power must not vanish.
MAX_ETA = 50
#: The least and the most for a positive a or b.
WEIGHT_RANGE = (1e-6, 1e6)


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
        first_stage = [(restart.initial_centers, restart.state) for restart in restarts]
        for restart in restarts:
            restart.chosen = restart.chosen | {"spreads": _spreads(restart).tolist()}
            # The fuzzy solution is a given start, which no search may replace.
            restart.initial_centers, restart.automatic, restart.is_futile = restart.state.centers, False, lambda: False
        run_all()
        for restart, (initial_centers, fuzzy) in zip(restarts, first_stage, strict=True):
            restart.initial_centers = initial_centers
            restart.state.converged &= fuzzy.converged
            if have_merged(restart.state.centers, fuzzy.centers):
                message = f"Some of the {restart.n_clusters} centres coincide at `a={self.a:g}` and `b={self.b:g}`"
                advice = "raise `a` to keep them apart, or the data may have fewer clusters"
                warnings.warn(f"{message}; {advice}.", ConvergenceWarning, stacklevel=5)

    def parameters(self, restart: Restart) -> dict[str, Any]:
        spreads = np.multiply(restart.chosen["spreads"], restart.survey.space.objective_scale)
        own = {"eta": float(self.eta), "a": float(self.a), "b": float(self.b), "spreads": spreads}
        return super().parameters(restart) | own


def _spreads(restart: Restart) -> NDArray:
    """γ = Σ w uᵐ d² / Σ w uᵐ. It is never under the centre's rounding, so copies of one row are typical of it."""
    weights, costs = restart.state.variables["spread_sums"].T
    rounding = max(float(np.finfo(restart.geometry.dtype).eps), 1e-14) * restart.state.centers
    return np.maximum(costs / np.where(weights > 0, weights, math.inf), np.einsum("ij,ij->i", rounding, rounding))
