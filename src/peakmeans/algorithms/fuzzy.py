"""Fuzzy c-means: Bezdek's iteration, plain and corrected from the sample."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.algorithms.loop import Geometry, Method, Rule, Run, iterate
from peakmeans.engine import plans
from peakmeans.engine.job import Statistic, Together
from peakmeans.engine.plans import Plan
from peakmeans.statistics.sample import Sample
from peakmeans.statistics.totals import FuzzySums, HardSums, MembershipChange, Totals

PLAIN_STEPS, MAX_SAMPLE_STEPS = 6, 400
REMEMBERED_PASSES, MAX_EXTRAPOLATION = 4, 2.0


class Bezdek(Method):
    """The textbook loop: one pass for each iteration.

    With `compare`, each pass also measures `change`: Σ|ΔU| since the pass before.
    """

    def __init__(self, geometry: Geometry, m: float, compare: bool = False) -> None:
        super().__init__(geometry)
        self.m, self.compare, self.change = m, compare, np.inf

    def evaluate(self, run: Run, last: bool) -> Plan[Totals]:
        self.before_pass(run)
        wanted: dict[str, Statistic[Any]] = {"fuzzy": FuzzySums(run.centers, self.m)}
        if last:
            wanted["hard"] = HardSums(run.centers)
        if self.compare and "previous" in run.notes:
            wanted["change"] = MembershipChange(run.notes["previous"], run.centers, self.m)
        found = dict(zip(wanted, (yield Together(list(wanted.values()))), strict=True))
        self.change = found.get("change", np.inf)
        run.hard_totals = Totals(run.centers, *found["hard"]) if last else None
        if self.compare:
            run.notes["previous"] = run.centers
        return Totals(run.centers, *found["fuzzy"])


class _OnSample(Method):
    """Bezdek's iteration with Nesterov's momentum, dropped whenever a step turns against it."""

    def __init__(self, geometry: Geometry, m: float) -> None:
        super().__init__(geometry)
        self.m, self._streak = m, 0
        self._last: NDArray | None = None

    def evaluate(self, run: Run, last: bool) -> Plan[Totals]:
        return Totals(run.centers, *(yield FuzzySums(run.centers, self.m)))

    def leap(self, run: Run, totals: Totals, stepped: NDArray) -> NDArray:
        course, self._last = stepped - (run.centers if self._last is None else self._last), stepped
        self._streak = self._streak + 1 if np.einsum("ij,ij->", course, stepped - run.centers) > 0 else 0
        # The first steps are plain ones, so that the start still decides which optimum is reached.
        streak = min(self._streak, run.n_iter - PLAIN_STEPS)
        return stepped if streak < 1 else self.geometry.snap(stepped + streak / (streak + 3) * course)


class _Corrected(_OnSample):
    """Bezdek's iteration with S(V) + T(V₀) − S(V₀) for totals, where S is the sample's and T all rows'.

    `gaps` holds T − S from the last few passes, V₀ first. The others tell how the gap changes between them.
    """

    def __init__(self, geometry: Geometry, m: float, gaps: list[Totals], scale: float) -> None:
        super().__init__(geometry, m)
        self.gaps, self.scale, self.failed = gaps, scale, False
        self._origin = gaps[0].centers
        self._changes = [gap.about(self._origin).plus(gaps[0], -1) for gap in gaps[1:]]
        spans = np.array([gap.centers - self._origin for gap in gaps[1:]]).reshape(-1, self._origin.size)
        lengths = np.sqrt((spans * spans).sum(axis=1))[:, None] + 1e-300
        directions = spans / lengths
        # A ridge, because passes that lie almost on one line say little about any other direction.
        overlaps = np.einsum("ik,jk->ij", directions, directions) + 0.01 * np.eye(len(spans))
        self._blend = np.einsum("ij,jk->ik", np.linalg.inv(overlaps), directions) / lengths

    def evaluate(self, run: Run, last: bool) -> Plan[Totals]:
        own = yield FuzzySums(run.centers, self.m)
        gap, shares = self.gaps[0], np.einsum("ik,k->i", self._blend, (run.centers - self._origin).ravel())
        for change, share in zip(self._changes, shares.clip(-MAX_EXTRAPOLATION, MAX_EXTRAPOLATION), strict=True):
            gap = gap.plus(change, share)
        totals = gap.about(run.centers).plus(own, self.scale)
        self.failed |= bool(totals.weights.min() <= 0)
        return totals


def converge_on(sample: Sample, centers: NDArray, m: float, geometry: Geometry, rule: Rule) -> NDArray:
    run = iterate(Run(centers), _OnSample(geometry, m), rule, MAX_SAMPLE_STEPS, look_ahead=True)
    return plans.run(sample.dataset, run).centers


class CorrectedBezdek(Bezdek):
    """After each pass, converge on the sample with its totals corrected to those of all rows."""

    def __init__(
        self, geometry: Geometry, m: float, compare: bool, sample: Sample, weight: float, sample_rule: Rule
    ) -> None:
        super().__init__(geometry, m, compare)
        self.sample, self.sample_rule = sample, sample_rule
        self.scale = weight / sample.row_weights.sum()

    def evaluate(self, run: Run, last: bool) -> Plan[Totals]:
        notes = run.notes
        while True:
            # Any pass after the first may turn out to be the last.
            totals = yield from super().evaluate(run, last or run.n_iter > 0)
            own = self.sample.dataset.reduce(FuzzySums(run.centers, self.m))
            gap = [run.centers, totals.plus(own, -self.scale).table]
            if "promised" not in notes or totals.objective <= notes["promised"]:
                notes["gaps"] = [gap, *notes.get("gaps", ())][:REMEMBERED_PASSES]
                notes.pop("promised", None)
                return totals
            # The leap did worse than a plain step. Knowing this pass too, try once more; then take the plain step.
            notes["gaps"] = [notes["gaps"][0], gap, *notes["gaps"][1:]][:REMEMBERED_PASSES]
            notes["tries"] += 1
            run.redo_update(notes["gaps"][0][0], self._solve(run))

    def leap(self, run: Run, totals: Totals, stepped: NDArray) -> NDArray:
        rounding = 1 + 4 * float(np.finfo(self.geometry.dtype).eps) + 1e-13
        run.notes |= {"plain": stepped, "promised": totals.about(stepped).objective * rounding, "tries": 0}
        return self._solve(run)

    def _solve(self, run: Run) -> NDArray:
        """The corrected sample's fixed point, or else the plain step."""
        notes = run.notes
        if notes["tries"] < 2:
            model = _Corrected(
                self.geometry, self.m, [Totals(at, table, 0.0) for at, table in notes["gaps"]], self.scale
            )

            def rule(totals: Totals, steps: NDArray) -> bool:
                return model.failed or self.sample_rule(totals, steps)

            inner = iterate(Run(model.gaps[0].centers), model, rule, MAX_SAMPLE_STEPS, look_ahead=True)
            centers = plans.run(self.sample.dataset, inner).centers
            if not model.failed and np.isfinite(centers).all():
                return centers
        del notes["promised"]
        return notes["plain"]
