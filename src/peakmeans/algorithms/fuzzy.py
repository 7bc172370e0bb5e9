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

MAX_SAMPLE_STEPS = 400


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
    """Bezdek's iteration with S(V) + T(V₀) − S(V₀) for totals, where S is the sample's and T all rows'."""

    def __init__(self, geometry: Geometry, m: float, whole: Totals | None = None, scale: float = 1.0) -> None:
        super().__init__(geometry)
        self.m, self.whole, self.scale = m, whole, scale
        self.correction: Totals | None = None
        self.failed = False

    def evaluate(self, run: Run, last: bool) -> Plan[Totals]:
        own = Totals(run.centers, *(yield FuzzySums(run.centers, self.m)))
        if self.whole is None:
            return own
        if self.correction is None:
            self.correction = self.whole.plus(own, -self.scale)
        totals = self.correction.about(run.centers).plus(own, self.scale)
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
        # Any pass after the first may turn out to be the last.
        totals = yield from super().evaluate(run, last or run.n_iter > 0)
        plain, promised = run.notes.pop("plain", None), run.notes.pop("promised", np.inf)
        if not totals.objective <= promised:
            run.centers = plain
            totals = yield from super().evaluate(run, True)
        return totals

    def leap(self, run: Run, totals: Totals, stepped: NDArray) -> NDArray:
        model = _OnSample(self.geometry, self.m, totals, self.scale)
        inner = iterate(
            Run(run.centers),
            model,
            lambda *step: model.failed or self.sample_rule(*step),
            MAX_SAMPLE_STEPS,
            look_ahead=True,
        )
        centers = plans.run(self.sample.dataset, inner).centers
        if model.failed or not np.isfinite(centers).all():
            return stepped
        # The leap stands only if it does as well as the plain step is sure to, up to rounding.
        rounding = 1 + 4 * float(np.finfo(self.geometry.dtype).eps) + 1e-13
        run.notes |= {"plain": stepped, "promised": totals.about(stepped).objective * rounding}
        return centers
