"""One estimator from one start."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from peakmeans.algorithms.loop import Run, iterate
from peakmeans.engine.job import Together
from peakmeans.engine.plans import Plan
from peakmeans.init.auto import Auto, best_on_sample, geometry_of, reconsider, search_rows
from peakmeans.init.base import Opening, Start
from peakmeans.statistics.farthest import FarthestRows
from peakmeans.statistics.sample import Sample
from peakmeans.statistics.survey import Survey
from peakmeans.statistics.totals import HardSums, SumsOf, Totals

if TYPE_CHECKING:
    from peakmeans.estimators.base import Clusterer

FAR_ROWS, MAX_REVIEWS = 1024, 3
#: The history keeps the centres' path where they are at most this many values.
MAX_PATH_VALUES = 4096


class Attempt:
    def __init__(
        self,
        model: Clusterer,
        survey: Survey,
        start: Start,
        opening: Opening,
        seed: int,
        slot: tuple[int, int],
    ) -> None:
        self.model, self.survey, self.seed = model, survey, seed
        #: Its number among the attempts that share the passes, and their count.
        self.slot = slot
        self.geometry, self.automatic, self.start_name = (
            geometry_of(survey),
            isinstance(start, Auto),
            opening.name,
        )
        self.start_centers = self.geometry.snap(survey.space.project(opening.centers))
        self.run = Run(self.start_centers)
        #: The fuzziness in use; None for K-means.
        self.m: float | None = None
        #: Whether to stop early, because the fit will be made again with other settings.
        self.is_futile: Callable[[], bool] = lambda: False
        #: Called with the run before each pass, for a checkpoint.
        self.before_pass: Callable[[Run], None] = lambda run: None

    @property
    def objective(self) -> float:
        assert self.run.totals is not None
        return self.run.totals.objective

    @cached_property
    def hard_centers(self) -> NDArray:
        """The sample's K-means centres."""
        if self.automatic:
            return self.start_centers
        return best_on_sample(self.survey, len(self.start_centers), self.seed).centers

    @property
    def search_sample(self) -> Sample:
        return search_rows(self.survey.projected_sample, len(self.start_centers))

    def plan(self) -> Plan[None]:
        """Iterate from the start. The first pass of an automatic one also looks for what the sample missed."""
        sample = self.survey.projected_sample
        loop = self._loop(sample)
        statistic = next(loop)
        for _ in range(MAX_REVIEWS if self.automatic and not sample.complete else 0):
            farthest = FarthestRows(self.start_centers, min(FAR_ROWS, len(sample) // 8))
            # K-means' own first statistic is the hard sums.
            hard = [] if isinstance(statistic, SumsOf) else [HardSums(self.start_centers)]
            pieces, *answers = yield Together([farthest, statistic, *hard], statistic.name)
            answer, sums = answers[0], answers[-1]
            better = reconsider(self.survey, Totals(self.start_centers, *sums), farthest.finish(pieces), self.seed)
            if better is None:
                break
            rows, self.start_centers = better
            loop = self._loop(rows)
            statistic = next(loop)
        else:
            answer = yield statistic
        try:
            while True:
                answer = yield loop.send(answer)
        except StopIteration:
            return

    def _loop(self, rows: Sample) -> Plan[Run]:
        self.run = Run(self.start_centers)
        self.run.centers = self.model._first_centers(self, rows)
        return self.carry_on()

    def carry_on(self) -> Plan[Run]:
        """Iterate from `run` as it stands."""
        method, rule, look_ahead = self.model._method(self)
        method.before_pass = self.before_pass

        def stop(totals: Totals, steps: NDArray) -> bool:
            return self.is_futile() or rule(totals, steps)

        return iterate(self.run, method, stop, self.model.max_iter, look_ahead, self._record)

    def _record(self, run: Run, totals: Totals, shift: float) -> None:
        space = self.survey.space
        entry: dict[str, Any] = {
            "iteration": run.n_iter,
            "objective": totals.objective * space.objective_scale,
            "exact": totals.exact,
            "shift": shift,
            "passes": self.survey.data.passes,
        }
        if run.centers.size <= MAX_PATH_VALUES:
            entry["centers"] = run.centers
        run.history.append(entry)
        if self.model.verbose:
            print(
                "iteration {iteration}: objective {objective:.8g}, shift {shift:.3g}, {passes} passes".format(**entry)
            )
