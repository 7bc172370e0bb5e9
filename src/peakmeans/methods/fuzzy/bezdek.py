"""Fuzzy c-means: Bezdek's iteration, plain and corrected from the sample."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine import plans
from peakmeans.engine.job import Statistic, Together
from peakmeans.engine.plans import Plan
from peakmeans.methods.budget import Budget
from peakmeans.methods.fuzzy.sums import FuzzySums, MembershipChange
from peakmeans.methods.loop import Geometry, Iteration, Rule, State, iterate
from peakmeans.statistics.sample import Sample
from peakmeans.statistics.totals import HardSums, Totals

#: Steps before momentum begins; and steps in a row of mere rounding, after which an iteration on the sample stops.
PLAIN_STEPS, IDLE_STEPS = 6, 4
#: The fewest and the most steps that the sample may be allowed between two passes.
MIN_SAMPLE_STEPS, MAX_SAMPLE_STEPS = 12, 400
#: The sample's correction is interpolated from this many passes, and extrapolated at most this many times as far.
REMEMBERED_PASSES, MAX_EXTRAPOLATION = 4, 2.0
#: A fit is slow if it has not converged after this many passes and this many steps, those on the sample included.
PATIENT_PASSES, PATIENT_STEPS = 6, 80
#: It ends when this many steps, over two passes or more, gain less than this share of the objective.
FLAT_STEPS, FLAT_GAIN = 20, 1e-5
#: A `tol` under the default lowers that share in proportion, until it is lost in rounding and no longer applies.
FLAT_GAIN_PER_TOL = 1e3

#: Gives a statistic at any centres.
AtCenters = Callable[[NDArray], Statistic[Any]]


class Bezdek(Iteration):
    """The textbook loop: one pass for each iteration.

    With `compare`, each pass also measures `change`: Σ|ΔU| since the pass before.
    """

    def __init__(self, geometry: Geometry, m: float, compare: bool = False) -> None:
        super().__init__(geometry)
        self.m, self.compare, self.change = m, compare, np.inf
        #: A method that weighs the rows in another way puts its own sums here.
        self.sums: AtCenters = partial(FuzzySums, m=m)
        #: More to take in each pass that may be the last. The totals go to `state.variables`, under these names.
        self.closing: dict[str, AtCenters] = {}

    def evaluate(self, state: State, last: bool) -> Plan[Totals]:
        self.before_pass(state)
        wanted: dict[str, Statistic[Any]] = {"fuzzy": self.sums(state.centers)}
        if last:
            wanted["hard"] = HardSums(state.centers)
            wanted |= {name: statistic(state.centers) for name, statistic in self.closing.items()}
        if self.compare and "previous" in state.variables:
            wanted["change"] = MembershipChange(state.variables["previous"], state.centers, self.m)
        found = dict(zip(wanted, (yield Together(list(wanted.values()))), strict=True))
        state.variables.update((name, found[name]) for name in self.closing if last)
        self.change = found["change"].total if "change" in found else np.inf
        state.hard_totals = Totals(state.centers, *found["hard"]) if last else None
        if self.compare:
            state.variables["previous"] = state.centers
        return Totals(state.centers, *found["fuzzy"])


def _streak(streak: int, course: NDArray, step: NDArray) -> int:
    """How many steps in a row have made an acute angle with `course`, the direction of travel."""
    return streak + 1 if np.einsum("ij,ij->", course, step) > 0 else 0


def _with_momentum(stepped: NDArray, course: NDArray, streak: int, geometry: Geometry) -> NDArray:
    """Nesterov's momentum: go on past a plain step, and the further the longer the streak."""
    return stepped if streak < 1 else geometry.snap(stepped + streak / (streak + 3) * course)


class _OnSample(Iteration):
    """Bezdek's iteration with Nesterov's momentum, dropped whenever a step turns against it."""

    def __init__(self, geometry: Geometry, sums: AtCenters) -> None:
        super().__init__(geometry)
        self.sums, self._streak = sums, 0
        self._last: NDArray | None = None

    def evaluate(self, state: State, last: bool) -> Plan[Totals]:
        return Totals(state.centers, *(yield self.sums(state.centers)))

    def accelerate(self, state: State, totals: Totals, stepped: NDArray) -> NDArray:
        course, self._last = stepped - (state.centers if self._last is None else self._last), stepped
        self._streak = _streak(self._streak, course, stepped - state.centers)
        # The first steps are plain ones, so that the start still decides which optimum is reached.
        return _with_momentum(stepped, course, min(self._streak, state.n_iter - PLAIN_STEPS), self.geometry)


