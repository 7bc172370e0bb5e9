"""K-means: Lloyd's iteration, plain and accelerated by skipping rows that cannot change cluster."""

import uuid
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.plans import Plan
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.gaps import marked
from peakmeans.methods.kmeans.bounds import BoundedSums
from peakmeans.methods.kmeans.margins import Anchor, AnchorSums, BoundaryMoves, margins_of, reach
from peakmeans.methods.loop import Geometry, Iteration, State
from peakmeans.statistics.lowest import FarthestRows
from peakmeans.statistics.sample import Sample
from peakmeans.statistics.totals import HardSums, Totals

#: The least and greatest share of the rows to keep as boundary rows; and the bytes to aim for, and never to exceed.
BOUNDARY_SHARES, BOUNDARY_BYTES = (0.08, 0.35), (2**22, 160 * 2**20)
#: Past the cut, the rows that were not kept are assumed to stay until this share of the kept ones has moved.
MAX_MOVED_SHARE = 0.2
#: Steps may be lengthened by this factor. Any under 2 still lowers the objective.
OVER_RELAXATION = 1.8
#: Keeping a row's bounds costs about this many multiply-adds.
BOUNDS_COST, BOUNDS_COST_PER_FEATURE = 1000, 80


class Lloyd(Iteration):
    """The textbook loop: one pass for each iteration."""

    def evaluate(self, state: State, last: bool) -> Plan[Totals]:
        self.before_pass(state)
        return Totals(state.centers, *(yield HardSums(state.centers)))

    def step(self, totals: Totals) -> Plan[NDArray]:
        if totals.weights.min() <= 0:
            totals = yield from _refill(totals)
        return self.geometry.snap(totals.means())


def _refill(totals: Totals) -> Plan[Totals]:
    """Move the rows farthest from their centres into the empty clusters."""
    empty = np.flatnonzero(totals.weights <= 0)
    farthest = FarthestRows(totals.centers, len(empty))
    rows = farthest.finish((yield farthest))
    rows = rows.at(np.flatnonzero(rows.keys < 0))
    centers, values, weights = Centers(totals.centers), marked(rows.values), frozen(rows.weights)
    left = totals.plus(centers.hard_sums(values, weights), -1)
    return left.plus(centers.hard_sums(values, weights, empty[: len(values)].astype(np.int32)))


def boundary_share(n_rows: int, n_features: int, n_runs: int) -> float:
    usual, most = (nbytes / (n_rows * n_runs * (4 * n_features + 4)) for nbytes in BOUNDARY_BYTES)
    return min(float(np.clip(usual, *BOUNDARY_SHARES)), most)


class BoundaryLloyd(Lloyd):
    """Lloyd's iterates from few passes.

    A pass *anchors* the fit: workers keep the rows whose margin is under a cut. Until the centres have drifted that
    far from the anchor, no other row can change cluster, and an iteration needs only the kept rows.
    While the steps are still longer than the cut, passes skip distances with bounds instead.

    With `overshoot` the iterates need not be Lloyd's: they may go past the cut, and the next pass verifies.

    It keeps these between passes: "cut"; "margins", quantiles of the sample's margins; "reach", the most that the last
    step can have shrunk a margin; "still", the share of centres that it did not move; and "step", the step itself.
    """

    def __init__(self, geometry: Geometry, sample: Sample, share: float, slot: Hashable, overshoot: bool) -> None:
        super().__init__(geometry)
        self.sample, self.share, self.slot, self.overshoot = sample, share, slot, overshoot
        self._anchored: tuple[Anchor, Totals] | None = None
        self._moved_share = 0.0

    def evaluate(self, state: State, last: bool) -> Plan[Totals]:
        if self._anchored is not None:
            anchor, base = self._anchored
            drift = reach(base.centers, state.centers).max()
            if drift < anchor.cut or (self.overshoot and not last and self._moved_share < MAX_MOVED_SHARE):
                change, n_moved = yield BoundaryMoves(anchor, state.centers, self.share)
                moved = base.plus(change)
                emptied = moved.weights <= 1e-12 * base.weights  # All that they have left is rounding.
                moved.residuals[emptied] = moved.weights[emptied] = 0
                self._moved_share = n_moved / (self.share * base.counts.sum())
                totals = moved.about(state.centers)
                totals.exact = bool(drift < anchor.cut)
                if totals.exact or totals.weights.min() > 0:
                    return totals
        self._anchored, self._moved_share = None, 0.0
        self.before_pass(state)
        self._measure_margins(state)
        within_cut = state.variables.get("reach", np.inf) < state.variables["cut"]
        if within_cut and not self.sample.complete and (self.overshoot or not last):
            anchor = Anchor(Centers(state.centers), state.variables["cut"], self.slot, uuid.uuid4().hex)
            self._anchored = anchor, Totals(state.centers, *(yield AnchorSums(anchor)))
            return self._anchored[1]
        statistic = BoundedSums(state.centers, self.slot) if self._bounds_pay(state) else HardSums(state.centers)
        return Totals(state.centers, *(yield statistic))

    def accelerate(self, state: State, totals: Totals, stepped: NDArray) -> NDArray:
        if not self.overshoot:
            state.variables["reach"] = float(reach(state.centers, stepped).max())
            state.variables["still"] = float((stepped == state.centers).all(axis=1).mean())
            return stepped
        # Steps that keep one direction mark a long shallow valley, and are lengthened.
        before, step = state.variables.get("step"), stepped - state.centers
        state.variables["step"] = step
        if before is None or totals.weights.min() <= 0 or np.einsum("ij,ij->", before, step) <= 0:
            return stepped
        return self.geometry.snap(state.centers + OVER_RELAXATION * step)

    def _measure_margins(self, state: State) -> None:
        """Estimate the cut from the sample's margins: at iterations 1, 2, 4, …, and before any pass that may anchor."""
        variables, (k, d) = state.variables, state.centers.shape
        if self.overshoot:
            variables["reach"] = 0.0
        variables.setdefault("cut", 0.0)
        if (
            k == 1
            or "reach" not in variables
            or (self.sample.complete and (self.overshoot or k * (d + 4) < BOUNDS_COST))
        ):
            return
        if self.overshoot or state.n_iter.bit_count() == 1 or variables["reach"] < variables["cut"]:
            head = self.sample.head(max(1024, int(64 / self.share))).block.values
            margins = np.sort(margins_of(Centers(state.centers).nearest(head, scaled=False), d))
            # Just under the quantile, so that a mass of equal rows at it stays out.
            variables["cut"] = float(margins[int(self.share * len(margins))]) * (1 - 1e-4)
            variables["margins"] = margins[:: max(1, len(margins) // 32)]

    def _bounds_pay(self, state: State) -> bool:
        if "margins" not in state.variables:
            return False
        # Bounds loosen with each step, so a row is skipped only if its margin exceeds about two steps.
        skipped = max(
            (state.variables["margins"] > 2 * state.variables["reach"]).mean(), state.variables.get("still", 0.0)
        )
        k, d = state.centers.shape
        return bool(skipped * k * (d + 4) > BOUNDS_COST + BOUNDS_COST_PER_FEATURE * d)
