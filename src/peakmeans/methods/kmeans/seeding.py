"""Greedy k-means++ on rows that the client holds."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine import progress
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.seeding import add_seeds
from peakmeans.statistics.sample import Sample

#: Multiply-adds between looks at progress and Ctrl-C.
WORK_PER_CALL = 2e9


def greedy_seeds(sample: Sample, k: int, rng: np.random.Generator, given: NDArray | None = None) -> NDArray:
    """`k` centres: the given ones, then rows of the sample. Fewer if it runs out of distinct rows."""
    values, n = sample.block.values, len(sample)
    weights, closest = np.zeros((2, (n + 15) // 16 * 16), values.dtype)
    weights[:n] = 1 if sample.weights is None else sample.weights / sample.weights.max()
    if given is None or not len(given):
        running = np.cumsum(weights[:n], dtype=np.float64)
        given = values[[np.searchsorted(running, rng.random() * running[-1])]]
    closest[:n] = Centers(given).nearest(values).best
    # The usual 2 + ln k candidates, rounded up to the four that the kernel takes at once.
    trials = math.ceil(int(2 + math.log(k)) / 4) * 4
    draws = rng.random((k - len(given), trials))
    chosen, found = np.empty(len(draws), np.int64), 0
    room = math.ceil(n * values.itemsize / 64) * 64 // values.itemsize
    step = max(1, int(WORK_PER_CALL / (trials * (values.size + 4 * n))))
    for start in range(0, len(draws), step):
        progress.report("seeding", None, start / len(draws))
        found += add_seeds(values, weights[:room], closest[:room], draws[start : start + step], chosen[start:])
    return np.concatenate([given, values[chosen[:found]]], dtype=np.float64)
