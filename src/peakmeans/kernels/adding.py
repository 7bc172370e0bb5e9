"""Adding labelled rows to their centres' sums, in float64."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel
from peakmeans.kernels.simd.vectors import (
    add_to,
    fill,
    fma,
    item,
    keep_rolled,
    lanes,
    load_as,
    load_some,
    prefetch,
    quad,
    total,
)

#: Values are asked for this far ahead: the CPU does not look past stores whose addresses it has yet to learn.
AHEAD = 1024


@inlined
def _add_residual(x: Any, weight: float, centres: NDArray, sums: NDArray, at: int, error: Any) -> Any:
    residual = x - load_as(x, centres, at)
    weighted = residual * weight
    add_to(sums, at, weighted)
    return fma(weighted, residual, error)


@inlined
def _add_residuals_of(
    d: int, values: NDArray, weights: NDArray, start: int, stop: int, labels: NDArray, centres: NDArray, sums: NDArray
) -> float:
    stride, whole = sums.shape[1], d & -8
    eight = errors = fill(sums, 0.0)
    four = tail_errors = quad(0.0, 0.0, 0.0, 0.0)
    for row in range(start, stop):
        keep_rolled()
        weight, at = item(weights, row) if weights.size else 1.0, item(labels, row - start) * stride
        error = eight
        prefetch(values, row * d + whole + AHEAD)
        for feature in range(0, whole, 8):
            keep_rolled()
            prefetch(values, row * d + feature + AHEAD)
            error = _add_residual(load_as(eight, values, row * d + feature), weight, centres, sums, at + feature, error)
        for feature in range(whole, d, 4):
            keep_rolled()
            x = load_some(four, values, row * d + feature, d - feature)
            tail_errors = _add_residual(x, weight, centres, sums, at + feature, tail_errors)
        add_to(sums, at + stride - 4, quad(weight, 1.0, 0.0, 0.0))
        errors = errors + error
    return total(errors) + total(tail_errors)


@inlined
def add_residuals(
    values: NDArray, weights: NDArray, start: int, stop: int, labels: NDArray, centres: NDArray, sums: NDArray
) -> float:
    """`add_rows` for a run of rows. `labels` begins with that of row `start`."""
    d = values.shape[1]
    # With so few features the loops over them are most of the cost, so these get a copy without them.
    if d <= 4:
        return _add_residuals_of(((d - 1) & 3) + 1, values, weights, start, stop, labels, centres, sums)
    return _add_residuals_of(d, values, weights, start, stop, labels, centres, sums)


@kernel
def add_rows(values: NDArray, weights: NDArray, labels: NDArray, centres: NDArray, sums: NDArray) -> float:
    """Add each row's w (x − v), w and 1 to its label's row of `sums`. Return Σ w ‖x − v‖²."""
    return add_residuals(values, weights, np.intp(0), len(values), labels, centres, sums)


@inlined
def _add_plain_rows_of(
    d: int, zero: Any, values: NDArray, start: int, stop: int, labels: NDArray, sums: NDArray, counts: NDArray
) -> None:
    whole, stride = d & -lanes(zero), sums.shape[1]
    for row in range(start, stop):
        keep_rolled()
        label = np.intp(item(labels, row - start))
        counts[np.uintp(label)] += 1
        for feature in range(0, whole, lanes(zero)):
            keep_rolled()
            add_to(sums, label * stride + feature, load_as(zero, values, row * d + feature))
        if whole < d:
            add_to(sums, label * stride + whole, load_some(zero, values, row * d + whole, d - whole))


@inlined
def add_plain_rows(values: NDArray, start: int, stop: int, labels: NDArray, sums: NDArray, counts: NDArray) -> None:
    """Add each row itself to its label's sums, and count it."""
    d, four = values.shape[1], quad(0.0, 0.0, 0.0, 0.0)
    # As in `add_residuals`, a count that the compiler knows removes the loop over features.
    if d == 4:
        _add_plain_rows_of(np.intp(4), four, values, start, stop, labels, sums, counts)
    elif d < 4:
        _add_plain_rows_of(d & 3, four, values, start, stop, labels, sums, counts)
    else:
        _add_plain_rows_of(d, fill(sums, 0.0), values, start, stop, labels, sums, counts)
