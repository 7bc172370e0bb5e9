"""The iteration that both methods share: plain, on the sample, and corrected from the sample."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine import plans
from peakmeans.engine.plans import Plan
from peakmeans.kernels.ellipsoids import Ellipsoids
from peakmeans.methods.budget import Budget
from peakmeans.methods.elliptical.covariances import definite, diagonals, precisions
from peakmeans.methods.elliptical.sums import ScattersOf, ScatterSums, each
from peakmeans.methods.loop import Geometry, Iteration, State, iterate
from peakmeans.statistics.sample import Sample
from peakmeans.statistics.totals import Totals

#: The sample is converged this much further than the stopping rule asks, since its steps are cheap.
SAMPLE_TIGHTNESS = 0.01
#: The most steps on the sample between two passes; and how many corrected updates may fail before all are plain.
MAX_SAMPLE_STEPS, MAX_FAILURES = 200, 2
#: No variance is less than this share of its feature's, so that a cluster of equal rows still has a size.
LEAST_VARIANCE = 1e-20


class Clusters(NamedTuple):
    """In the metric's space."""

    centers: NDArray
    covariances: NDArray
    #: They add up to 1.
    weights: NDArray

    @classmethod
    def of(cls, state: State) -> Clusters:
        return cls(state.centers, state.variables["covariances"], state.variables["weights"])

    def put(self, state: State) -> State:
        state.centers = self.centers
        state.variables |= {"covariances": self.covariances, "weights": self.weights}
        return state


@dataclass(frozen=True, eq=False)
class Family(ABC):
    """What a method makes of the sums, and how it measures a row."""

    geometry: Geometry
    #: A typical spread of each feature, above 0.
    scales: NDArray

    @property
    def diagonal(self) -> bool:
        return False

    @abstractmethod
    def ellipsoids(self, clusters: Clusters) -> Ellipsoids: ...

    @abstractmethod
    def has_settled(self, before: Clusters, after: Clusters, gain: float, tol: float) -> bool:
        """The stopping rule, for a step and the fall in the objective that the step before it gave."""

    def constrained(self, covariances: NDArray, weights: NDArray) -> NDArray:
        """The covariances that the method allows, from those of the rows. It may change them in place."""
        variances = diagonals(covariances)
        np.maximum(variances, LEAST_VARIANCE * self.scales**2, out=variances)
        return definite(covariances)

    def have_merged(self, clusters: Clusters) -> bool:
        """Whether two clusters coincide, in a method that has this fault."""
        return False

    def objective(self, sums: ScatterSums) -> float:
        return sums.objective

    def update(self, sums: ScatterSums) -> Clusters:
        means, covariances = sums.moments()
        weights = np.maximum(sums.weights / (sums.weights.sum() or 1), np.finfo(float).eps)
        weights /= weights.sum()
        if (empty := sums.weights <= 0).any():  # With the others' mean shape, such a cluster may yet gain rows.
            covariances[empty] = (covariances * each(weights, covariances)).sum(axis=0)
        return Clusters(self.geometry.snap(means), self.constrained(covariances, weights), weights)


class Alternation(Iteration):
    """The textbook loop: memberships from the clusters, and clusters from the memberships, in one pass.

    The state's variables hold "covariances", "weights", and "previous": the objective before the last update.
    """

    def __init__(self, family: Family, tol: float) -> None:
        super().__init__(family.geometry)
        self.family, self.tol = family, tol
        #: The update that `step` found. The loop moves only the centres, so the next evaluation takes the rest.
        self.next: Clusters | None = None
        self.objective: float = np.inf

    def evaluate(self, state: State, last: bool) -> Plan[Totals]:
        if self.next is not None:
            state.variables["previous"] = self.objective
            self.next.put(state)
        self.before_pass(state)
        self.clusters, self.next = Clusters.of(state), None
        self.sums = sums = yield from self._sums(self.family.ellipsoids(self.clusters), last)
        self.objective = self.family.objective(sums)
        self.gain = state.variables.get("previous", np.inf) - self.objective
        state.hard_totals = None if sums.hard is None else Totals(state.centers, *sums.hard)
        return Totals(state.centers, sums.residuals, sums.weights, np.zeros(len(sums.weights)), self.objective)

    def step(self, totals: Totals) -> Plan[NDArray]:
        yield from ()
        self.next = self.family.update(self.sums)
        return self.next.centers

    def rule(self, totals: Totals, steps: NDArray) -> bool:
        assert self.next is not None
        return self.family.has_settled(self.clusters, self.next, self.gain, self.tol)

    def _sums(self, ellipsoids: Ellipsoids, last: bool) -> Plan[ScatterSums]:
        return (yield ScattersOf(ellipsoids, label=last))


