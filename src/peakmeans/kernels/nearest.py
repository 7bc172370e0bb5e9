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
    load_some,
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


@inlined
def _add_plain_rows_of(
    d: int, values: NDArray, start: int, stop: int, labels: NDArray, sums: NDArray, counts: NDArray
) -> None:
    whole, stride = d & -4, round_up(d, 4) + 4
    for row in range(start, stop):
        keep_rolled()
        label = np.intp(labels[np.uintp(row - start)])
        counts[np.uintp(label)] += 1
        for feature in range(0, whole, 4):
            keep_rolled()
            at = label * stride + feature
            store(sums, at, load_quad(sums, at, 4) + load_quad(values, row * d + feature, 4))
        if whole < d:
            at = label * stride + whole
            store(sums, at, load_quad(sums, at, 4) + load_quad(values, row * d + whole, d - whole))


@inlined
def _add_plain_rows(values: NDArray, start: int, stop: int, labels: NDArray, sums: NDArray, counts: NDArray) -> None:
    """Add each row itself to its label's sums, and count it."""
    if values.shape[1] == 3:
        _add_plain_rows_of(np.intp(3), values, start, stop, labels, sums, counts)
    elif values.shape[1] == 4:
        _add_plain_rows_of(np.intp(4), values, start, stop, labels, sums, counts)
    else:
        _add_plain_rows_of(values.shape[1], values, start, stop, labels, sums, counts)


@inlined
def _label_tile(tile: NDArray, fours: NDArray, k: int, table: NDArray, with_second: bool) -> Any:
    """Each lane's label and least squared distance, and the next least if asked for."""
    width = lanes(tile)
    all_distances(tile, np.intp(0), fours, table, np.intp(0), width)
    label = centre = fill(tile, 0.0)
    least, next_least = load(table, 0), fill(tile, np.inf)
    for at in range(width, k * width, width):
        keep_rolled()
        distance, centre = load(table, at), centre + 1.0
        if with_second:
            next_least = minimum(next_least, maximum(least, distance))
        label, least = select(distance < least, centre, label), minimum(distance, least)
    return label, least, next_least


@kernel
def find_nearest(values: NDArray, fours: NDArray, k: int, labels: NDArray, best: NDArray, second: NDArray) -> None:
    """Write each row's label and two least squared distances."""
    n, d = values.shape
    width = lanes(values)
    tile, table = np.empty(round_up(d, 4) * width, values.dtype), np.empty(4 * len(fours) * width, values.dtype)
    for first in range(0, n, width):
        load_tile(values, first, tile, np.intp(0))
        label, least, next_least = _label_tile(tile, fours, k, table, np.bool_(True))
        store(labels, first, label)
        store(best, first, least)
        store(second, first, next_least)


@kernel
def find_labels(values: NDArray, fours: NDArray, k: int, labels: NDArray) -> float:
    """Write each row's label. Return the sum of the least squared distances, which shows any row that is not finite."""
    n, d = values.shape
    width = lanes(values)
    tile, table = np.empty(round_up(d, 4) * width, values.dtype), np.empty(4 * len(fours) * width, values.dtype)
    errors = fill(values, 0.0)
    for first in range(0, n, width):
        load_tile(values, first, tile, np.intp(0))
        label, least, _ = _label_tile(tile, fours, k, table, np.bool_(False))
        store(labels, first, label)
        errors = errors + least
    return total(errors)


@kernel
def add_to_nearest(values: NDArray, weights: NDArray, fours: NDArray, k: int, centres: NDArray, sums: NDArray) -> float:
    """`find_nearest` and `add_rows` in one read, into `sums` of zeros.

    `centres` and `sums` may hold several copies of their k rows. Neighbouring rows then add to different copies,
    and do not wait for one another when they have the same label.
    """
    n, d = values.shape
    width = lanes(values)
    tile, table = np.empty(round_up(d, 4) * width, values.dtype), np.empty(4 * len(fours) * width, values.dtype)
    labels, counts, best = np.empty(STRIP, np.int32), np.zeros(len(sums), np.int64), np.empty(STRIP, values.dtype)
    for lane in range(width):
        best[lane] = lane * k % len(sums)
    copy = load(best, 0)
    # float64 has digits enough to add float32 rows as they are, and subtract the centres once at the end.
    plain = values.itemsize == 4 and not weights.size
    error = 0.0
    for start in range(0, n, STRIP):
        stop = min(start + STRIP, n)
        for first in range(start, stop, width):
            load_tile(values, first, tile, np.intp(0))
            label, least, _ = _label_tile(tile, fours, k, table, np.bool_(False))
            store(labels, first - start, label + copy)
            store(best, first - start, least)
        if not plain:
            error += _add_rows(values, weights, start, stop, labels, centres, sums)
            continue
        errors = fill(best, 0.0)
        for at in range(0, stop - start, width):
            errors = errors + load_some(best, at, stop - start - at)
        error += total(errors)
        _add_plain_rows(values, start, stop, labels, sums, counts)
    for centre in range(len(sums) * plain):
        sums[centre, -4] = sums[centre, -3] = counts[centre]
        for feature in range(d):
            sums[centre, feature] -= counts[centre] * centres[centre, feature]
    return error