class _Corrected(_OnSample):
    """Bezdek's iteration with S(V) + T(V₀) − S(V₀) for totals, where S is the sample's and T all rows'.

    `gaps` holds T − S from the last few passes, V₀ first. The others tell how the gap changes between them.
    """

    def __init__(self, geometry: Geometry, sums: AtCenters, gaps: list[Totals], scale: float) -> None:
        super().__init__(geometry, sums)
        self.gaps, self.scale, self.failed = gaps, scale, False
        self._origin = gaps[0].centers
        self._changes = [gap.about(self._origin).plus(gaps[0], -1) for gap in gaps[1:]]
        spans = np.array([gap.centers - self._origin for gap in gaps[1:]]).reshape(-1, self._origin.size)
        lengths = np.sqrt((spans * spans).sum(axis=1))[:, None] + 1e-300
        directions = spans / lengths
        # A ridge, because passes that lie almost on one line say little about any other direction.
        overlaps = np.einsum("ik,jk->ij", directions, directions) + 0.01 * np.eye(len(spans))
        self._blend = np.einsum("ij,jk->ik", np.linalg.inv(overlaps), directions) / lengths

    def evaluate(self, state: State, last: bool) -> Plan[Totals]:
        own = yield self.sums(state.centers)
        gap, shares = self.gaps[0], np.einsum("ik,k->i", self._blend, (state.centers - self._origin).ravel())
        for change, share in zip(self._changes, shares.clip(-MAX_EXTRAPOLATION, MAX_EXTRAPOLATION), strict=True):
            gap = gap.plus(change, share)
        totals = gap.about(state.centers).plus(own, self.scale)
        self.failed |= bool(totals.weights.min() <= 0)
        return totals


def _iterate_on(sample: Sample, centers: NDArray, iteration: Iteration, rule: Rule, max_steps: int) -> State:
    """Iterate until the rule is met, or the steps have stopped shrinking at the size of rounding errors."""
    rounding = (4 * float(np.finfo(iteration.geometry.dtype).eps)) ** 2 * np.einsum("ij,ij->", centers, centers)
    shortest, idle = np.inf, 0

    def stop(totals: Totals, steps: NDArray) -> bool:
        nonlocal shortest, idle
        length = steps.sum()
        idle = idle + 1 if shortest <= length <= rounding else 0
        shortest = min(shortest, length)
        return idle >= IDLE_STEPS or rule(totals, steps)

    return plans.run(sample.dataset, iterate(State(centers), iteration, stop, max_steps, look_ahead=True))


def converge_on(sample: Sample, centers: NDArray, m: float, geometry: Geometry, rule: Rule, max_steps: int) -> State:
    return _iterate_on(sample, centers, _OnSample(geometry, partial(FuzzySums, m=m)), rule, max_steps)


