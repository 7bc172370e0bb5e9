"""Fuzzy c-means as two matrix products: half the arithmetic, for rows that are not too near a centre.

With x and v measured from a common origin, ‖x − v‖² = ‖x‖² + ‖v‖² − 2 x·v, and Σ w uᵐ (x − v) = Σ w uᵐ x − v Σ w uᵐ.
Each loses digits as ‖x − v‖ falls below ‖x‖, so rows where it would are left for `fuzzy.py`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel
from peakmeans.kernels.shares import TILES, make_room, strip_step, to_pulls, to_shares
from peakmeans.kernels.simd.vectors import (
    add_to,
    broad,
    fill,
    fma,
    half_broad,
    item,
    keep_rolled,
    lanes,
    load_as,
    load_some,
    maximum,
    store,
)
from peakmeans.kernels.tiles import load_tiles, round_up, scratch
from peakmeans.kernels.typicality import add_typical_pulls, copy_strip

#: The least ‖x − v‖² / ‖x‖², which costs five bits.
NEAREST = 1 / 32


@inlined
def _four_products(zero: Any, vectors: NDArray, at: int, step: int, numbers: NDArray, first: int, strides: Any) -> Any:
    """Σᵢ vectorᵢ × numberᵢⱼ for four j. `strides` is the count of i, then its stride and that of j."""
    a = b = c = e = zero
    count, along, across = strides
    for i in range(count):
        keep_rolled()
        x, number = load_as(a, vectors, at + i * step), first + i * along
        a = fma(x, item(numbers, number), a)
        b = fma(x, item(numbers, number + across), b)
        c = fma(x, item(numbers, number + 2 * across), c)
        e = fma(x, item(numbers, number + 3 * across), e)
    return a, b, c, e


@inlined
def _centre_rows(values: NDArray, start: int, origin: NDArray, rows: NDArray) -> None:
    """Copy rows less the origin, padded with zeros to whole vectors."""
    d, zero = values.shape[1], fill(values, 0.0)
    for row in range(len(rows)):
        for feature in range(0, d, lanes(values)):
            keep_rolled()
            x = load_some(zero, values, (start + row) * d + feature, d - feature)
            store(rows, row * rows.shape[1] + feature, x - load_some(zero, origin, feature, d - feature))


@inlined
def _distances(rows: NDArray, squares: NDArray, fours: NDArray, tile: NDArray, table: NDArray, own: NDArray) -> None:
    """Write the squared distances to `table`, and each ‖x‖² to `own`. `fours` holds −2 v."""
    d, width, step = fours.shape[1], lanes(broad(rows)), strip_step(rows)
    for lane in range(0, len(rows), width):
        load_tiles(rows, lane, width, tile, width)
        square = broad(rows)
        for feature in range(d):
            keep_rolled()
            x = load_as(square, tile, feature * width)
            square = fma(x, x, square)
        store(own, lane, square)
        for at in range(0, len(squares), 4):
            products = _four_products(broad(rows), tile, np.intp(0), width, fours, at * d, (d, 4, 1))
            for i in range(4):
                store(table, (at + i) * step + lane, maximum(products[i] + (square + item(squares, at + i)), 0.0))


@inlined
def _add_pulled(zero: Any, rows: NDArray, feature: int, table: NDArray, pulled: NDArray) -> None:
    """Add Σ w uᵐ x for a vector of features: here lanes are features."""
    stride, step = rows.shape[1], strip_step(rows)
    for centre in range(0, len(pulled), 4):
        sums = _four_products(zero, rows, feature, stride, table, centre * step, (len(rows), 1, step))
        for i in range(4):
            add_to(pulled, (centre + i) * stride + feature, sums[i])


@kernel
def add_fuzzy_rows(
    values: NDArray,
    weights: NDArray,
    origin: NDArray,
    offsets: NDArray,
    squares: NDArray,
    fours: NDArray,
    m: float,
    sums: NDArray,
    left: NDArray,
    typical: Any,
) -> float:
    """`fuzzy.add_fuzzy_rows`, into `sums` of zeros. `left` is true for every row, and is cleared for those added.

    `offsets` are the centres less the `origin`, and `squares` their squared lengths.
    """
    n, d = values.shape
    k, width, most = len(sums), lanes(values), TILES * lanes(values)
    padded = round_up(d, width)
    stride = padded | width  # An odd number of cache lines keeps strided reads out of one cache set.
    _, table, least, whole = make_room(values[:, :0], k)
    tile, own = scratch(stride * lanes(broad(values)), values.dtype), scratch(most, values.dtype)
    space = scratch(most * stride, values.dtype).reshape(most, stride)
    pulled = scratch(len(squares) * stride, np.float64).reshape(len(squares), stride)
    distances = table if typical is None else make_room(values[:, :0], k)[1]
    counted, objective = np.empty(most), 0.0
    for start in range(0, n, most):
        rows = space[: min(most, n - start)]
        _centre_rows(values, start, origin, rows)
        _distances(rows, squares, fours, tile, table, own)
        if typical is not None:
            copy_strip(table, len(rows), k, distances)
        to_shares(table, len(rows), k, m, np.bool_(True), least, whole)
        too_near = 0
        for row in range(len(rows)):
            too_near += not item(least, row) > item(own, row) * NEAREST
        if 4 * too_near > len(rows):
            break
        for row in range(len(rows)):
            left[np.uintp(start + row)] = near = not item(least, row) > item(own, row) * NEAREST
            counted[row] = 0.0 if near else item(weights, start + row) if weights.size else 1.0
        cost = to_pulls(table, counted, np.intp(0), len(rows), m, least, whole, sums)
        if typical is not None:
            cost = add_typical_pulls(table, distances, counted, np.intp(0), len(rows), typical, cost, whole, sums)
        objective += cost
        paired = padded & -lanes(half_broad(rows))
        fourfold = padded & -lanes(broad(rows))
        for feature in range(0, fourfold, lanes(broad(rows))):
            _add_pulled(broad(rows), rows, feature, table, pulled)
        for feature in range(fourfold, paired, lanes(half_broad(rows))):
            _add_pulled(half_broad(rows), rows, feature, table, pulled)
        if paired < padded:
            _add_pulled(fill(rows, 0.0), rows, paired, table, pulled)
    for centre in range(k):
        weight = sums[centre, -4] if typical is None else sums[centre, -2]
        for feature in range(d):
            sums[centre, feature] = pulled[centre, feature] - weight * offsets[centre, feature]
    return objective
