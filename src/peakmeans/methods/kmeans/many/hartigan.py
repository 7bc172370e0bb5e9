"""Steps on shortlists by Hartigan's rule, and then Lloyd's iteration to check the result.

With few rows to a cluster in many dimensions, a row pulls its own centre so close that Lloyd's iteration stalls.
Hartigan's rule allows for that pull, and any of its fixed points is also one of Lloyd's.
"""

import uuid
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine import progress
from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.engine.plans import Plan
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.moving import advance
from peakmeans.kernels.rounded import Index, Rounded
from peakmeans.methods.kmeans.lloyd import Lloyd
from peakmeans.methods.kmeans.many.relocation import far_additions, relocate, split_additions
from peakmeans.methods.kmeans.many.start import INT16_COST, MOST_EXCESS, TRIAL_ROWS, Rounding, trusted_index
from peakmeans.methods.kmeans.many.steps import Assignment, Changes, ShortlistStep
from peakmeans.methods.loop import Record, State, gain_rule, shift_rule
from peakmeans.methods.method import Restart
from peakmeans.statistics.lowest import KeyedRows
from peakmeans.statistics.totals import HardSums, Totals

#: Each centre goes past its mean by this share of the mean's last step.
MOMENTUM = 0.7
#: Lists may overstate the objective by this part of what the last step gained, or by this share of it in any case.
EXCESS_PART, LEAST_EXCESS = 0.25, 1e-4
#: A small excess comes from rare rows, so it takes more rows to see.
MOST_TRIAL_ROWS = 4096
#: The steps that come last, without momentum. The very last is by Lloyd's rule, which the exact pass will apply.
CLOSING_STEPS = 2
#: Lists last for about this share of the steps made so far, and for at most this many.
LIST_LIFE_SHARE, LONGEST_LIST_LIFE = 0.6, 8
#: A step is negligible if it gains less than this many times `tol`, as a share of the objective.
END_FACTOR = 6
#: New lists are not worth trying once the step that made the last ones gained under this many negligible steps.
RENEWAL_FACTOR = 2
#: A row is far at this many times the mean squared distance.
FAR_FACTOR = 2.5
#: Between these steps, centres are relocated before new lists are made.
FIRST_RELOCATION, LAST_RELOCATION = 3, 50
#: Splits go on while relocation saves this share of the objective, and come every other step while it saves this.
SPLITS_GAIN, QUICK_SPLITS_GAIN = 5e-4, 5e-3
#: For the progress bar: the usual number of steps, and the share of the time that the exact pass takes.
USUAL_STEPS, EXACT_SHARE = 20, 0.25


