"""The loops for clusters that each have their own norm: Gaussian mixtures and Gustafson-Kessel.

A row's cost in a cluster is ‖(x − v) U‖² plus the cluster's offset. U is upper triangular, or only a diagonal. Centres,
factors and sums are padded with zeros to a multiple of four features. Where m is 0 the costs are −2 ln of a weighted
density; otherwise they are the squared distances of fuzzy c-means.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel
from peakmeans.kernels.shares import TILES, make_room, strip_step, to_pulls, to_shares
from peakmeans.kernels.simd.power import exp2, log2
from peakmeans.kernels.simd.shuffles import four_totals
from peakmeans.kernels.simd.vectors import (
    add_to,
    broad,
    fill,
    fma,
    item,
    keep_rolled,
    lanes,
    load,
    load_as,
    load_some,
    minimum,
    select,
    store,
    total,
)
from peakmeans.kernels.tiles import load_tiles, round_up, scratch

LN_4 = 2 * math.log(2)


@inlined
def _triangular_square(zero: Any, strip: NDArray, lane: int, centres: NDArray, factors: NDArray, cluster: int) -> Any:
    step, d, squares = strip_step(strip), centres.shape[1], zero
    for column in range(0, d, 4):
        a = b = c = e = zero
        for feature in range(column + 4):
            keep_rolled()
            y = load_as(zero, strip, feature * step + lane) - item(centres, cluster * d + feature)
            at = (cluster * d + feature) * d + column
            a, b = fma(y, item(factors, at), a), fma(y, item(factors, at + 1), b)
            c, e = fma(y, item(factors, at + 2), c), fma(y, item(factors, at + 3), e)
        squares = squares + (fma(a, a, b * b) + fma(c, c, e * e))
    return squares


@inlined
def _diagonal_square(zero: Any, strip: NDArray, lane: int, centres: NDArray, factors: NDArray, cluster: int) -> Any:
    step, d, squares = strip_step(strip), centres.shape[1], zero
    for feature in range(d):
        keep_rolled()
        at = cluster * d + feature
        z = (load_as(zero, strip, feature * step + lane) - item(centres, at)) * item(factors, at)
        squares = fma(z, z, squares)
    return squares


@inlined
def _costs(values: NDArray, start: int, count: int, clusters: Any, strip: NDArray, table: NDArray) -> None:
    """Transpose the rows into `strip`, and write their costs to `table`."""
    centres, factors, offsets = clusters
    zero, step = broad(values), strip_step(values)
    for lane in range(0, count, lanes(zero)):
        load_tiles(values, start + lane, lanes(zero), strip[lane:], step)
        for cluster in range(len(centres)):
            if factors.size == centres.size:
                squares = _diagonal_square(zero, strip, lane, centres, factors, cluster)
            else:
                squares = _triangular_square(zero, strip, lane, centres, factors, cluster)
            store(table, cluster * step + lane, squares + item(offsets, cluster))


@inlined
def _label(table: NDArray, count: int, k: int, labels: NDArray, start: int) -> None:
    """The cluster of least cost. `labels` has room for whole vectors."""
    step = strip_step(table)
    for lane in range(0, count, lanes(table)):
        lowest, label = load(table, lane), fill(table, 0.0)
        for cluster in range(1, k):
            keep_rolled()
            cost = load(table, cluster * step + lane)
            label, lowest = select(cost < lowest, cluster, label), minimum(cost, lowest)
        store(labels, start + lane, label)


@inlined
def _to_densities(table: NDArray, count: int, k: int, surprise: NDArray, whole: NDArray) -> None:
    """Turn costs into densities over the row's greatest. Write their sum, and the row's negative log-likelihood."""
    step = strip_step(table)
    for lane in range(0, count, lanes(broad(table))):
        densities = broad(table)
        lowest = load_as(densities, table, lane)
        for at in range(lane + step, k * step, step):
            keep_rolled()
            lowest = minimum(lowest, load_as(densities, table, at))
        for at in range(lane, k * step, step):
            keep_rolled()
            density = exp2((lowest - load_as(densities, table, at)) * (1 / LN_4))
            densities = densities + density
            store(table, at, density)
        store(surprise, lane, fma(log2(densities), -LN_4, lowest) * 0.5)
        store(whole, lane, densities)


@inlined
def _to_responsibilities(
    table: NDArray, weights: NDArray, start: int, count: int, surprise: NDArray, whole: NDArray, sums: NDArray
) -> float:
    """Turn the densities into weighted responsibilities, and add those to `sums`. Return the strip's objective."""
    step, width, costs = strip_step(table), lanes(table), fill(table, 0.0)
    for lane in range(0, count, width):
        keep_rolled()
        if weights.size:
            weight = load_some(costs, weights, start + lane, count - lane)
        else:
            weight = select(load_some(costs, whole, lane, count - lane) > 0.0, 1.0, fill(table, 0.0))
        costs = fma(load(surprise, lane), weight, costs)
        store(whole, lane, select(weight > 0.0, weight / load(whole, lane), 0.0))
    for cluster in range(len(sums)):
        pulls = fill(table, 0.0)
        for lane in range(0, count, width):
            keep_rolled()
            pull = load(table, cluster * step + lane) * load(whole, lane)
            store(table, cluster * step + lane, pull)
            pulls = pulls + pull
        sums[cluster, -4] += total(pulls)
    return total(costs)


