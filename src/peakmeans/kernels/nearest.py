"""The K-means loops for few features or few centres, which measure every distance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.adding import add_plain_rows, add_residuals
from peakmeans.kernels.compiling import inlined, kernel
from peakmeans.kernels.simd.vectors import (
    broad,
    fill,
    lanes,
    load_as,
    load_some,
    maximum,
    minimum,
    select,
    store,
    total,
)
from peakmeans.kernels.tiles import four_distances, load_tiles, partial_scales, scratch

#: Rows are labelled and then summed this many at a time, while they are still in cache.
STRIP = 128
#: Neighbouring rows add to different copies of small sums, so that they do not wait for one another.
COPIES = 8


@inlined
def rank(distance: Any, centre: int, label: Any, least: Any, next_least: Any) -> Any:
    """Take one more centre into each lane's label and two least distances."""
    return (
        select(distance < least, centre, label),
        minimum(distance, least),
        minimum(next_least, maximum(distance, least)),
    )


@inlined
def label_tile(zero: Any, tile: NDArray, fours: NDArray, gaps: Any) -> Any:
    """For a broad vector of rows: the labels and the two least squared distances."""
    found = zero, fill(zero, np.inf), fill(zero, np.inf)
    for four in range(len(fours)):
        a, b, c, e = four_distances(zero, tile, np.intp(0), lanes(zero), fours, four, gaps)
        found = rank(b, 4 * four + 1, *rank(a, 4 * four, *found))
        found = rank(e, 4 * four + 3, *rank(c, 4 * four + 2, *found))
    return found


@inlined
def _label(values: NDArray, first: int, fours: NDArray, tile: NDArray, gaps: Any) -> Any:
    zero = broad(values)
    load_tiles(values, first, lanes(zero), tile, lanes(zero))
    return label_tile(zero, tile, fours, gaps)


@kernel
def find_nearest(
    values: NDArray, fours: NDArray, labels: NDArray, best: NDArray, second: NDArray, gaps: Any, scaled: bool
) -> None:
    """Write each row's label and two least squared distances."""
    n, d = values.shape
    rows = lanes(broad(values))
    tile = scratch(d * rows, values.dtype)
    for first in range(0, n, rows):
        label, least, next_least = _label(values, first, fours, tile, gaps)
        if gaps is not None and scaled:
            scale = partial_scales(broad(values), tile, np.intp(0), rows, d)
            least, next_least = least * scale, next_least * scale
        store(labels, first, label)
        store(best, first, least)
        store(second, first, next_least)


@kernel
def find_labels(values: NDArray, fours: NDArray, labels: NDArray) -> float:
    """Write each row's label. Return the sum of the least squared distances, which shows any row that is not finite."""
    n, d = values.shape
    errors = broad(values)
    tile = scratch(d * lanes(errors), values.dtype)
    for first in range(0, n, lanes(errors)):
        label, least, _ = _label(values, first, fours, tile, None)
        store(labels, first, label)
        errors = errors + least
    return total(errors)


@kernel
def add_to_nearest(values: NDArray, weights: NDArray, fours: NDArray, centres: NDArray, sums: NDArray) -> float:
    """`find_labels` and `add_rows` in one read, into `sums` of zeros."""
    n, d = values.shape
    k, stride = sums.shape
    rows, copies = lanes(broad(values)), COPIES if sums.size <= 512 and n >= 2048 else 1
    tile, best = scratch(d * rows, values.dtype), scratch(STRIP, values.dtype)
    own_sums, own_centres = scratch(copies * sums.size, np.float64).reshape(-1, stride), np.empty((copies * k, stride))
    labels, counts = np.empty(STRIP, np.int32), np.zeros(copies * k, np.int64)
    for row in range(copies * k):
        for column in range(stride):
            own_centres[row, column] = centres[row % k, column]
    for lane in range(rows):
        best[lane] = lane % copies * k
    copy, error = load_as(broad(values), best, 0), 0.0
    # float64 has digits enough to add float32 rows as they are, and subtract the centres once at the end.
    plain = values.itemsize == 4 and not weights.size
    for start in range(0, n, STRIP):
        stop = min(start + STRIP, n)
        for first in range(start, stop, rows):
            label, least, _ = _label(values, first, fours, tile, None)
            store(labels, first - start, label + copy)
            store(best, first - start, least)
        if not plain:
            error += add_residuals(values, weights, start, stop, labels, own_centres, own_sums)
            continue
        errors = fill(best, 0.0)
        for at in range(0, stop - start, lanes(errors)):
            errors = errors + load_some(errors, best, at, stop - start - at)
        error += total(errors)
        add_plain_rows(values, start, stop, labels, own_sums, counts)
    for row in range(copies * k):
        own_sums[row, -4] += counts[row]
        own_sums[row, -3] += counts[row]
        centre = row % k
        for column in range(stride):
            sums[centre, column] += own_sums[row, column] - counts[row] * centres[centre, column]
    return error