class Hartigan(Lloyd):
    """The iteration that follows `batched_seeds`. Until the steps on shortlists are over, its variables are:

    - "assignment", which gave the last labels; and under those, the clusters' "sums" about the origin, "weights",
      "counts", "means", "sizes" for the rule, and the "objective" at the means;
    - "gain", "relocated" and "renewal_gain", the shares of the objective that the last step, the relocation after it,
      and the last step with new lists saved;
    - "splitting", whether splits still pay; "renewal", the next step that makes lists; and "end", the count of steps.
    """

    def __init__(self, restart: Restart, tol: float) -> None:
        super().__init__(restart.geometry)
        self.restart, self.least_gain, self.sample = restart, END_FACTOR * tol, restart.survey.projected_sample
        self.rounding, self.slot = Rounding.of(self.sample), uuid.uuid4().hex

    def approach(self, state: State, max_iter: int, record: Record) -> Plan[None]:
        kept, (k, d), before = state.variables, state.centers.shape, None
        if state.n_iter:
            if not kept:
                return
            before = _unpacked(kept["assignment"])
        else:
            kept |= {"sums": np.zeros((k, d)), "weights": np.zeros(k), "counts": np.zeros(k, np.int64)}
            # Until the clusters have sizes, the rule is Lloyd's.
            kept |= {"means": state.centers.copy(), "sizes": np.zeros(k), "objective": np.inf}
            kept |= {"gain": 1.0, "relocated": 0.0, "splitting": True, "renewal": 0, "end": max_iter}
        while True:
            self.before_pass(state)
            now = self._assignment(state, before)
            step = ShortlistStep(before, now, self.rounding.origin, self._far(kept), self.slot)
            progress.expect((1 - EXACT_SHARE) / max(USUAL_STEPS - (1 - EXACT_SHARE) * state.n_iter, 8))
            changes = yield step
            record(changes.objective, False, self._update(state, changes))
            if state.n_iter >= kept["end"]:
                break
            if kept["end"] == max_iter:
                self._schedule(state, now, step.farthest.finish(changes.far_rows))
            if state.n_iter == kept["end"] - 1:
                kept["sizes"] = np.zeros(k)
            before, kept["assignment"] = now, _packed(now)
        state.centers = self.geometry.snap(kept["means"])
        kept.clear()

    def evaluate(self, state: State, last: bool) -> Plan[Totals]:
        self.before_pass(state)
        progress.expect(0.9)
        survey, sums = self.restart.survey, HardSums(state.centers)
        sums.cost *= 2 * INT16_COST
        mapped = survey.space.factor is not None or survey.schema.preparation is not None
        if mapped or not survey.data.source.in_memory:
            return Totals(state.centers, *(yield sums))
        total, pieces = yield _Labelled(sums, survey.space.order_of(state.centers))
        self.restart.labels = np.full(survey.data.source.n_rows, -1, np.int32)
        for positions, labels in pieces:
            self.restart.labels[positions] = labels
        return Totals(state.centers, *total)

    def is_settled(self, totals: Totals, steps: NDArray) -> bool:
        """The stopping rule: no cluster is empty, and a plain step would gain a negligible share."""
        rules = gain_rule(self.least_gain), shift_rule(0, self.geometry)
        return bool(totals.weights.min() > 0) and any(rule(totals, steps) for rule in rules)

    def _assignment(self, state: State, before: Assignment | None) -> Assignment:
        step, kept, centers = state.n_iter, state.variables, self.rounding(state.centers)
        if before is not None and step < kept["renewal"]:
            return before._replace(step=step, centers=centers, sizes=kept["sizes"])
        # The lists may lose only a part of what a step gains, so they take more components as the steps gain less.
        excess = float(np.clip(kept["gain"] * EXCESS_PART, LEAST_EXCESS, MOST_EXCESS))
        rows = self.sample.block.values[: int(np.clip(1 / excess, TRIAL_ROWS, MOST_TRIAL_ROWS))]
        guess = None if before is None else before.index
        index = trusted_index(state.centers, centers, rows, excess, guess) or Index(centers, centers.basis(0))
        return Assignment(step, centers, kept["sizes"], index, step)

    def _schedule(self, state: State, last: Assignment, far: KeyedRows) -> None:
        """Decide when to make new lists, whether to relocate centres first, and when to end."""
        kept, step = state.variables, state.n_iter
        slow, renewed = kept["gain"] <= self.least_gain, last.index_step == last.step
        if renewed:
            kept["renewal_gain"] = kept["gain"]
            life = min(LONGEST_LIST_LIFE, int(LIST_LIFE_SHARE * last.step + 1.5))
            kept["renewal"] = last.step + (2 if kept["relocated"] > QUICK_SPLITS_GAIN else life)
        elif slow:  # It may only need new lists.
            kept["renewal"] = step
        # Before the end there is one more relocation, unless the last has just proved to gain little.
        ending = slow and kept["renewal_gain"] <= RENEWAL_FACTOR * self.least_gain
        due = not kept["relocated"] if ending else FIRST_RELOCATION <= step == kept["renewal"]
        saved = 0.0
        if due and step < min(kept["end"] - CLOSING_STEPS, LAST_RELOCATION):
            kept["splitting"] |= ending
            saved = self._relocate(state, last.index, far)
            kept["splitting"] = saved > SPLITS_GAIN
        kept["relocated"] = saved
        if saved:
            kept["renewal"] = step
        elif ending:
            kept["end"] = kept["renewal"] = min(step + CLOSING_STEPS, kept["end"])

    def _far(self, kept: dict[str, Any]) -> float:
        """The least squared distance of a row that may get a centre. Any may, if a cluster is empty."""
        if np.isinf(kept["objective"]):
            return np.inf
        return FAR_FACTOR * kept["objective"] / kept["weights"].sum() * kept["counts"].all()

    def _update(self, state: State, changes: Changes) -> float:
        """Take the pass's changes into the sums, and move the centres. Return Σ‖Δv‖²."""
        kept, spherical = state.variables, self.geometry.spherical
        for moves in changes.moves:
            moves.add_to(kept["sums"])
        kept["counts"] += changes.counts
        weights = kept["weights"] + changes.weights
        emptied = kept["counts"] == 0
        weights[emptied] = kept["sums"][emptied] = 0  # All that they have left is rounding.
        kept["weights"] = weights = np.maximum(weights, 0)
        centers, squares = np.empty_like(state.centers), np.empty((3, len(weights)))
        momentum, after = MOMENTUM * (0 < state.n_iter < kept["end"] - CLOSING_STEPS), (kept["means"], centers, squares)
        before = frozen(np.ascontiguousarray(state.centers))
        advance(kept["sums"], weights, self.rounding.origin, spherical, momentum, before, after)
        gains, steps, lengths = squares
        # On the sphere a row pulls harder, the shorter its cluster's mean is.
        kept["sizes"], objective = weights * 2 * lengths / (1 + lengths), changes.objective - float(gains.sum())
        kept["gain"] = min((kept["objective"] - objective) / objective, 1.0) if objective > 0 else 0.0
        kept["objective"] = objective
        state.centers, state.n_iter = centers, state.n_iter + 1
        return float(steps.sum())

    def _relocate(self, state: State, last: Index, far: KeyedRows) -> float:
        """Move centres to where they save more, and return the share of the objective that this should save."""
        kept, sizes = state.variables, state.variables["weights"].copy()
        means, additions = kept["means"].copy(), far_additions(kept["means"], far)
        if not (additions or kept["splitting"]) or kept["objective"] <= 0:
            return 0.0
        index = last.of(self.rounding(means))
        if kept["splitting"]:
            additions += split_additions(means, sizes, index, self.sample)
        changed, saved = relocate(means, sizes, index, additions)
        if saved <= self.least_gain / RENEWAL_FACTOR * kept["objective"] and kept["counts"].all():
            return 0.0  # Not worth new lists.
        state.centers[changed] = kept["means"][changed] = self.geometry.snap(means[changed])
        kept["sizes"][changed] = sizes[changed]
        return saved / kept["objective"]