@inlined
def _four(array: NDArray, at: int) -> Any:
    step = strip_step(array)
    return load(array, at), load(array, at + step), load(array, at + 2 * step), load(array, at + 3 * step)


@inlined
def _plus_products(sums: Any, four: Any, x: Any) -> Any:
    return fma(four[0], x, sums[0]), fma(four[1], x, sums[1]), fma(four[2], x, sums[2]), fma(four[3], x, sums[3])


@inlined
def _add_four(array: NDArray, at: int, four: Any) -> None:
    add_to(array, at, four_totals(four[0], four[1], four[2], four[3]))


@inlined
def _centre_four(strip: NDArray, first: int, count: int, centre: NDArray, pulls: NDArray, room: Any) -> Any:
    """For four features, write y = x − v and w y to `room`. Return Σ w y and Σ w y²."""
    (centred, pulled), step, zero = room, strip_step(strip), fill(strip, 0.0)
    va, vb, vc, ve = item(centre, first), item(centre, first + 1), item(centre, first + 2), item(centre, first + 3)
    sums = squares = zero, zero, zero, zero
    for lane in range(0, count, lanes(strip)):
        keep_rolled()
        x, pull = _four(strip, first * step + lane), load(pulls, lane)
        y = x[0] - va, x[1] - vb, x[2] - vc, x[3] - ve
        w = y[0] * pull, y[1] * pull, y[2] * pull, y[3] * pull
        for i in range(4):
            store(centred, (first + i) * step + lane, y[i])
            store(pulled, i * step + lane, w[i])
        sums = sums[0] + w[0], sums[1] + w[1], sums[2] + w[2], sums[3] + w[3]
        a, b, c, e = squares
        squares = fma(w[0], y[0], a), fma(w[1], y[1], b), fma(w[2], y[2], c), fma(w[3], y[3], e)
    return sums, squares


@inlined
def _add_products(room: Any, first: int, count: int, scatters: NDArray, at: int, d: int) -> None:
    """Add Σ w y yᵀ to four columns of a scatter matrix, down to its diagonal."""
    centred, pulled = room
    step, width, zero = strip_step(centred), lanes(centred), fill(centred, 0.0)
    # Sixteen sums need the registers of AVX-512. The bits are the same either way.
    roomy = lanes(broad(centred)) > width
    for row in range(0, first + 4, 4 if roomy else 1):
        a = b = c = e = zero, zero, zero, zero
        for lane in range(0, count, width):
            keep_rolled()
            w, y = _four(pulled, lane), row * step + lane
            a = _plus_products(a, w, load(centred, y))
            if roomy:
                b = _plus_products(b, w, load(centred, y + step))
                c = _plus_products(c, w, load(centred, y + 2 * step))
                e = _plus_products(e, w, load(centred, y + 3 * step))
        _add_four(scatters, at + row * d, a)
        if roomy:
            _add_four(scatters, at + (row + 1) * d, b)
            _add_four(scatters, at + (row + 2) * d, c)
            _add_four(scatters, at + (row + 3) * d, e)


