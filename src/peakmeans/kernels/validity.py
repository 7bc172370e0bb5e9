"""The loops behind the validity indices."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel
from peakmeans.kernels.simd.power import exp2, log2
from peakmeans.kernels.simd.vectors import (
    add_to,
    fill,
    fma,
    item,
    lanes,
    load,
    load_as,
    load_some,
    minimum,
    quad,
    select,
    sqrt,
    store,
    total,
)
from peakmeans.kernels.tiles import all_distances, load_tile, scratch


@kernel
def add_membership_sums(
    values: NDArray, weights: NDArray, fours: NDArray, k: int, m: float, sums: NDArray, gaps: Any
) -> None:
    """Add Σ w u², −Σ w u ln u, Σ w uᵐ d² and Σ w uᵐ d, over rows and centres, to the four `sums`.

    In the terms of `fuzzy.py`, uᵢ = tᵢ / S. So each is a sum over tᵢ, scaled once S is known, and no uᵢ is formed.
    """
    n, d = values.shape
    width = lanes(values)
    tile, table = scratch(d * width, values.dtype), scratch(4 * len(fours) * width, values.dtype)
    by_row, found = np.empty((5, width)), quad(0.0, 0.0, 0.0, 0.0)
    for first in range(0, n, width):
        load_tile(values, first, tile, np.intp(0), width)
        all_distances(fill(values, 0.0), tile, np.intp(0), width, fours, table, gaps)
        least = load(table, 0)
        for centre in range(1, k):
            least = minimum(least, load(table, centre * width))
        ones = rest = squares = logarithms = lengths = fill(values, 0.0)
        for centre in range(k):
            distance = load(table, centre * width)
            ratio = select(distance > least, least / distance, 1.0)
            logarithm = log2(ratio) * (1 / (m - 1))
            share = ratio if m == 2 else select(ratio > 0.0, exp2(logarithm), 0.0)
            ones, rest = select(distance > least, ones, ones + share), select(distance > least, rest + share, rest)
            squares, logarithms = fma(share, share, squares), fma(share, logarithm, logarithms)
            lengths = fma(share * ratio, sqrt(distance), lengths)
        whole = ones + rest
        # A nearly crisp row's entropy lies in the digits that this sum rounds away.
        scale, lost = exp2(log2(whole) * -m), rest - (whole - ones)
        store(by_row, 0, squares / (whole * whole))
        store(by_row, width, (log2(whole) - logarithms / whole) * math.log(2) + lost / whole)
        store(by_row, 2 * width, least * whole)
        store(by_row, 3 * width, lengths)
        store(by_row, 4 * width, scale)
        for lane in range(min(width, n - first)):
            factor = by_row[4, lane]  # Applied in float64, where the products cannot vanish.
            row = quad(by_row[0, lane], by_row[1, lane], by_row[2, lane] * factor, by_row[3, lane] * factor)
            found = fma(row, weights[first + lane] if weights.size else 1.0, found)
    add_to(sums, 0, found)


@inlined
def _add_square(offset: Any, squares: Any, lacking: Any, gaps: Any) -> Any:
    if gaps is None:
        return fma(offset, offset, squares), lacking
    absent = offset != offset
    return select(absent, squares, fma(offset, offset, squares)), select(absent, lacking + 1.0, lacking)


@kernel
def add_scatter(values: NDArray, weights: NDArray, labels: NDArray, means: NDArray, sums: NDArray, gaps: Any) -> None:
    """Add w ‖x − mean‖ and w ‖x − mean‖² to each label's row of `sums`, in float64 whatever the rows' dtype."""
    n, d = values.shape
    whole, four = d & -4, quad(0.0, 0.0, 0.0, 0.0)
    for row in range(n):
        label = np.uintp(labels[row])
        x, mean, squares, lacking = row * d, np.intp(label) * d, four, four
        for feature in range(0, whole, 4):
            offset = load_as(four, values, x + feature) - load_as(four, means, mean + feature)
            squares, lacking = _add_square(offset, squares, lacking, gaps)
        if whole < d:
            offset = load_some(four, values, x + whole, d - whole) - load_some(four, means, mean + whole, d - whole)
            squares, lacking = _add_square(offset, squares, lacking, gaps)
        square, weight = total(squares), weights[row] if weights.size else 1.0
        if gaps is not None:
            square *= d / (d - total(lacking))
        sums[label, 0] += weight * math.sqrt(square)
        sums[label, 1] += weight * square


@kernel
def mean_distances(
    probes: NDArray, groups: NDArray, fours: NDArray, shares: NDArray, ends: NDArray, squared: bool, out: NDArray
) -> None:
    """Write each probe's mean distance to its own group of rows, and the least to another, as the two rows of `out`.

    The rows are in `fours`, group after group up to each of `ends`. Their `shares` add up to 1 in each group.
    `groups` holds the probes' group numbers in the probes' dtype, and `out` has room for whole vectors.
    """
    n, d = probes.shape
    width = lanes(probes)
    tile, table = scratch(d * width, probes.dtype), scratch(4 * len(fours) * width, probes.dtype)
    for first in range(0, n, width):
        load_tile(probes, first, tile, np.intp(0), width)
        all_distances(fill(probes, 0.0), tile, np.intp(0), width, fours, table, None)
        own, other = fill(probes, 0.0), fill(probes, np.inf)
        home = load_some(own, groups, first, min(width, n - first))
        for group in range(len(ends)):
            mean = fill(probes, 0.0)
            for row in range(ends[group - 1] if group else 0, ends[group]):
                square = load(table, row * width)
                mean = fma(square if squared else sqrt(square), item(shares, row), mean)
            away = home != group
            own, other = select(away, own, mean), select(away, minimum(mean, other), other)
        store(out, first, own)
        store(out, out.shape[1] + first, other)