class _Labelled(Statistic[tuple[Any, list[tuple[NDArray, NDArray]]]]):
    """Sums, with the positions and labels of rows in memory, which saves the pass that would make `labels_`."""

    def __init__(self, sums: HardSums, order: NDArray) -> None:
        self.sums, self.order, self.name, self.cost = sums, order.astype(np.int32), sums.name, sums.cost
        self.result_bytes = sums.result_bytes
        # A tie must go where `predict` will send it, once the clusters have their final numbers.
        self.ordered = Centers(sums.centers.points[order])

    def summarize(self, block: Block) -> tuple[Any, list[tuple[NDArray, NDArray]]]:
        labels = self.order[self.ordered.labels(block.values)]
        return self.sums.under(block, labels), [(block.positions(), labels)]

    def merge(self, left: tuple[Any, list], right: tuple[Any, list]) -> tuple[Any, list[tuple[NDArray, NDArray]]]:
        return self.sums.merge(left[0], right[0]), left[1] + right[1]


def _packed(assignment: Assignment) -> list[Any]:
    step, centers, sizes, index, index_step = assignment
    return [step, list(centers), sizes, list(index.centers), index.basis, index_step, index.in_bytes]


def _unpacked(packed: list[Any]) -> Assignment:
    step, centers, sizes, listed, basis, index_step, in_bytes = packed
    return Assignment(step, Rounded(*centers), sizes, Index(Rounded(*listed), basis, in_bytes), index_step)
