"""Hartigan's rule on sparse rows: move one row at a time to wherever that lowers the objective most.

A cluster is kept as the weighted sum S of its rows, so a move changes only as many values as the row stores.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel
from peakmeans.kernels.simd.vectors import fill, item, load, maximum, sqrt, store
from peakmeans.kernels.sparse import products, square_of
from peakmeans.kernels.tiles import fetch, scratch

#: A move must gain this many times the sums' precision, as a share of w ‖x‖², or rounding could undo it for ever.
LEAST_GAIN = 4


@inlined
def _join(rows: Any, row: int, weight: float, own: float, product: float, centre: int, clusters: Any) -> None:
    """Add a row, or with a negative weight take it away. `own` is ‖x‖², and `product` is x·S."""
    (data, indices, indptr), (sums, sizes) = rows, clusters
    for i in range(indptr[row], indptr[row + 1]):
        sums[np.uintp(item(indices, i)), np.uintp(centre)] += weight * item(data, i)
    sizes[0, centre] += weight
    sizes[1, centre] = max(sizes[1, centre] + weight * (2 * product + weight * own), 0.0)
    sizes[2, centre] += 1 if weight > 0 else -1


@kernel
def move_rows(
    rows: Any, weights: NDArray, order: NDArray, spherical: bool, clusters: Any, labels: NDArray, margins: NDArray
) -> float:
    """Visit the rows in `order`. Return by how much the objective fell.

    `clusters` is the sums, features × centres; and three rows with each cluster's weight, ‖S‖² and number of rows.
    A row labelled -1 joins its best cluster. `margins` gets what each row's next best cluster would cost it.
    """
    (data, indices, indptr), (sums, sizes) = rows, clusters
    stride, k = sums.shape[1], sizes.shape[1] - 8
    dots, costs, step = scratch(stride, np.float64), scratch(stride, np.float64), sizes.shape[1]
    gained, precision = 0.0, LEAST_GAIN * np.finfo(sums.dtype).eps
    for place, row in enumerate(order):
        # The rows in `order` may lie far apart.
        later = order[min(place + 2, len(order) - 1)]
        fetch(data, np.intp(indptr[later]), np.intp(indptr[later + 1]))
        fetch(indices, np.intp(indptr[later]), np.intp(indptr[later + 1]))
        start, stop, weight, home = np.intp(indptr[row]), np.intp(indptr[row + 1]), weights[row], np.intp(labels[row])
        products(data, indices, start, stop, sums, dots)
        own = square_of(data, start, stop, fill(dots, 0.0))
        # What joining each cluster would add to the objective, for each unit of the row's weight.
        for at in range(0, k, 8):
            dot, size, square = load(dots, at), load(sizes, at), load(sizes, step + at)
            if spherical:
                growth = dot * 2.0 + weight * own
                lengths = sqrt(maximum(square + growth * weight, 0.0)) + sqrt(square)
                store(costs, at, fill(dot, 2.0) - growth * 2.0 / maximum(lengths, 1e-300))
            else:
                store(costs, at, ((size * own - dot * 2.0) * size + square) / maximum(size * (size + weight), 1e-300))
        if home >= 0:
            dot, size, square = dots[home], sizes[0, home], sizes[1, home]
            if sizes[2, home] == 1 or size <= weight:
                margins[row] = np.inf
                continue
            if spherical:
                growth = 2 * dot - weight * own
                costs[home] = 2 - 2 * growth / (np.sqrt(max(square - growth * weight, 0.0)) + np.sqrt(square))
            else:
                costs[home] = ((size * own - 2 * dot) * size + square) / (size * (size - weight))
        best, least, next_least = 0, np.inf, np.inf
        for centre in range(k):
            cost = item(costs, centre)
            next_least = min(next_least, max(cost, least))
            best, least = centre if cost < least else best, min(cost, least)
        margins[row] = next_least - least
        if home >= 0:
            if not costs[home] - least > precision * own:
                continue
            gained += weight * (costs[home] - least)
            _join(rows, row, -weight, own, dots[home], home, clusters)
        _join(rows, row, weight, own, dots[best], best, clusters)
        labels[row] = best
    return gained


@kernel
def regroup(rows: Any, weights: NDArray, order: NDArray, wanted: NDArray, clusters: Any, labels: NDArray) -> None:
    """Give the rows in `order` the `wanted` labels, where -1 is no cluster."""
    (data, indices, indptr), (sums, sizes) = rows, clusters
    for place, row in enumerate(order):
        start, stop = np.intp(indptr[row]), np.intp(indptr[row + 1])
        own = square_of(data, start, stop, fill(sizes, 0.0))
        for centre, weight in ((np.intp(labels[row]), -weights[row]), (np.intp(wanted[place]), weights[row])):
            if centre >= 0:
                product = 0.0
                for i in range(start, stop):
                    product += np.float64(item(data, i)) * sums[np.uintp(item(indices, i)), np.uintp(centre)]
                _join(rows, row, weight, own, product, centre, clusters)
        labels[row] = wanted[place]
