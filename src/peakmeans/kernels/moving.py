"""Sums of the rows that join and leave clusters, and the centres that follow from them, in float64."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel
from peakmeans.kernels.simd.vectors import (
    add_to,
    fill,
    fma,
    keep_rolled,
    lanes,
    load,
    load_as,
    load_some,
    prefetch,
    total,
)


@inlined
def _add_offset(values: NDArray, row: int, ahead: int, origin: NDArray, weight: float, sums: NDArray, to: int) -> None:
    d, eight = values.shape[1], fill(sums, 0.0)
    whole = d & -lanes(eight)
    for feature in range(0, whole, lanes(eight)):
        keep_rolled()
        prefetch(values, ahead * d + feature)
        add_to(sums, to * d + feature, (load_as(eight, values, row * d + feature) - load(origin, feature)) * weight)
    for feature in range(whole, d):
        sums[to, feature] += (values[row, feature] - origin[feature]) * weight


@kernel
def add_moves(values: NDArray, rows: NDArray, moves: Any, origin: NDArray, sums: NDArray) -> None:
    """Add w (x − origin) of these rows to the sums that they joined, and take it from those they left, unless -1."""
    weights, joined, left = moves
    for move in range(len(rows)):
        ahead = rows[min(move + 2, len(rows) - 1)]
        _add_offset(values, rows[move], ahead, origin, weights[move], sums, joined[move])
        if left[move] >= 0:
            _add_offset(values, rows[move], ahead, origin, -weights[move], sums, left[move])


@kernel
def advance(
    sums: NDArray, weights: NDArray, origin: NDArray, spherical: bool, momentum: float, before: NDArray, after: Any
) -> None:
    """Replace `means` by the clusters' present ones, and write centres that go past them by `momentum` times that step.

    A cluster with no weight keeps its mean. `squares` gets, for each cluster: what the objective would gain if the
    centre `before` moved to the mean; the centre's squared step; and, if `spherical`, the length of the mean.
    """
    means, centres, squares = after
    mean = np.empty(means.shape[1])
    for cluster in range(len(means)):
        if weights[cluster] > 0:
            share = 1 / weights[cluster]
            for feature in range(len(mean)):
                mean[feature] = origin[feature] + sums[cluster, feature] * share
        else:
            mean[:] = means[cluster]
        gain, length, scale = _squared_gap(mean, before[cluster]), 1.0, 1.0
        if spherical:
            length = np.sqrt(np.sum(mean * mean))
            gain, scale = gain - (1 - length) ** 2, 1 / length if length > 0 else 0.0
        last, centre = means[cluster], centres[cluster]
        for feature in range(len(mean)):
            value = mean[feature] * scale
            centre[feature], last[feature] = value + momentum * (value - last[feature]), value
        if spherical:
            centre /= max(np.sqrt(np.sum(centre * centre)), 1e-300)
        squares[0, cluster], squares[1, cluster] = weights[cluster] * gain, _squared_gap(centre, before[cluster])
        squares[2, cluster] = length


@inlined
def _squared_gap(left: NDArray, right: NDArray) -> float:
    sums = fill(left, 0.0)
    for at in range(0, len(left), lanes(sums)):
        gap = load_some(sums, left, at, len(left) - at) - load_some(sums, right, at, len(left) - at)
        sums = fma(gap, gap, sums)
    return total(sums)
