"""The K-means loops: find each row's nearest centre, and add the row to that centre's sums."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel
from peakmeans.kernels.tiles import all_distances, load_tile, round_up
from peakmeans.kernels.vectors import (
    fill,
    fma,
    keep_rolled,
    lanes,
    load,
    load_quad,
    maximum,
    minimum,
    quad,
    select,
    store,
    total,
)

#: Rows are labelled and then summed this many at a time, while they are still in cache.
STRIP = 128


@inlined
def _add_quad(x: Any, weight: Any, centres: NDArray, sums: NDArray, at: int, error: Any) -> Any:
    residual = x - load_quad(centres, at, 4)
    weighted = residual * weight
    store(sums, at, load_quad(sums, at, 4) + weighted)
    return fma(weighted, residual, error)


@inlined
def _add_rows_of(
    d: int, values: NDArray, weights: NDArray, start: int, stop: int, labels: NDArray, centres: NDArray, sums: NDArray
) -> float:
    whole, stride = d & -4, round_up(d, 4) + 4
    zero = errors = quad(0.0, 0.0, 0.0, 0.0)
    weight, tally = fill(zero, 1.0), quad(1.0, 1.0, 0.0, 0.0)
    for row in range(start, stop):
        keep_rolled()
        if weights.size:
            weight, tally = fill(zero, weights[np.uintp(row)]), quad(weights[np.uintp(row)], 1.0, 0.0, 0.0)
        at = labels[np.uintp(row - start)] * stride
        error = zero
        for feature in range(0, whole, 4):
            keep_rolled()
            error = _add_quad(load_quad(values, row * d + feature, 4), weight, centres, sums, at + feature, error)
        if whole < d:
            x = load_quad(values, row * d + whole, d - whole)
            error = _add_quad(x, weight, centres, sums, at + whole, error)
        store(sums, at + stride - 4, load_quad(sums, at + stride - 4, 4) + tally)
        errors = errors + error
    return total(errors)


@inlined
def _add_rows(
    values: NDArray, weights: NDArray, start: int, stop: int, labels: NDArray, centres: NDArray, sums: NDArray
) -> float:
    # With so few features the loop over them is most of the cost, so these two get a copy without it.
    if values.shape[1] == 3:
        return _add_rows_of(np.intp(3), values, weights, start, stop, labels, centres, sums)
    if values.shape[1] == 4:
        return _add_rows_of(np.intp(4), values, weights, start, stop, labels, centres, sums)
    return _add_rows_of(values.shape[1], values, weights, start, stop, labels, centres, sums)


@kernel
def add_rows(values: NDArray, weights: NDArray, labels: NDArray, centres: NDArray, sums: NDArray) -> float:
    """Add each row's w (x − v), w and 1 to its label's row of `sums`. Return Σ w ‖x − v‖²."""
    return _add_rows(values, weights, np.intp(0), len(values), labels, centres, sums)


@kernel
def find_nearest(
    values: NDArray,
    weights: NDArray,
    fours: NDArray,
    centres: NDArray,
    labels: NDArray,
    best: NDArray,
    second: NDArray,
    sums: NDArray,
) -> float:
    """Write each row's label and two least squared distances, and do `add_rows` unless `sums` is empty.

    Outputs of one strip's length serve as scratch space.
    """
    n, d = values.shape
    width = lanes(values)
    tile = np.empty(round_up(d, 4) * width, values.dtype)
    table = np.empty(4 * len(fours) * width, values.dtype)
    error = 0.0
    for start in range(0, n, STRIP):
        stop = min(start + STRIP, n)
        shift = 0 if len(labels) >= n else -start
        for first in range(start, stop, width):
            load_tile(values, first, tile, np.intp(0))
            all_distances(tile, np.intp(0), fours, table, np.intp(0), width)
            label = centre = fill(tile, 0.0)
            least, next_least = load(table, 0), fill(tile, np.inf)
            for at in range(width, len(centres) * width, width):
                keep_rolled()
                distance, centre = load(table, at), centre + 1.0
                next_least = minimum(next_least, maximum(least, distance))
                label, least = select(distance < least, centre, label), minimum(distance, least)
            store(labels, first + shift, label)
            store(best, first + shift, least)
            store(second, first + shift, next_least)
        if sums.size:
            error += _add_rows(values, weights, start, stop, labels[start + shift :], centres, sums)
    return error
