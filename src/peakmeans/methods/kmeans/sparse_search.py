"""The default start on sparse rows: greedy k-means++, and then Hartigan's rule on the sample.

A sparse row shares few features with any other, so it pulls its own centre close and Lloyd's iteration stalls early.
Hartigan's rule counts that pull. Where it ends, Lloyd's iteration has nothing left to change.
"""

from typing import cast

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine import progress
from peakmeans.features.survey import Survey
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.sparse import arrays, feature_table
from peakmeans.kernels.sparse_moves import move_rows, regroup
from peakmeans.methods.kmeans.seeding import greedy_seeds
from peakmeans.methods.loop import Rule, gain_rule
from peakmeans.sparse_rows import SparseRows
from peakmeans.statistics.sample import Sample

SEEDING_ROWS, SEEDING_ROWS_PER_CLUSTER = 2048, 8
#: After each sweep of all rows, this share of them, those nearest to moving, is swept up to this many times.
NEAR_SHARE, NEAR_SWEEPS = 0.15, 6
#: Sweeps end once one gains this share of the objective; before the swaps, this many times as much.
MAX_SWEEPS, LEAST_GAIN, ROUGH = 40, 1e-5, 30
#: The swaps to try for each cluster, the failures in a row that end them, and the sweeps that judge one.
MAX_SWAPS, PATIENCE, SWAP_SWEEPS = 2, 6, 4
#: Swaps may visit as many values as this many sweeps of the sample, or this many if that is more.
SWAP_BUDGET, FREE_WORK = 3, 1e7
#: The fit that follows ends when a step would gain this share of the objective, times `tol`.
GAIN_PER_TOL = 0.1
#: The rule expands its distances. These are the most that ‖mean‖² may exceed the variance, in float32 and in float64.
FLOAT32_OFFSET, FLOAT64_OFFSET = 100, 1e10


def best_on_sparse_sample(survey: Survey, k: int, rng: np.random.Generator) -> NDArray:
    """The centres, in the metric's space."""
    sample, space = survey.projected_sample, survey.space
    mean = survey.moments.mean * (1 if space.factor is None else space.factor)
    rows, weights = _seeding_rows(sample, mean, k, rng)
    seeds = greedy_seeds(Sample(sample.values[rows], weights, sample.positions[rows], False), k, rng)
    if len(seeds) < k:
        rows, seeds = np.arange(len(sample)), greedy_seeds(sample, k, rng, seeds)
    offset, variance = (mean * mean).sum(), survey.variance * len(mean)
    if k == 1 or offset >= FLOAT64_OFFSET * variance:
        return seeds
    dtype = np.float32 if offset < FLOAT32_OFFSET * variance else np.float64
    clusters = _Clusters(sample, k, space.spherical, 1.0 if space.spherical else variance**-0.5, dtype)
    clusters.grow_from(seeds, rows)
    least_gain = LEAST_GAIN * variance * clusters.scale**2 * len(sample)
    clusters.settle(ROUGH * least_gain)
    failures, most_work = 0, clusters.work + max(SWAP_BUDGET * sample.values.size, FREE_WORK)
    for attempt in range(MAX_SWAPS * k):
        failures = 0 if clusters.swap(rng, failures, attempt % 2 == 1, least_gain) else failures + 1
        if failures == PATIENCE or clusters.work > most_work:
            break
    clusters.settle(least_gain)
    return clusters.means(seeds)


def sparse_rule(rule: Rule, tol: float) -> Rule:
    """`rule`, or a negligible gain. It bounds the step by one feature's variance, which is tiny among thousands."""
    small_gain = gain_rule(GAIN_PER_TOL * tol)
    return lambda totals, steps: small_gain(totals, steps) or rule(totals, steps)


def _seeding_rows(sample: Sample, mean: NDArray, k: int, rng: np.random.Generator) -> tuple[NDArray, NDArray | None]:
    """A few rows that stand for all, and their weights.

    Far rows are likelier, and weigh less for it, so that none is missed.
    """
    count = max(SEEDING_ROWS, SEEDING_ROWS_PER_CLUSTER * k)
    if count >= len(sample):
        return np.arange(len(sample)), sample.weights
    weights, squares = sample.row_weights, Centers(mean[None]).nearest(sample.block.values).best.astype(np.float64)
    importance = weights / weights.max() * (1 + squares / (np.average(squares, weights=weights) or 1))
    priorities = importance / (1 - rng.random(len(sample)))
    last, *_ = order = np.argpartition(priorities, -count - 1)[-count - 1 :]
    rows = np.sort(order[1:])
    return rows, weights[rows] * np.maximum(1, priorities[last] / importance[rows])


