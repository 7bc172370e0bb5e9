"""Nearest centres for many features and many centres: screen in int16, then decide in full precision.

With x and v measured from a common origin, ‖x − v‖² = ‖x‖² + (‖v‖² − 2 x·v). Each vector is rounded to int16 at
length LENGTH, which bounds the error of x·v by `slack` ‖x‖ ‖v‖. Where that leaves more than one centre that may be
nearest, those get an exact distance.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.adding import add_residuals
from peakmeans.kernels.compiling import inlined, kernel, trailing_zeros
from peakmeans.kernels.layouts import LENGTH
from peakmeans.kernels.nearest import rank
from peakmeans.kernels.simd.shuffles import add_pair_products, rounded_pairs
from peakmeans.kernels.simd.vectors import (
    bits,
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
    sqrt,
    store,
    total,
)
from peakmeans.kernels.tiles import fetch, load_tile, round_up, scratch, store_four

#: Rows that share each block of centres while it is in cache.
ROWS = 64


@inlined
def squared_distance(values: NDArray, row: int, centres: NDArray, centre: int) -> float:
    d, width = values.shape[1], lanes(values)
    x, v = min(row, len(values) - 1) * d, centre * d
    whole, sums = d & -width, fill(values, 0.0)
    for feature in range(0, whole, width):
        keep_rolled()
        gap = load(values, x + feature) - load(centres, v + feature)
        sums = fma(gap, gap, sums)
    if whole < d:
        gap = load_some(sums, values, x + whole, d - whole) - load_some(sums, centres, v + whole, d - whole)
        sums = fma(gap, gap, sums)
    return total(sums)


@inlined
def quantize(
    values: NDArray, start: int, origin: NDArray, unit: float, tile: NDArray, pairs: NDArray, lengths: NDArray
) -> float:
    """For ROWS rows: write the directions from the origin in pairs of int16, and the lengths. Return their sum.

    `origin` is padded with zeros to a multiple of four features.
    """
    width, sums = lanes(values), fill(values, 0.0)
    for lane in range(0, min(ROWS, len(values) - start), width):
        load_tile(values, start + lane, tile, np.intp(0), width)
        evens = odds = fill(values, 0.0)
        for feature in range(0, len(origin), 2):
            keep_rolled()
            even = load(tile, feature * width) - item(origin, feature)
            odd = load(tile, (feature + 1) * width) - item(origin, feature + 1)
            store(tile, feature * width, even)
            store(tile, (feature + 1) * width, odd)
            evens, odds = fma(even, even, evens), fma(odd, odd, odds)
        length = sqrt(evens + odds)
        scale = select(length > 0.0, fill(length, LENGTH) / length, 0.0)
        for pair in range(len(origin) // 2):
            keep_rolled()
            even, odd = load(tile, 2 * pair * width), load(tile, (2 * pair + 1) * width)
            store(pairs, pair * ROWS + lane, rounded_pairs(even, odd, scale))
        store(lengths, lane, length * (1 / unit))
        sums = sums + length
    return total(sums)


@inlined
def four_products(pairs: NDArray, lane: int, fours: NDArray, four: int, sums: Any) -> Any:
    """Add the products of a broad vector of rows with the centres `fours[four]` to four sums."""
    count, (a, b, c, e) = fours.shape[1], sums
    for pair in range(count):
        keep_rolled()
        x, centre = load_as(a, pairs, pair * ROWS + lane), 4 * (four * count + pair)
        a = add_pair_products(a, x, item(fours, centre))
        b = add_pair_products(b, x, item(fours, centre + 1))
        c = add_pair_products(c, x, item(fours, centre + 2))
        e = add_pair_products(e, x, item(fours, centre + 3))
    return a, b, c, e


@inlined
def all_products(values: NDArray, ahead: int, pairs: NDArray, fours: NDArray, products: NDArray) -> None:
    """Of ROWS directions with every centre's. Meanwhile the rows from `ahead` arrive, a little at a time."""
    d = values.shape[1]
    share = round_up(-(-ROWS * d // len(fours)), lanes(values))
    for four in range(len(fours)):
        fetch(values, ahead * d + four * share, ahead * d + (four + 1) * share)
        for lane in range(0, ROWS, lanes(broad(pairs))):
            zero = broad(pairs)
            found = four_products(pairs, lane, fours, four, (zero, zero, zero, zero))
            store_four(products, 4 * four * ROWS + lane, np.intp(ROWS), found)


@inlined
def lower_bound(products: NDArray, lane: int, length: Any, terms: NDArray, centre: int) -> Any:
    """Of ‖v‖² − 2 x·v."""
    product = load_as(length, products, centre * ROWS + lane)
    slope = fma(product, item(terms, 4 * centre), item(terms, 4 * centre + 1))
    return fma(slope, length, item(terms, 4 * centre + 2))


@inlined
def _decide(
    values: NDArray, start: int, lane: int, centres: NDArray, products: NDArray, terms: NDArray, room: Any, found: Any
) -> None:
    """Label a broad vector of rows. `rests` gets a lower bound of ‖x − v‖² for the centres with no exact distance.

    `best` and `second` get the two least exact distances, where any were needed.
    """
    lengths, rests, slopes, doubts = room
    labels, best, second = found
    length = load_as(broad(lengths), lengths, lane)
    label, least, rest = fill(length, 0.0), fill(length, np.inf), fill(length, np.inf)
    for centre in range(len(centres)):
        keep_rolled()
        label, least, rest = rank(lower_bound(products, lane, length, terms, centre), centre, label, least, rest)
    store(labels, lane, label)
    for at in range(lane, lane + lanes(length)):
        keep_rolled()
        own = 4 * np.intp(item(labels, at))
        slopes[np.uintp(at)], doubts[np.uintp(at)] = item(terms, own + 1), item(terms, own + 3)
    ceiling = fma(load_as(length, slopes, lane), length * -2.0, least) + load_as(length, doubts, lane)
    if bits(rest <= ceiling):
        rest = fill(length, np.inf)
        for centre in range(len(centres)):
            lower = lower_bound(products, lane, length, terms, centre)
            rest = minimum(select(lower > ceiling, lower, np.inf), rest)
            open_lanes = bits(lower <= ceiling) & bits(label != centre)
            while open_lanes:
                row = np.uintp(lane + trailing_zeros(open_lanes))
                open_lanes &= open_lanes - 1
                if best[row] < 0:
                    best[row] = squared_distance(values, start + np.intp(row), centres, np.intp(labels[row]))
                distance = squared_distance(values, start + np.intp(row), centres, centre)
                second[row] = min(second[row], max(best[row], distance))
                if distance < best[row] or (distance == best[row] and centre < labels[row]):
                    labels[row], best[row] = centre, distance
    store(rests, lane, fma(length, length * (1 - 1e-5), rest))


@kernel
def screen(values: NDArray, weights: NDArray, described: Any, found: Any, padded: NDArray, sums: NDArray) -> float:
    """Write each row's label, least squared distance, and a tight lower bound of the next; and add the rows to `sums`.

    Outputs that are empty are left out. Return Σ w ‖x − v‖² if there are sums, and NaN on meeting a row too long
    to square. `described` is what `layouts.for_screening` gives for the centres.
    """
    centres, origin, unit, fours, terms = described
    all_labels, all_best, all_second = found
    tile, pairs = scratch(len(origin) * lanes(values), values.dtype), scratch(len(origin) // 2 * ROWS, np.int32)
    products, labels = scratch(4 * len(fours) * ROWS, np.int32), scratch(np.intp(ROWS), np.int32)
    singles, exact = scratch(np.intp(4 * ROWS), np.float32), scratch(np.intp(2 * ROWS), values.dtype)
    room = singles[:ROWS], singles[ROWS : 2 * ROWS], singles[2 * ROWS : 3 * ROWS], singles[3 * ROWS :]
    best, second, error = exact[:ROWS], exact[ROWS:], 0.0
    for start in range(0, len(values), ROWS):
        count = min(ROWS, len(values) - start)
        if not quantize(values, start, origin, unit, tile, pairs, room[0]) < np.inf:
            return np.nan
        all_products(values, start + ROWS, pairs, fours, products)
        for lane in range(0, ROWS, lanes(values)):
            store(best, lane, fill(values, -1.0))
            store(second, lane, fill(values, np.inf))
        for lane in range(0, count, lanes(broad(labels))):
            _decide(values, start, lane, centres, products, terms, room, (labels, best, second))
        for lane in range(0, count * (all_labels.size > 0), lanes(labels)):
            store(all_labels, start + lane, load(labels, lane))
        for lane in range(count * (all_best.size > 0)):
            row, own = np.uintp(start + lane), np.intp(item(labels, lane))
            all_best[row] = least = squared_distance(values, start + lane, centres, own)
            all_second[row] = max(least, min(item(second, lane), item(room[1], lane) * unit * unit))
        if sums.size:
            error += add_residuals(values, weights, start, start + count, labels, padded, sums)
    return error
