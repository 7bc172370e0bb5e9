"""Greedy k-means++ on rows that the client holds."""

import math

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine import progress
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.seeding import add_seeds, candidates_per_step, padded_column
from peakmeans.sparse_rows import is_sparse
from peakmeans.statistics.sample import Sample

#: Multiply-adds between reports of progress, at which Ctrl-C takes effect.
WORK_PER_CALL = 2e9


def greedy_seeds(sample: Sample, k: int, rng: np.random.Generator, given: NDArray | None = None) -> NDArray:
    """`k` centres: the given ones, then rows of the sample. Fewer if it runs out of distinct rows."""
    values, n = sample.without_gaps.block.values, len(sample)
    weights = padded_column(1 if sample.weights is None else sample.weights / sample.weights.max(), values)
    if given is None or not len(given):
        running = np.cumsum(weights[:n], dtype=np.float64)
        given = np.asarray(values[[np.searchsorted(running, rng.random() * running[-1])]])
    closest = padded_column(Centers(given).nearest(values).best, values)
    trials = candidates_per_step(int(2 + math.log(k)))  # The usual number for greedy k-means++.
    draws = rng.random((k - len(given), trials))
    chosen, found = np.empty(len(draws), np.int64), 0
    step = max(1, int(WORK_PER_CALL / (trials * (values.size + 4 * n))))
    add = _add_sparse_seeds if is_sparse(values) else add_seeds
    for start in range(0, len(draws), step):
        progress.report("seeding", None, start / len(draws))
        found += add(values, weights, closest, draws[start : start + step], chosen[start:])
    return np.concatenate([given, values[chosen[:found]]], dtype=np.float64)


def _add_sparse_seeds(values: NDArray, weights: NDArray, closest: NDArray, draws: NDArray, chosen: NDArray) -> int:
    """`add_seeds` for sparse rows."""
    weights, closest = weights[: len(values)].astype(np.float64), closest[: len(values)]
    for step, draw in enumerate(draws):
        running = np.cumsum(weights * closest)
        if not running[-1] > 0:
            return step
        candidates = np.searchsorted(running, draw * running[-1], side="right")
        after = np.minimum(Centers(np.asarray(values[candidates])).distances(values).T ** 2, closest, order="C")
        best = np.einsum("ij,j->i", after, weights).argmin()
        chosen[step], closest[:] = candidates[best], after[best]
    return len(draws)
