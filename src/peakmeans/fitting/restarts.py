"""Taking a restart from its initial centres to its end, for any method."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import NDArray

from peakmeans.engine.job import Together
from peakmeans.engine.plans import Plan
from peakmeans.methods.kmeans.rivals import better_rival
from peakmeans.methods.kmeans.search import reconsider
from peakmeans.methods.loop import State, iterate
from peakmeans.methods.method import Method, Restart
from peakmeans.statistics.lowest import FarthestRows
from peakmeans.statistics.sample import Sample
from peakmeans.statistics.totals import HardSums, Totals

#: The last review only checks what the one before it proposed.
FAR_ROWS, MAX_REVIEWS = 1024, 4
#: The history keeps the centres' path where they are at most this many values.
MAX_PATH_VALUES = 4096


@dataclass(frozen=True)
class Driver:
    """Makes the plans that run a method's restarts, and keeps their history."""

    method: Method
    verbose: int = 0

    def from_start(self, restart: Restart) -> Plan[None]:
        """The first pass of an automatic start also finds the farthest rows, which the sample may have missed.

        It measures the start's rivals too. If either calls for other initial centres, the restart begins again.
        """
        survey, sample = restart.survey, restart.survey.projected_sample
        loop, rows = self._begin(restart, sample), sample
        statistic = next(loop)
        reviewed = restart.automatic and not sample.complete and not self.method.chose_start(restart)
        for reviews_left in reversed(range(MAX_REVIEWS if reviewed else 0)):
            centers = restart.initial_centers
            farthest = FarthestRows(centers, min(FAR_ROWS, len(sample) // 8))
            hard = [] if self.method.hard else [HardSums(centers)]
            rivals, restart.rivals = restart.rivals if self.method.hard else (), ()
            pieces, total, *sums = yield Together([farthest, statistic, *hard, *map(HardSums, rivals)], statistic.name)
            own = Totals(centers, *(sums.pop(0) if hard else total))
            winner = better_rival(own, rivals, sums, restart.geometry)
            # A review that all rows have refuted would only propose the same again.
            ended = not reviews_left or (winner is not None and rows is not sample)
            better = None if ended else reconsider(survey, own, farthest.finish(pieces), restart.seed)
            if better is None:
                if winner is not None:
                    restart.initial_centers = winner
                    loop = self._begin(restart, sample)
                    total = yield next(loop)
                break
            rows, restart.initial_centers = better
            loop = self._begin(restart, rows)
            statistic = next(loop)
            # The review judges by the sample too, so its centres must beat the best that all rows have shown.
            restart.rivals = [centers if winner is None else winner]
        if not reviewed:
            total = yield statistic
        try:
            while True:
                total = yield loop.send(total)
        except StopIteration:
            return

    def from_state(self, restart: Restart) -> Plan[State]:
        """Iterate from `restart.state` as it stands."""
        iteration, rule, look_ahead = self.method.loop(restart)
        iteration.before_pass = restart.before_pass

        def stop(totals: Totals, steps: NDArray) -> bool:
            return restart.is_futile() or rule(totals, steps)

        record = partial(self._record, restart)
        return iterate(restart.state, iteration, stop, self.method.max_iter, look_ahead, record)

    def _begin(self, restart: Restart, sample: Sample) -> Plan[State]:
        restart.state = State(restart.initial_centers)
        restart.state.centers = self.method.first_centers(restart, sample)
        return self.from_state(restart)

    def _record(self, restart: Restart, objective: float, exact: bool, shift: float) -> None:
        state, survey = restart.state, restart.survey
        entry: dict[str, Any] = {
            "iteration": state.n_iter,
            "objective": objective * survey.space.objective_scale,
            "exact": exact,
            "shift": shift,
            "passes": survey.data.passes,
        }
        if state.centers.size <= MAX_PATH_VALUES:
            entry["centers"] = state.centers
        state.history.append(entry)
        if self.verbose:
            print(
                "iteration {iteration}: objective {objective:.8g}, shift {shift:.3g}, {passes} passes".format(**entry)
            )