@kernel
def add_scatters(
    values: NDArray, weights: NDArray, clusters: Any, m: float, sums: NDArray, scatters: NDArray, labels: NDArray
) -> float:
    """Add Σ w (x − v) and Σ w to each cluster's row of `sums`, and return the objective.

    w is a row's weight times its responsibility, or uᵐ. `scatters` is shaped like the factors, and takes the upper
    triangles or the diagonals of Σ w (x − v)(x − v)ᵀ. It and `labels` may be empty.
    """
    centres = clusters[0]
    (k, d), step, objective = centres.shape, strip_step(values), 0.0
    strip, table, least, whole = make_room(values, k)
    room = scratch(d * step, values.dtype), scratch(4 * step, values.dtype)
    for start in range(0, len(values), TILES * lanes(values)):
        count = min(TILES * lanes(values), len(values) - start)
        _costs(values, start, count, clusters, strip, table)
        if labels.size:
            _label(table, count, k, labels, start)
        if m == 0:
            _to_densities(table, count, k, least, whole)
            objective += _to_responsibilities(table, weights, start, count, least, whole, sums)
        else:
            to_shares(table, count, k, m, np.bool_(True), least, whole)
            objective += to_pulls(table, weights, start, count, m, least, whole, sums)
        for cluster in range(k if scatters.size else 0):
            centre, pulls = centres[cluster], table[cluster * step :]
            for first in range(0, d, 4):
                residuals, squares = _centre_four(strip, first, count, centre, pulls, room)
                _add_four(sums, cluster * sums.shape[1] + first, residuals)
                if scatters.size == centres.size:
                    _add_four(scatters, cluster * d + first, squares)
                else:
                    _add_products(room, first, count, scatters, cluster * d * d + first, d)
    return objective


@inlined
def _write_table(table: NDArray, count: int, out: NDArray, start: int) -> None:
    step = strip_step(table)
    for lane in range(count):
        for cluster in range(out.shape[1]):
            out[np.uintp(start + lane), np.uintp(cluster)] = item(table, cluster * step + lane)


@kernel
def tabulate(
    values: NDArray, clusters: Any, m: float, labels: NDArray, lowest: NDArray, costs: NDArray, memberships: NDArray
) -> None:
    """Write each row's label, and its least cost; or its negative log-likelihood, if m is negative.

    `costs` and `memberships` have a column for each cluster, or are empty. The others have room for whole vectors.
    """
    k, step, width = len(clusters[0]), strip_step(values), lanes(values)
    strip, table, least, whole = make_room(values, k)
    for start in range(0, len(values), TILES * width):
        count = min(TILES * width, len(values) - start)
        _costs(values, start, count, clusters, strip, table)
        _label(table, count, k, labels, start)
        for lane in range(count):
            lowest[np.uintp(start + lane)] = item(table, item(labels, start + lane) * step + lane)
        if costs.size:
            _write_table(table, count, costs, start)
        if m < 0 or (m == 0 and memberships.size):
            _to_densities(table, count, k, least, whole)
        elif memberships.size:
            to_shares(table, count, k, m, np.bool_(False), least, whole)
        for lane in range(0, round_up(count, width) * (m < 0), width):
            store(lowest, start + lane, load(least, lane))
        if memberships.size:
            for row in range(0, k * step, step):
                for lane in range(0, count, width):
                    keep_rolled()
                    store(table, row + lane, load(table, row + lane) / load(whole, lane))
            _write_table(table, count, memberships, start)
