"""Fuzzy c-means as a method and a model."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from numbers import Real
from typing import Any, ClassVar

from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from peakmeans.checks import check_choice
from peakmeans.engine.block import Block
from peakmeans.errors import InputError
from peakmeans.methods.budget import Budget
from peakmeans.methods.fuzzy.bezdek import AtCenters, Bezdek, CorrectedBezdek, has_levelled, start_on
from peakmeans.methods.fuzzy.fuzziness import LADDER, MERGED_SHARE, have_merged, least_distance, workable_m
from peakmeans.methods.fuzzy.search import best_start
from peakmeans.methods.fuzzy.sums import FuzzySums
from peakmeans.methods.kmeans.search import best_on_sample, search_rows
from peakmeans.methods.loop import Rule, shift_rule
from peakmeans.methods.method import Loop, Method, Restart, best_of_each_k
from peakmeans.methods.model import Model
from peakmeans.statistics.sample import Sample

#: The sample is converged this much further than the stopping rule asks, since its steps are cheap.
SAMPLE_TIGHTNESS = 0.01
#: The first convergence on the sample need be no closer than the sample is to the data.
SAMPLE_NOISE = 1e-7


@dataclass(frozen=True, eq=False)
class FuzzyModel(Model):
    title, soft = "Fuzzy c-means", True

    m: float

    def statistic(self) -> FuzzySums:
        return FuzzySums(self.centers.points, self.m)

    def memberships(self, values: NDArray) -> NDArray:
        return self.centers.memberships(values, self.m)

    def membership_sums(self, block: Block) -> NDArray:
        return self.centers.membership_sums(block.values, block.weights, self.m)

    def check(self) -> None:
        super().check()
        if not self.m > 1:
            raise ValueError("m is not above 1")


@dataclass(frozen=True)
class FuzzyMethod(Method):
    model: ClassVar[type[Model]] = FuzzyModel
    textbook = "bezdek"

    m: float | str = "auto"
    stop: str = "centers"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("stop", self.stop, ("centers", "memberships"))
        if self.m != "auto" and not (isinstance(self.m, Real) and 1 < float(self.m) < math.inf):
            raise InputError(f"m must be a number above 1, or 'auto', not {self.m!r}. For m = 1, use K-means.")

    def first_centers(self, restart: Restart, sample: Sample) -> NDArray:
        if self.algorithm == self.textbook:
            return restart.initial_centers
        rule = self._sample_rule(restart, 0.0 if sample.complete else SAMPLE_NOISE)
        state, m = restart.state, self._m(restart)
        if restart.automatic:
            state.centers = best_start(sample, state.centers, m, restart.geometry, restart.seed)
        return start_on(sample, state, self.sums(restart), restart.geometry, rule, self._budget(restart))

    def loop(self, restart: Restart) -> Loop:
        survey, geometry, m, compare = restart.survey, restart.geometry, self._m(restart), self.stop == "memberships"
        if self.algorithm == self.textbook:
            iteration = Bezdek(geometry, m, compare)
        else:
            sample, rule, budget = survey.projected_sample, self._sample_rule(restart), self._budget(restart)
            iteration = CorrectedBezdek(geometry, m, compare, sample, survey.moments.weight, rule, budget)
        if compare:
            return Loop(iteration, lambda *_: iteration.change < self.tol)
        small = shift_rule(self.tol * survey.robust_variance, geometry)
        return Loop(
            iteration, lambda *step: small(*step) or has_levelled(restart.state, self.tol), self.algorithm == "auto"
        )

    def solve(self, restarts: Sequence[Restart], run_all: Callable[[], None]) -> None:
        """Use one m for every restart. If it was chosen here and centres still merge on all rows, lower it."""
        firsts = {restart.n_clusters: restart for restart in reversed(restarts)}.values()
        merging, automatic = _Merging(), self.m == "auto"
        m = LADDER[0] if automatic else float(self.m)
        while True:
            for first in firsts if automatic else ():
                m = self.highest_m(first, merging.kmeans_centers(first), merging.workable_m(first, m))
            lower = next((value for value in LADDER if value < m), None)
            # Other starts may pass through merged centres, and of several restarts only the best counts.
            watch = lower is not None and restarts[0].automatic and len(firsts) == len(restarts)
            for restart in restarts if automatic else ():
                restart.chosen = {"m": m}
                restart.is_futile = partial(merging.in_any, restart, restarts) if watch else lambda: False
            run_all()
            merged = next(
                (r for r in best_of_each_k(restarts) if "merged" in r.state.variables or merging.found(r)), None
            )
            if merged is None:
                return
            if not automatic or lower is None:
                break
            m = lower
        advice = "the data may have fewer clusters" if lower is None else f"try m={merging.workable_m(merged, lower):g}"
        warnings.warn(f"Some centres have merged at m={m:g}; {advice}.", ConvergenceWarning, stacklevel=5)

    def parameters(self, restart: Restart) -> dict[str, Any]:
        return {"m": self._m(restart)}

    def highest_m(self, restart: Restart, hard_centers: NDArray, at_most: float) -> float:
        """For m="auto", given a value that suits fuzzy c-means. A method that goes on from there may need less."""
        return at_most

    def sums(self, restart: Restart) -> AtCenters:
        """What an update needs from the rows."""
        return partial(FuzzySums, m=self._m(restart))

    def _m(self, restart: Restart) -> float:
        return float(restart.chosen.get("m", self.m))

    def _sample_rule(self, restart: Restart, at_least: float = 0.0) -> Rule:
        tol = self.tol if self.stop == "centers" else 1e-20
        return shift_rule(max(SAMPLE_TIGHTNESS * tol, at_least) * restart.survey.robust_variance, restart.geometry)

    def _budget(self, restart: Restart) -> Budget:
        survey, (k, n_features) = restart.survey, restart.initial_centers.shape
        return Budget.of(survey.moments.n_rows, len(survey.sample), n_features, k, self.max_iter)


class _Merging:
    """Whether centres merge, judged against the sample's K-means centres, which are found once for each restart."""

    def __init__(self) -> None:
        self.kmeans_centers = cache(_kmeans_centers)

    def workable_m(self, restart: Restart, at_most: float) -> float:
        sample = search_rows(restart.survey.projected_sample, restart.n_clusters)
        return workable_m(sample, self.kmeans_centers(restart), restart.geometry, at_most)

    def found(self, restart: Restart) -> bool:
        centers = restart.state.centers
        # The nearest two K-means centres are within a few deviations of each other, so most fits need no search.
        near = least_distance(centers) < MERGED_SHARE * 3 * math.sqrt(restart.survey.variance * centers.shape[1])
        return near and have_merged(centers, self.kmeans_centers(restart))

    def in_any(self, restart: Restart, restarts: Sequence[Restart]) -> bool:
        """Look at one restart's centres, and tell whether any restart's have merged so far. They all share one m."""
        if self.found(restart):
            restart.state.variables["merged"] = True
        return any("merged" in other.state.variables for other in restarts)


def _kmeans_centers(restart: Restart) -> NDArray:
    if restart.automatic:
        return restart.initial_centers
    return best_on_sample(restart.survey, restart.n_clusters, restart.seed)[0]
