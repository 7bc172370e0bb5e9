"""Leaving a local optimum of K-means: add centres where the error is, and remove those that lower it least."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine import plans, progress
from peakmeans.engine.dataset import Dataset
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.errors import cluster_sums, rows_at
from peakmeans.kernels.settling import settle_at_once
from peakmeans.methods.kmeans.lloyd import Lloyd
from peakmeans.methods.kmeans.rivals import distinct, is_new
from peakmeans.methods.kmeans.seeding import greedy_seeds
from peakmeans.methods.loop import Geometry, State, gain_rule, iterate
from peakmeans.sources.scheduler import map_on_threads
from peakmeans.statistics.lowest import KeyedRows
from peakmeans.statistics.sample import Sample
from peakmeans.statistics.totals import HardSums, Totals

#: A swap that gains less than this share of one cluster's mean error does not renew the search's patience.
WORTHWHILE = 0.01
#: A new centre is worth trying if it saves this share of the cost of removing an old one. That cost is measured
#: before the neighbours move in, and so is overstated up to about tenfold.
FAIR_PART = 0.1
#: After this many failed swaps, centres are removed at random.
GENTLE_FAILURES = 4
#: Seeding reads its rows once for each centre; this bounds the values that it reads in all.
SEEDING_WORK = 4e8
#: Objectives on n rows may change places on more rows if they differ by less than this share, over √n.
NOISE = 5.0
#: Looking for near optima takes this many trials for each that is known, up to a limit.
TRIALS_PER_OPTIMUM, MAX_TRIALS = 24, 80
#: They come in rounds of this many, and settle to the first gain; or to the second, if they end near and new.
ROUND, TRIAL_GAIN, CLOSE_GAIN = 8, 1e-2, 5e-4


class Errors(NamedTuple):
    """Where the sample's error lies, under some centres."""

    centers: NDArray
    labels: NDArray
    of_rows: NDArray
    of_clusters: NDArray
    #: How much the objective would rise without each centre, were the others to stay where they are.
    losses: NDArray


