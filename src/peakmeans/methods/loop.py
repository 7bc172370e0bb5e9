"""The one iteration loop, for all rows and for the sample."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.plans import Plan
from peakmeans.features.survey import Survey
from peakmeans.statistics.totals import Totals


@dataclass
class State:
    """A fit in progress. Saved just before a pass, it is enough to resume from."""

    centers: NDArray
    n_iter: int = 0
    #: The last update met the stopping rule.
    settled: bool = False
    converged: bool = False
    #: What the iteration carries from one pass to the next: numbers, arrays and lists of them.
    variables: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)
    #: At the final centres.
    totals: Totals | None = None
    hard_totals: Totals | None = None

    def redo_update(self, origin: NDArray, centers: NDArray) -> None:
        """Replace the last update, which set out from `origin`."""
        self.centers, entry = centers, self.history[-1]
        entry["shift"] = float(((centers - origin) ** 2).sum())
        if "centers" in entry:
            entry["centers"] = centers


@dataclass(frozen=True)
class Geometry:
    """Where centres may lie: at values that the data's dtype can hold, and for the cosine metric on the unit sphere."""

    dtype: np.dtype
    spherical: bool = False

    @classmethod
    def of(cls, survey: Survey) -> Geometry:
        return cls(survey.data.source.dtype, survey.space.spherical)

    def snap(self, points: NDArray) -> NDArray:
        """The nearest places where centres may lie, in float64."""
        if self.spherical:
            lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
            points = points / np.where(lengths > 0, lengths, 1)[:, None]
        return points if self.dtype == np.float64 else points.astype(self.dtype).astype(np.float64)


#: Whether a step is small enough to stop, given the totals before it and its squared length for each centre.
Rule = Callable[[Totals, NDArray], bool]
#: Told of each update once it is made: the objective before it, whether that is exact, and Σ‖Δv‖².
Record = Callable[[float, bool, float], None]


def shift_rule(threshold: float, geometry: Geometry) -> Rule:
    """Σ‖Δv‖² ≤ threshold; or the step is mere rounding, which is what "no label changed" comes to."""
    # Sums are float64, so float32 centres come to rest exactly, unless they are scaled to length 1.
    rounding = 1e-14 if geometry.spherical and geometry.dtype == np.float32 else 1e-30

    def met(totals: Totals, steps: NDArray) -> bool:
        if steps.sum() <= threshold:
            return True
        squares = np.einsum("ij,ij->i", totals.centers, totals.centers)
        noise = 1e-26 * totals.objective / totals.weights.sum()
        if (steps > rounding * squares + noise).any():
            return False
        # Feature by feature too, or the rounding of one large feature would excuse real steps in the others.
        moves = geometry.snap(totals.means()) - totals.centers
        return geometry.spherical or bool((moves**2 <= rounding * totals.centers**2 + noise).all())

    return met


def gain_rule(share: float) -> Rule:
    """The step lowers the objective by less than this share of it."""
    return lambda totals, steps: bool(steps.dot(totals.weights) <= share * totals.objective)


class Iteration(ABC):
    """An algorithm: the statistics that it needs at given centres, and the update from their totals."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        #: Called before each pass, at which point the state can be saved and resumed.
        self.before_pass: Callable[[State], None] = lambda state: None

    def approach(self, state: State, max_iter: int, record: Record) -> Plan[None]:
        """Cheaper updates of the algorithm's own, which come before the loop and count towards `max_iter`."""
        yield from ()

    @abstractmethod
    def evaluate(self, state: State, last: bool) -> Plan[Totals]:
        """The totals at `state.centers`. They must be exact if this may be the `last` evaluation."""

    def step(self, totals: Totals) -> Plan[NDArray]:
        """The textbook update."""
        yield from ()
        return self.geometry.snap(totals.means())

    def accelerate(self, state: State, totals: Totals, stepped: NDArray) -> NDArray:
        """The next centres: `stepped`, the textbook update, unless the algorithm knows better ones."""
        return stepped

    def is_out_of_budget(self, state: State) -> bool:
        """Whether the fit must end now, though it has not converged."""
        return False

    def can_end(self, state: State, totals: Totals) -> bool:
        """Whether the last evaluation gave all that a finished fit reports."""
        return totals.exact


def iterate(
    state: State,
    iteration: Iteration,
    rule: Rule,
    max_iter: int,
    look_ahead: bool = False,
    record: Record | None = None,
) -> Plan[State]:
    """Update the centres until the rule is met, then evaluate them.

    With `look_ahead`, stop at centres whose *next* step would meet the rule, which saves the last evaluation.
    """
    yield from iteration.approach(state, max_iter, record or (lambda *_: None))
    while True:
        spent = state.n_iter >= max_iter or iteration.is_out_of_budget(state)
        state.totals = totals = yield from iteration.evaluate(state, state.settled or spent)
        if not look_ahead and (state.settled or spent):
            state.converged = state.settled
            return state
        stepped = yield from iteration.step(totals)
        moves = stepped - state.centers
        state.settled = rule(totals, np.einsum("ij,ij->i", moves, moves))
        if look_ahead and state.n_iter and (state.settled or spent) and iteration.can_end(state, totals):
            state.converged = state.settled
            return state
        before, state.centers = (
            state.centers,
            stepped if state.settled else iteration.accelerate(state, totals, stepped),
        )
        state.n_iter += 1
        if record is not None:
            record(totals.objective, totals.exact, float(((state.centers - before) ** 2).sum()))
