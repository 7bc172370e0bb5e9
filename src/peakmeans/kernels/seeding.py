"""Greedy k-means++."""

import math

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import kernel
from peakmeans.kernels.simd.vectors import fill, fma, lanes, load, minimum, store, total
from peakmeans.kernels.tiles import four_distances, load_tile, scratch


def candidates_per_step(at_least: int) -> int:
    """Rounded up to the fours that `add_seeds` takes at once."""
    return math.ceil(at_least / 4) * 4


def padded_column(column: NDArray | float, values: NDArray) -> NDArray:
    """A number for each row of `values`, in their dtype, padded with zeros to whole vectors for `add_seeds`."""
    padded = np.zeros(math.ceil(len(values) * values.itemsize / 64) * 64 // values.itemsize, values.dtype)
    padded[: len(values)] = column
    return padded


@kernel
def add_seeds(values: NDArray, weights: NDArray, closest: NDArray, draws: NDArray, chosen: NDArray) -> int:
    """Choose rows as further centres, and return how many: fewer than asked once every row is a centre.

    Each step draws a candidate for each column of `draws`, a multiple of four, with probability in proportion to
    w · `closest`, and keeps the one that lowers their sum most. `weights` and `closest` are padded with zeros to
    whole vectors.
    """
    n, d = values.shape
    steps, trials = draws.shape
    width = lanes(values)
    count, size = len(closest) // width, d * width
    tiles = scratch(count * size, values.dtype)
    for t in range(count):
        load_tile(values, t * width, tiles, t * size, width)
    fours, after = np.empty((trials // 4, d, 4), values.dtype), scratch(count * trials * width, values.dtype)
    running, sums = np.empty(count), scratch(trials * width, values.dtype)
    candidates = np.empty(trials, np.int64)
    for step in range(steps):
        potential = 0.0
        for t in range(count):
            potential += total(load(closest, t * width) * load(weights, t * width))
            running[t] = potential
        if not potential > 0:
            return step
        for trial in range(trials):
            target = draws[step, trial] * potential
            low, high = 0, count - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if running[middle] <= target else (low, middle)
            reached = running[low - 1] if low else 0.0
            for row in range(low * width, min(low * width + width, n)):
                if closest[row] * weights[row] > 0 and reached <= target:
                    candidates[trial] = row
                    reached += closest[row] * weights[row]
            for feature in range(d):
                fours[trial // 4, feature, trial % 4] = values[candidates[trial], feature]
            store(sums, trial * width, fill(sums, 0.0))
        for t in range(count):
            before, weight = load(closest, t * width), load(weights, t * width)
            for four in range(trials // 4):
                distances = four_distances(fill(values, 0.0), tiles, t * size, width, fours, four, None)
                for i in range(4):
                    trial, nearer = 4 * four + i, minimum(distances[i], before)
                    store(after, (t * trials + trial) * width, nearer)
                    store(sums, trial * width, fma(nearer, weight, load(sums, trial * width)))
        best = 0
        for trial in range(1, trials):
            if total(load(sums, trial * width)) < total(load(sums, best * width)):
                best = trial
        chosen[step] = candidates[best]
        for t in range(count):
            store(closest, t * width, load(after, (t * trials + best) * width))
    return steps
