"""Rows with gaps, and the loops that only they need.

A row that has |O| of its d features is at the *partial distance* (d / |O|) Σ (x − v)² from a centre, summed over those
features (Hathaway and Bezdek 2001). The other kernels measure it when their argument `gaps` is not None. Numba
compiles each case apart, so complete rows pay nothing.
"""

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.adding import AHEAD
from peakmeans.kernels.compiling import frozen, kernel
from peakmeans.kernels.nearest import label_tile
from peakmeans.kernels.simd.vectors import (
    add_to,
    broad,
    fill,
    fma,
    item,
    keep_rolled,
    lanes,
    load_as,
    load_some,
    maximum,
    prefetch,
    select,
    store,
    total,
)
from peakmeans.kernels.tiles import count_present, load_tiles, round_up, scratch
from peakmeans.sparse_rows import is_sparse


class RowsWithGaps(np.ndarray):
    """Rows that may hold NaN, though none holds only that. The type chooses the kernels, as the dtype does.

    Slices, `take` and `astype` keep it. After `np.concatenate` or `np.asarray`, use `marked`.
    """


def marked(values: NDArray) -> NDArray:
    """A few rows, ready for the kernels whether or not they have gaps."""
    if is_sparse(values):
        return values
    return frozen(values.view(RowsWithGaps if np.isnan(values).any() else np.ndarray))


def gaps_in(values: NDArray) -> bool | None:
    """The kernels' argument `gaps` for these rows."""
    return True if isinstance(values, RowsWithGaps) else None


def count_gaps(values: NDArray) -> tuple[NDArray, NDArray, float]:
    """How many values are not finite, in each row and in each feature; and the `magnitude`, NaN aside."""
    by_row, by_feature = np.empty(len(values), np.int32), np.zeros(values.shape[1] + 16)
    size = _count_gaps(values, by_row, by_feature)
    return by_row, by_feature[: values.shape[1]].astype(np.int64), size


@kernel
def _count_gaps(values: NDArray, by_row: NDArray, by_feature: NDArray) -> float:
    n, d = values.shape
    largest = zero = fill(values, 0.0)
    for row in range(n):
        count = zero
        for feature in range(0, d, lanes(values)):
            keep_rolled()
            x = load_some(zero, values, row * d + feature, d - feature)
            lacking = select(x * 0.0 != 0.0, 1.0, zero)
            add_to(by_feature, feature, lacking)
            count, largest = count + lacking, maximum(maximum(x, zero - x), largest)
        by_row[row] = total(count)
    return total(largest * 0.0625)


@kernel
def add_partial_rows(
    values: NDArray,
    weights: NDArray,
    labels: NDArray,
    fours: NDArray,
    centres: NDArray,
    sums: NDArray,
    feature_weights: NDArray,
) -> float:
    """`add_rows`, where a row counts d / |O| times in the features that it has. With no `labels`, the nearest."""
    n, d = values.shape
    k, stride = sums.shape
    zero, eight = broad(values), fill(sums, 0.0)
    rows, errors = lanes(zero), eight
    tile, scales, nearest = scratch(d * rows, values.dtype), scratch(rows, np.float64), np.empty(rows, np.int32)
    sizes = np.zeros((k, 2))
    for first in range(0, n, rows):
        load_tiles(values, first, rows, tile, rows)
        # |O| is exact in any dtype, and the division is in float64.
        store(scales, 0, count_present(zero, tile, np.intp(0), rows, d))
        for lane in range(0, rows, lanes(eight)):
            store(scales, lane, fill(eight, d) / load_as(eight, scales, lane))
        if not labels.size:
            store(nearest, 0, label_tile(zero, tile, fours, np.bool_(True))[0])
        for row in range(first, min(first + rows, n)):
            keep_rolled()
            label = np.intp(item(labels, row) if labels.size else item(nearest, row - first))
            weight = item(weights, row) if weights.size else 1.0
            sizes[np.uintp(label), 0] += weight
            sizes[np.uintp(label), 1] += 1
            pull, error = fill(eight, weight * item(scales, row - first)), eight
            for feature in range(0, round_up(d, 8), 8):
                keep_rolled()
                prefetch(values, (row + rows) * d + feature + AHEAD)
                x, at = load_some(eight, values, row * d + feature, d - feature), label * stride + feature
                residual = select(x != x, eight, x - load_as(eight, centres, at))
                add_to(sums, at, residual * pull)
                add_to(feature_weights, at, select(x != x, eight, pull))
                error = fma(residual * pull, residual, error)
            errors = errors + error
    for centre in range(k):
        sums[centre, -4], sums[centre, -3] = sizes[centre, 0], sizes[centre, 1]
    return total(errors)