class _Clusters:
    """A partition of the sample. Its rows are scaled and its weights have a mean of 1, so that float32 holds them."""

    def __init__(self, sample: Sample, k: int, spherical: bool, scale: float, dtype: type) -> None:
        self.sample, self.k, self.spherical, self.scale = sample, k, spherical, scale
        data, indices, indptr = arrays(sample.block.values)
        scaled = np.multiply(data, scale, out=np.empty(len(data), dtype), casting="same_kind")
        self.rows, self.weights = (scaled, indices, indptr), sample.row_weights / sample.row_weights.mean()
        self.totals = feature_table(sample.values.shape[1], k, dtype), np.zeros((3, k + 8))
        self.labels, self.margins = np.full(len(sample), -1, np.int32), np.zeros(len(sample))
        self.squares = self.weights * cast(SparseRows, sample.block.values).row_sums(scaled * scaled)
        self.everyone, self.lengths = np.arange(len(sample)), np.diff(indptr)
        #: The stored values that sweeps have visited.
        self.work = 0

    def grow_from(self, seeds: NDArray, rows: NDArray) -> None:
        """Begin each cluster with the one of `rows` nearest its seed, and let the others join one by one."""
        labels, squares, _ = Centers(seeds).nearest(self.sample.block.values[rows])
        nearest = np.full(self.k, np.inf, squares.dtype)
        np.minimum.at(nearest, labels, squares)
        first = squares == nearest[labels]
        self.relabel(rows[first], labels[first])
        self.sweep(self.everyone)

    def relabel(self, rows: NDArray, labels: NDArray) -> None:
        changed = labels != self.labels[rows]
        regroup(self.rows, self.weights, rows[changed], labels[changed], self.totals, self.labels)

    def sweep(self, rows: NDArray) -> float:
        self.work += int(self.lengths[rows].sum())
        return move_rows(self.rows, self.weights, rows, self.spherical, self.totals, self.labels, self.margins)

    def settle(self, least_gain: float) -> None:
        """Sweep until that gains no more than `least_gain`."""
        count = int(NEAR_SHARE * len(self.labels))
        for done in range(MAX_SWEEPS):
            progress.report("search", None, done / MAX_SWEEPS)
            gain = self.sweep(self.everyone)
            near = np.sort(np.argpartition(self.margins, count)[:count])
            for _ in range(NEAR_SWEEPS):
                if self.sweep(near) <= NEAR_SHARE * least_gain:
                    break
            if gain <= least_gain:
                return

    def swap(self, rng: np.random.Generator, failures: int, jump: bool, least_gain: float) -> bool:
        """Dissolve a cluster that is little missed and split one with much error, if that lowers the objective.

        The new cluster begins as a random half of the old one, or with `jump` as one of its far rows.
        """
        labels, weights, before = self.labels, self.weights, self._explained()
        spare = np.argsort(np.bincount(labels, weights * self.margins, self.k), kind="stable")[failures // 2 % self.k]
        errors = np.maximum(np.bincount(labels, self.squares, self.k) - before, 0) * (np.arange(self.k) != spare)
        worst = np.argmax(errors * rng.random(self.k) ** 0.5)
        rows = np.flatnonzero((labels == spare) | (labels == worst))
        old_labels, old_margins = labels[rows], self.margins[rows]
        wanted, split = np.where(old_labels == spare, -1, old_labels), np.flatnonzero(old_labels == worst)
        if worst == spare or len(split) < 2:
            return False
        draws = self.squares[rows[split]] / rng.standard_exponential(len(split))
        wanted[split[draws.argmax()] if jump else rng.permutation(split)[::2]] = spare
        self.relabel(rows, wanted)
        for _ in range(SWAP_SWEEPS):
            if self.sweep(rows) <= least_gain:
                break
        if self._explained().sum() > before.sum() + least_gain:
            return True
        self.relabel(rows, old_labels)
        self.margins[rows] = old_margins
        return False

    def _explained(self) -> NDArray:
        """For each cluster, Σ w ‖x‖² less its part of the objective."""
        weights, squares, _ = self.totals[1][:, : self.k]
        return 2 * np.sqrt(squares) - weights if self.spherical else squares / np.where(weights > 0, weights, np.inf)

    def means(self, origins: NDArray) -> NDArray:
        """Summed afresh, since the moves leave rounding behind. An empty cluster stays at its origin."""
        block = self.sample.block
        sums = Centers(origins).hard_sums(block.values, block.weights, self.labels)
        return origins + sums.residuals / np.where(sums.weights > 0, sums.weights, np.inf)[:, None]