class SwapSearch:
    """A search on a sample, within a number of Lloyd steps. `data` is a session on that sample."""

    def __init__(self, sample: Sample, data: Dataset, geometry: Geometry, rng: np.random.Generator, steps: int) -> None:
        self.sample, self.data, self.geometry, self.rng = sample, data, geometry, rng
        self.steps_left = steps
        #: Every optimum that `improve` has met.
        self._seen: list[Totals] = []
        #: `improve` found the clusters so distinct that no other optimum comes near.
        self.separated = False
        self._weights, self._lloyd = frozen(sample.row_weights), Lloyd(geometry)

    def seed(self, k: int, given: NDArray | None = None) -> NDArray:
        """Greedy k-means++ from the given centres, on as many rows as SEEDING_WORK allows."""
        steps = max(1, k - (0 if given is None else len(given)))
        rows = max(3 * k, int(SEEDING_WORK / (steps * (self.sample.values.shape[1] + 4))))
        return greedy_seeds(self.sample.head(rows, distinct=k), k, self.rng, given)

    def settle(self, centers: NDArray, max_steps: int = 30, gain: float = 2e-3) -> Totals:
        """Lloyd's iteration, until a step gains less than `gain` of one cluster's mean error."""
        return self.settle_each([centers], max_steps, gain)[0]

    def settle_each(self, starts: Sequence[NDArray], max_steps: int = 30, gain: float = 2e-3) -> list[Totals]:
        """`settle` from several starts, which share out the threads."""
        block, states = self.sample.block, [State(self.geometry.snap(centers)) for centers in starts]
        progress.report(HardSums.name, None, 0.0)

        def at_once(state: State) -> Any:
            share = gain / len(state.centers)
            return settle_at_once(block.values, block.weights, state.centers, self.geometry.spherical, share, max_steps)

        for state, found in zip(states, map_on_threads(at_once, states), strict=True):
            if found:
                state.totals, state.n_iter = Totals(found[0], *found[1]), found[2]
            else:
                plans.run(self.data, iterate(state, self._lloyd, gain_rule(gain / len(state.centers)), max_steps, True))
            self.steps_left -= state.n_iter + 2  # Choosing and evaluating the centres scan the rows too.
        return [cast(Totals, state.totals) for state in states]

    def improve(self, best: Totals, patience: int) -> Totals:
        """Swap many centres at a time while that pays, then fewer, until single swaps fail `patience` times."""
        k = len(best.centers)
        self._seen.append(best)
        batch, failures, futile = max(1, k // 6), 0, 0
        errors = self._errors(best.centers)
        for jump in itertools.cycle((False, True)):
            if failures >= patience or futile == 2 or self.steps_left <= 0 or k == 1 or best.objective <= 0:
                break
            if failures >= GENTLE_FAILURES:
                trial = self.settle(self._perturb(errors, failures, jump))
            else:
                more = self.seed(k + batch, best.centers) if jump else self._split(errors, batch, failures // 2)
                grown = self.settle(more, 3)
                # Among well-separated clusters, neither kind of new centre comes near to paying for an old one.
                futile = futile + 1 if best.objective - grown.objective < FAIR_PART * errors.losses.min() else 0
                trial = best if futile else self.settle(self._prune(grown.centers, k))
            if best.objective - trial.objective > WORTHWHILE * best.objective / k:
                failures = 0
            elif batch > 1:
                batch //= 2
            else:
                failures += 1
            self._seen.append(trial)
            if len(trial.centers) == k and trial.objective < best.objective:
                best, errors = trial, self._errors(trial.centers)
        self.separated = futile == 2 or k == 1 or best.objective <= 0
        return best

    def near_optima(self, best: Totals, count: int) -> list[Totals]:
        """`best`, and other optima so nearly as good that more rows might prefer them."""
        return distinct([best, *(totals for totals in self._seen if self._is_near(totals, best))], count)

    def explore(self, optima: list[Totals], count: int) -> list[Totals]:
        """Up to `count` near optima: the given ones, and more from new seeds and by changing and crossing them.

        `improve` leaves only the sample's best, and that of all rows may lie beside another.
        """
        # Settled further, since two stops on the way to one optimum would pass for two optima.
        optima = distinct(self.settle_each([totals.centers for totals in optima], gain=CLOSE_GAIN), count)
        measured: dict[bytes, Errors] = {}
        for trials in range(ROUND, MAX_TRIALS + 1, ROUND):
            known = [measured.get(totals.centers.tobytes()) or self._errors(totals.centers) for totals in optima]
            measured = {errors.centers.tobytes(): errors for errors in known}
            for trial in self.settle_each([self._next_start(known, move) for move in range(ROUND)], gain=TRIAL_GAIN):
                if self._is_near(trial, optima[0]) and is_new(trial, optima):
                    optima.append(self.settle(trial.centers, gain=CLOSE_GAIN))
            if len(optima) > len(known):
                optima = distinct(optima, count)
            if len(optima) == 1 or self.steps_left <= 0 or trials >= TRIALS_PER_OPTIMUM * len(optima):
                break
        return optima

    def _is_near(self, totals: Totals, best: Totals) -> bool:
        limit = best.objective * (1 + NOISE / math.sqrt(len(self.sample)))
        return totals.objective <= limit and len(totals.centers) == len(best.centers)

    def _next_start(self, optima: list[Errors], move: int) -> NDArray:
        """Each round has a new seeding, a crossing, five swaps by splitting and one by jumping."""
        # Squared draws favour the better optima, the clusters with most error, and the centres that are least missed.
        draws, k = self.rng.random(4) ** 2, len(optima[0].centers)
        one, other = (optima[int(draw * len(optima))] for draw in draws[:2])
        if move == 0:
            return self.seed(k)
        if move == 1 and one is not other:
            return self._cross(one.centers, other.centers)
        spare = np.argsort(one.losses, kind="stable")[int(draws[2] * k)]
        if move == ROUND - 1:
            return self.seed(k, np.delete(one.centers, spare, axis=0))
        grown = self._split(one, 1, int(draws[3] * k))
        grown[spare] = grown[-1]
        return grown[:k] if len(grown) > k else one.centers

    def _cross(self, one: NDArray, other: NDArray) -> NDArray:
        """The centres of `one` around a random place, and those of `other` elsewhere."""
        place, count = one[self.rng.integers(len(one))], self.rng.integers(1, len(one))
        near, far = (
            centers[np.argsort(((centers - place) ** 2).sum(axis=1), kind="stable")] for centers in (one, other)
        )
        return np.concatenate([near[:count], far[count:]])

    def _perturb(self, errors: Errors, failures: int, jump: bool) -> NDArray:
        """Replace random centres, for when the cheapest centre to remove is always the one just added."""
        centers, k = errors.centers, len(errors.centers)
        if jump:
            return self.seed(k, centers[self.rng.permutation(k)[self.rng.integers(2, min(k, 6) + 1) :]])
        return np.delete(self._split(errors, 1, failures // 2), self.rng.integers(k), axis=0)

    def far_gain(self, centers: NDArray, far: KeyedRows, at_least: float) -> float:
        """What a centre among the far rows would save, over what the least useful one saves; 0 if under `at_least`."""
        if len(centers) == 1:
            return 0.0
        rows = Sample(far.values, far.weights, far.positions, False, self.sample.fill)
        grown = Centers(greedy_seeds(rows, len(centers) + 1, self.rng, centers))
        saving = -far.keys.dot(far.weights) - grown.hard_sums(rows.block.values, rows.block.weights).objective
        return float(saving / (self._errors(centers).losses.min() + 1e-12 * saving)) if saving > at_least else 0.0

    def _errors(self, centers: NDArray) -> Errors:
        labels, best, second = Centers(centers).nearest(self.sample.block.values)
        return Errors(centers, labels, best, *cluster_sums(labels, best, second, self._weights, len(centers)))

    def _split(self, errors: Errors, count: int, skip: int) -> NDArray:
        """Add a twin to each of the centres with most error, a little way towards one of its farther rows.

        In many dimensions a centre placed *on* a row would win no other; a twin takes half the cluster.
        """
        values, centers = self.sample.block.values, errors.centers
        ranked = (-errors.of_clusters).argsort(kind="stable")[: np.count_nonzero(errors.of_clusters)]
        worst = ranked.take(np.arange(skip, skip + min(count, len(ranked))), mode="wrap")
        # Rows are drawn in proportion to their error.
        targets = np.full(len(centers), -1.0)
        targets[worst] = self.rng.random(len(worst)) * errors.of_clusters[worst]
        drawn = rows_at(errors.labels, errors.of_rows, self._weights, targets)
        nudges = 0.05 * (np.asarray(values[drawn[worst]]) - centers[worst])
        nudges[np.isnan(nudges)] = 0
        grown = np.concatenate([centers, centers[worst] + nudges])
        grown[worst] -= nudges
        return grown

    def _prune(self, centers: NDArray, k: int) -> NDArray:
        """Keep `k` centres. Two neighbours each look spare while the other stays, so only one may go at a time."""
        while (excess := len(centers) - k) > 0:
            kernel = Centers(centers)
            candidates = np.argsort(self._errors(centers).losses, kind="stable")[: 2 * excess]
            keep = np.ones(len(centers), bool)
            pinned: set[int] = set()
            # A few at a time, since the distances of all would grow with the square of k.
            groups = (centers[candidates[at : at + 64]] for at in range(0, len(candidates), 64))
            rows = (row for group in groups for row in kernel.distances(frozen(group)))
            for centre, distances in zip(candidates, rows, strict=True):
                if excess and centre not in pinned:
                    keep[centre], excess = False, excess - 1
                    pinned.update(np.argsort(distances)[:3])
            centers = centers[keep]
        return centers
