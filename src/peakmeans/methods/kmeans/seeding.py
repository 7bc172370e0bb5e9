"""Greedy k-means++ on rows that the client holds."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine import progress
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.seeding import add_seeds, candidates_per_step, padded_column
from peakmeans.statistics.sample import Sample

#: Multiply-adds between reports of progress, at which Ctrl-C takes effect.
WORK_PER_CALL = 2e9


def greedy_seeds(sample: Sample, k: int, rng: np.random.Generator, given: NDArray | None = None) -> NDArray:
    """`k` centres: the given ones, then rows of the sample. Fewer if it runs out of distinct rows."""
    values, n = sample.without_gaps.block.values, len(sample)
    weights = padded_column(1 if sample.weights is None else sample.weights / sample.weights.max(), values)
    if given is None or not len(given):
        running = np.cumsum(weights[:n], dtype=np.float64)
        given = values[[np.searchsorted(running, rng.random() * running[-1])]]
    closest = padded_column(Centers(given).nearest(values).best, values)
    trials = candidates_per_step(int(2 + math.log(k)))  # The usual number for greedy k-means++.
    draws = rng.random((k - len(given), trials))
    chosen, found = np.empty(len(draws), np.int64), 0
    step = max(1, int(WORK_PER_CALL / (trials * (values.size + 4 * n))))
    for start in range(0, len(draws), step):
        progress.report("seeding", None, start / len(draws))
        found += add_seeds(values, weights, closest, draws[start : start + step], chosen[start:])
    return np.concatenate([given, values[chosen[:found]]], dtype=np.float64)