class CorrectedBezdek(Bezdek):
    """After each pass, converge on the sample with its totals corrected to those of all rows.

    Once the sample has used its part of the budget, the passes themselves go on with momentum.

    It keeps these between passes, and checkpoints store them by name:

    - "gaps": the totals of all rows minus the sample's, at the centres of the last few passes;
    - "origin", "plain": the centres before the last update, and the textbook step from them;
    - "promised": the objective that the textbook step is sure to reach, which an accelerated update must match;
    - "tries": how often the last update has failed to match it;
    - "length", "longest": the steps that the sample last took between two passes, and the most that it may take;
    - "steps", "passes", "spent": the work so far, and whether that exhausts the budget;
    - "streak": the passes in a row that kept one direction, once they use momentum;
    - "progress": the work and the objective at recent passes.
    """

    def __init__(
        self,
        geometry: Geometry,
        m: float,
        compare: bool,
        sample: Sample,
        weight: float,
        sample_rule: Rule,
        budget: Budget,
    ) -> None:
        super().__init__(geometry, m, compare)
        self.sample, self.sample_rule, self.budget = sample, sample_rule, budget
        self.scale = weight / sample.row_weights.sum()

    def evaluate(self, state: State, last: bool) -> Plan[Totals]:
        variables = state.variables
        while True:
            uses_sample = self._steps_allowed(state) > 0
            # A pass after steps on the sample may be the last, so it takes the hard totals too. With momentum there
            # are many passes, and that would cost too much.
            totals = yield from super().evaluate(state, last or (state.n_iter > 0 and "streak" not in variables))
            variables["passes"] = variables.get("passes", 0) + 1
            accepted = "promised" not in variables or totals.objective <= variables["promised"]
            if uses_sample:
                own = self.sample.dataset.reduce(self.sums(state.centers))
                gaps = list(variables.get("gaps", ()))
                gaps.insert(0 if accepted else 1, asdict(totals.plus(own, -self.scale)) | {"objective": 0.0})
                variables["gaps"] = gaps[:REMEMBERED_PASSES]
            if accepted:
                if variables.pop("promised", None) is not None and not variables["tries"] and "longest" in variables:
                    variables["longest"] = min(2 * variables["longest"], MAX_SAMPLE_STEPS)
                progress = [variables.get("steps", 0) + variables["passes"], totals.objective]
                variables["progress"] = np.vstack([variables.get("progress", np.empty((0, 2)))[-FLAT_STEPS:], progress])
                return totals
            # The accelerated update did worse than a plain step would have. Try once more with fewer steps on the
            # sample, corrected by this pass too; if that fails, take the plain step.
            variables["tries"] += 1
            variables["longest"] = max(MIN_SAMPLE_STEPS, variables.get("length", MAX_SAMPLE_STEPS) // 2)
            origin = variables["origin"] if "origin" in variables else variables["gaps"][0]["centers"]
            state.redo_update(origin, self._solve(state))

    def accelerate(self, state: State, totals: Totals, stepped: NDArray) -> NDArray:
        variables, rounding = state.variables, 1 + 4 * float(np.finfo(self.geometry.dtype).eps) + 1e-13
        before, promised = variables.get("plain", state.centers), totals.about(stepped).objective * rounding
        variables |= {"origin": state.centers, "plain": stepped, "promised": promised, "tries": 0}
        variables["spent"] = self.budget.is_out_of_budget(variables.get("steps", 0), variables["passes"])
        if self._steps_allowed(state):
            return self._solve(state)
        course = stepped - before
        variables["streak"] = (
            _streak(variables["streak"], course, stepped - state.centers) if "streak" in variables else 0
        )
        return _with_momentum(
            stepped,
            course,
            min(variables["streak"], variables.get("steps", 0) + state.n_iter - PLAIN_STEPS),
            self.geometry,
        )

    def is_out_of_budget(self, state: State) -> bool:
        return state.variables.get("spent", False)

    def can_end(self, state: State, totals: Totals) -> bool:
        return state.hard_totals is not None

    def _steps_allowed(self, state: State) -> int:
        """How many steps the sample may take before the next pass; 0 once its budget is nearly used."""
        left = self.budget.steps_left(state.variables.get("steps", 0))
        return min(left, state.variables.get("longest", MAX_SAMPLE_STEPS)) if left >= MIN_SAMPLE_STEPS else 0

    def _solve(self, state: State) -> NDArray:
        """The corrected sample's fixed point, or else the plain step."""
        variables = state.variables
        if variables["tries"] < 2 and (allowed := self._steps_allowed(state)):
            model = _Corrected(self.geometry, self.sums, [Totals(**gap) for gap in variables["gaps"]], self.scale)

            def rule(totals: Totals, steps: NDArray) -> bool:
                return model.failed or self.sample_rule(totals, steps)

            inner = _iterate_on(self.sample, model.gaps[0].centers, model, rule, allowed)
            variables["length"], variables["steps"] = inner.n_iter, variables.get("steps", 0) + inner.n_iter + 2
            if not model.failed and np.isfinite(inner.centers).all():
                return inner.centers
        if "streak" in variables:
            variables["streak"] = 0
        del variables["promised"]
        return variables["plain"]


def start_on(sample: Sample, state: State, sums: AtCenters, geometry: Geometry, rule: Rule, budget: Budget) -> NDArray:
    """Where the sample converges from the centres of `state`, which is charged for the steps."""
    # Leave most of the budget for the corrected steps: these ones also follow the sample's noise.
    allowed = min(budget.steps_left(0) // (1 if sample.complete else 3), MAX_SAMPLE_STEPS)
    if allowed < 1:
        return state.centers
    first = _iterate_on(sample, state.centers, _OnSample(geometry, sums), rule, allowed)
    state.variables["steps"] = first.n_iter + 1
    return first.centers


def has_levelled(state: State, tol: float) -> bool:
    """Whether a slow fit has nothing left to gain.

    Spare centres can drift round a cluster for thousands of steps, and the objective stay all but the same.
    """
    progress, least_gain = state.variables.get("progress"), min(FLAT_GAIN, FLAT_GAIN_PER_TOL * tol)
    if progress is None or state.n_iter < PATIENT_PASSES or progress[-1, 0] < PATIENT_STEPS or least_gain < 1e-7:
        return False
    steps, objective = progress[-1]
    earlier = progress[:-2][progress[:-2, 0] <= steps - FLAT_STEPS]
    return bool(len(earlier) and earlier[-1, 1] - objective < least_gain * objective)
