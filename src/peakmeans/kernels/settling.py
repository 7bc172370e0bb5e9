"""Many steps of K-means or FCM in one call, for rows so few that the Python between steps would cost more than they."""

import math

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels import layouts
from peakmeans.kernels.centers import Centers, Sums, or_no_weights
from peakmeans.kernels.compiling import frozen, inlined, kernel
from peakmeans.kernels.fuzzy import add_fuzzy_rows
from peakmeans.kernels.nearest import add_to_nearest
from peakmeans.kernels.scans import suits_float32

#: The most multiply-adds in a step. Longer ones are better shared among threads.
MAX_STEP_WORK = 2e7
#: A step that keeps the direction of the last is made this many times as long. Any under 2 still lowers the objective.
STRETCH = 1.8


def settle_at_once(
    values: NDArray,
    weights: NDArray | None,
    centers: NDArray,
    spherical: bool,
    gain: float,
    max_steps: int,
    m: float | None = None,
) -> tuple[NDArray, Sums, int] | None:
    """Step until a plain step would gain at most this share of the objective. The steps are fuzzy if `m` is given.

    Returns the centres, their sums and the number of steps; or None if the rows need another kernel, or a cluster
    falls empty.
    """
    (k, d), dtype = centers.shape, values.dtype
    if type(values) is not np.ndarray or len(values) * k * (d + 4) > MAX_STEP_WORK or not _suits(centers, dtype):
        return None
    if m is None and Centers(centers).screens(dtype):
        return None
    fours = layouts.for_distances(centers.astype(dtype))
    padded = layouts.like_table(centers if m is None else centers.astype(dtype))
    sums = np.empty(padded.shape)
    # `fours` is a read-only view, as the sums' kernels take it, so it is written through its base.
    steps, objective = _take_steps(
        values, or_no_weights(weights), fours, fours.base, padded, sums, spherical, float(gain), max_steps, m
    )
    found = padded[:, :d].astype(np.float64)
    if not (math.isfinite(objective) and _suits(found, dtype)):
        return None
    return found, Sums(sums[:, :d], sums[:, -4], sums[:, -3], objective), steps


def _suits(centers: NDArray, dtype: np.dtype) -> bool:
    return dtype == np.float64 or suits_float32(frozen(np.ascontiguousarray(centers)))


@kernel
def _take_steps(
    values: NDArray,
    weights: NDArray,
    fours: NDArray,
    writable_fours: NDArray,
    centres: NDArray,
    sums: NDArray,
    spherical: bool,
    gain: float,
    max_steps: int,
    m: float | None,
) -> tuple[int, float]:
    k, d = len(centres), values.shape[1]
    point, rounded, moves, steps = np.empty(d), np.empty(d, values.dtype), np.zeros((k, d)), 0
    while True:
        for centre in range(k):
            for column in range(sums.shape[1]):
                sums[centre, column] = 0.0
        if m is None:
            objective = add_to_nearest(values, weights, fours, centres, sums)
        else:
            objective = add_fuzzy_rows(values, weights, fours, centres, m, sums, None)
        gained = agreement = 0.0
        for centre in range(k):
            weight = sums[centre, -4]
            if not weight > 0:
                return steps, np.nan
            for feature in range(d):
                point[feature] = centres[centre, feature] + sums[centre, feature] / weight
            length = _length(point, spherical)
            for feature in range(d):
                rounded[feature] = point[feature] / length
                move = np.float64(rounded[feature]) - centres[centre, feature]
                gained += weight * move * move
                agreement += move * moves[centre, feature]
                moves[centre, feature] = move
        if steps >= max_steps or (steps > 0 and gained <= gain * objective):
            return steps, objective
        steps += 1
        for centre in range(k):
            for feature in range(d):
                point[feature] = centres[centre, feature] + (STRETCH if agreement > 0 else 1.0) * moves[centre, feature]
            length = _length(point, spherical)
            for feature in range(d):
                rounded[feature] = point[feature] / length
                centres[centre, feature] = writable_fours[centre // 4, feature, centre % 4] = rounded[feature]


@inlined
def _length(point: NDArray, spherical: bool) -> float:
    """What to divide a centre by."""
    squares = 0.0
    for feature in range(len(point) if spherical else 0):
        squares += point[feature] ** 2
    return np.sqrt(squares) if squares > 0 else 1.0