class _OnSample(Alternation):
    """With a `gap`, the sums are S + T₀ − S₀, where S is the sample's, T all rows', and 0 marks the last pass."""

    def __init__(self, family: Family, tol: float, gap: ScatterSums | None, scale: float) -> None:
        super().__init__(family, tol)
        self.gap, self.scale, self.failed = gap, scale, False

    def _sums(self, ellipsoids: Ellipsoids, last: bool) -> Plan[ScatterSums]:
        own = yield ScattersOf(ellipsoids)
        if self.gap is None:
            return own
        gap = self.gap.about(ellipsoids.centers)
        cost = float((precisions(ellipsoids.factors) * gap.scatters).sum() + (ellipsoids.offsets * gap.weights).sum())
        sums = replace(gap, objective=cost if ellipsoids.m else cost / 2).plus(own, self.scale)
        self.failed = bool(sums.weights.min() < 0)
        return sums

    def rule(self, totals: Totals, steps: NDArray) -> bool:
        return self.failed or super().rule(totals, steps)


class Settled(NamedTuple):
    clusters: Clusters
    #: At those clusters.
    sums: ScatterSums
    steps: int
    #: The correction left a cluster with a negative weight.
    failed: bool


def settle(
    sample: Sample,
    clusters: Clusters,
    family: Family,
    tol: float,
    max_steps: int,
    gap: ScatterSums | None = None,
    scale: float = 1.0,
) -> Settled:
    """Iterate on the sample, whose sums count `scale` times beside a `gap`."""
    iteration, state = _OnSample(family, tol, gap, scale), clusters.put(State(clusters.centers))
    plans.run(sample.dataset, iterate(state, iteration, iteration.rule, max_steps, look_ahead=True))
    return Settled(iteration.clusters, iteration.sums, state.n_iter + 1, iteration.failed)


class Corrected(Alternation):
    """After each pass, converge on the sample with its sums corrected to those of all rows.

    Such an update stands if the next pass shows that it lowered the objective. Otherwise the plain step replaces it.
    The state's variables also hold that step as "plain", the centres before it as "origin", the "steps" taken on the
    sample, and the count of "failures".
    """

    def __init__(self, family: Family, tol: float, sample: Sample, budget: Budget) -> None:
        super().__init__(family, tol)
        self.sample, self.budget = sample, budget

    def evaluate(self, state: State, last: bool) -> Plan[Totals]:
        variables = state.variables
        # Any pass after the first may be the last, and then it must give the sums of each label.
        totals = yield from super().evaluate(state, state.n_iter > 0)
        plain, origin = variables.pop("plain", None), variables.pop("origin", None)
        if plain is None or self.gain >= -4 * np.finfo(self.geometry.dtype).eps * abs(self.objective):
            return totals
        variables["failures"] = variables.get("failures", 0) + 1
        state.redo_update(origin, Clusters(*plain).put(state).centers)
        return (yield from super().evaluate(state, True))

    def accelerate(self, state: State, totals: Totals, stepped: NDArray) -> NDArray:
        variables, plain, sample = state.variables, self.next, self.sample
        allowed = min(self.budget.steps_left(variables["steps"]), MAX_SAMPLE_STEPS)
        if plain is None or sample.complete or allowed < 4 or variables.get("failures", 0) >= MAX_FAILURES:
            return stepped
        own = sample.dataset.reduce(ScattersOf(self.family.ellipsoids(self.clusters)))
        scale = self.sums.weight / own.weight
        gap = self.sums.plus(own, -scale)
        found = settle(sample, plain, self.family, SAMPLE_TIGHTNESS * self.tol, allowed, gap, scale)
        variables["steps"] += found.steps + 1
        if not found.failed:
            variables |= {"plain": list(plain), "origin": state.centers}
            self.next = plain = found.clusters
        return plain.centers

    def is_out_of_budget(self, state: State) -> bool:
        variables = state.variables
        return self.budget.is_out_of_budget(variables["steps"], state.n_iter + variables.get("failures", 0))
