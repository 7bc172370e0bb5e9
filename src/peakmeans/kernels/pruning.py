"""Exact nearest centres from rough products, for very many centres in many features.

Directions are rounded to bytes, perhaps after keeping only a few principal components. What that loses has a known
length, so each product still bounds a distance from below. The centres with the least bounds are measured first, and
then every centre whose bound is within what they gave. Distances have the same bits as those of `screening.py`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel, trailing_zeros
from peakmeans.kernels.layouts import LENGTH
from peakmeans.kernels.quads import ROW_OFFSET, ROW_PEAK, finished, longest_half
from peakmeans.kernels.ranking import clear, copy_lists, empty_lists, insert, keep_least, start_lists
from peakmeans.kernels.screening import ROWS, four_products, quantize, squared_distance
from peakmeans.kernels.simd.bytes import add_byte_products
from peakmeans.kernels.simd.integers import as_floats
from peakmeans.kernels.simd.shuffles import add_pair_products, rounded_pairs
from peakmeans.kernels.simd.vectors import (
    bits,
    broad,
    fill,
    fma,
    item,
    keep_rolled,
    lanes,
    load_as,
    maximum,
    minimum,
    rint,
    sqrt,
    store,
)
from peakmeans.kernels.tiles import fetch, round_up, scratch, store_four

#: A centre's terms: the factors of a row's product, rounding error, length and rest; and a lower bound of ‖v‖².
TERMS = 5


@inlined
def _components(pairs: NDArray, lane: int, basis: NDArray, parts: NDArray) -> None:
    """Write those of a broad vector of directions, at length LENGTH; or, with no basis, the features."""
    zero = broad(pairs)
    width = lanes(zero)
    for four in range(len(basis)):
        products = four_products(pairs, lane, basis, four, (zero, zero, zero, zero))
        for i in range(4):
            store(parts, (4 * four + i) * width, as_floats(products[i]) * (1 / LENGTH))
    for pair in range(0 if len(basis) else len(parts) // (2 * width)):
        keep_rolled()
        both = load_as(zero, pairs, pair * ROWS + lane)
        store(parts, 2 * pair * width, add_pair_products(zero, both, 1))
        store(parts, (2 * pair + 1) * width, add_pair_products(zero, both, 1 << 16))


@inlined
def _two_bytes(parts: NDArray, at: int, scale: Any, lost: Any) -> Any:
    """Two neighbouring parts as the bytes of one number; and `lost` plus the squares of their rounding errors."""
    low, high = load_as(scale, parts, at) * scale, load_as(scale, parts, at + lanes(scale)) * scale
    low_error, high_error = low - rint(low), high - rint(high)
    lost = fma(low_error, low_error, fma(high_error, high_error, lost))
    return fma(rint(high), 256.0, rint(low)) + 257.0 * ROW_OFFSET, lost


@inlined
def _to_bytes(parts: NDArray, length: Any, whole: float, quads: NDArray) -> Any:
    """Round the parts as `quads.py` expects. Return the rows' four factors, which the centres' terms multiply."""
    width = lanes(length)
    count = len(parts) // width
    first, second, peak = fill(length, 0.0), fill(length, 0.0), fill(length, 1.0)
    for at in range(0, len(parts), 4 * width):
        keep_rolled()
        a, b = load_as(length, parts, at), load_as(length, parts, at + width)
        c, e = load_as(length, parts, at + 2 * width), load_as(length, parts, at + 3 * width)
        a, b, c, e = a * a, b * b, c * c, e * e
        first, second, peak = first + (a + b), second + (c + e), maximum(maximum(maximum(a, b), maximum(c, e)), peak)
    step = maximum(sqrt(peak) * (1 / ROW_PEAK), sqrt(maximum(first, second)) * (1 / longest_half(count)))
    scale, lost = fill(length, 1.0) / step, fill(length, 0.0)
    for quad in range(count // 4):
        keep_rolled()
        low, lost = _two_bytes(parts, 4 * quad * width, scale, lost)
        high, lost = _two_bytes(parts, (4 * quad + 2) * width, scale, lost)
        store(quads, quad * width, rounded_pairs(low, high, fill(length, 1.0)))
    rest = sqrt(maximum(fill(length, whole) - (first + second), 0.0))
    return length * step, length * step * sqrt(lost), length, length * rest


@inlined
def _bound(sums: Any, factors: Any, terms: NDArray, centre: int) -> Any:
    at = TERMS * centre
    bound = fma(factors[1], item(terms, at + 1), item(terms, at + 4))
    bound = fma(factors[3], item(terms, at + 3), fma(factors[2], item(terms, at + 2), bound))
    return fma(finished(sums) * factors[0], item(terms, at), bound)


@inlined
def _bound_all(
    quads: NDArray, factors: Any, fours: NDArray, terms: NDArray, tables: Any, values: NDArray, ahead: int
) -> None:
    """Write a lower bound of ‖v‖² − 2 x·v for each centre, and the least of each four.

    Meanwhile as many rows from `ahead` arrive, a little at a time.
    """
    (bounds, leasts), zero, width, count = tables, broad(quads), lanes(factors[0]), fours.shape[1]
    d = values.shape[1]
    share = round_up(-(-width * d // len(fours)), lanes(values))
    for four in range(len(fours)):
        fetch(values, ahead * d + four * share, ahead * d + (four + 1) * share)
        at, centre = 4 * four * count, 4 * four
        a, b = fill(zero, item(fours, at)), fill(zero, item(fours, at + 1))
        c, e = fill(zero, item(fours, at + 2)), fill(zero, item(fours, at + 3))
        for quad in range(count - 1):
            keep_rolled()
            x, place = load_as(zero, quads, quad * width), at + 4 * quad + 4
            a, b = add_byte_products(a, x, item(fours, place)), add_byte_products(b, x, item(fours, place + 1))
            c, e = add_byte_products(c, x, item(fours, place + 2)), add_byte_products(e, x, item(fours, place + 3))
        p, q = _bound(a, factors, terms, centre), _bound(b, factors, terms, centre + 1)
        r, s = _bound(c, factors, terms, centre + 2), _bound(e, factors, terms, centre + 3)
        store_four(bounds, centre * width, width, (p, q, r, s))
        store(leasts, four * width, minimum(minimum(p, q), minimum(r, s)))


@inlined
def _first_ceiling(like: Any, leasts: NDArray, kept: NDArray, count: int) -> Any:
    """A level under which each row has at least `count` bounds. Each run of centres offers only its least."""
    width = lanes(like)
    n_fours = len(leasts) // width
    run = max(1, n_fours // (4 * count))
    clear(like, kept, count)
    for first in range(0, n_fours, run):
        least = fill(like, np.inf)
        for four in range(first, min(first + run, n_fours)):
            keep_rolled()
            least = minimum(load_as(like, leasts, four * width), least)
        keep_least(least, kept, count)
    return load_as(like, kept, (count - 1) * width)


@inlined
def _open_centres(floor: Any, ceiling: Any, tables: Any, k: int, room: Any) -> int:
    """List the centres that have a bound above the floor and within the ceiling, and for which lanes. Return how many.

    It has no branches, since the processor could not guess them.
    """
    (bounds, leasts), (open_fours, centres, open_lanes), width = tables, room, lanes(ceiling)
    n_fours = count = 0
    for four in range(len(leasts) // width):
        keep_rolled()
        open_fours[np.uintp(n_fours)] = four
        n_fours += bits(load_as(ceiling, leasts, four * width) <= ceiling) != 0
    for i in range(n_fours):
        for centre in range(4 * item(open_fours, i), 4 * item(open_fours, i) + 4):
            bound = load_as(ceiling, bounds, centre * width)
            within = bits(bound <= ceiling) & bits(bound > floor)
            centres[np.uintp(count)], open_lanes[np.uintp(count)] = centre, within
            count += (within != 0) & (centre < k)
    return count


@inlined
def _measure(values: NDArray, start: int, lane: int, centres: NDArray, room: Any, count: int, lists: Any) -> int:
    """Put the open centres into their rows' lists, and return the number of distances."""
    (_, listed, open_lanes), d, measured = room, values.shape[1], 0
    for i in range(count):
        centre, within = np.intp(item(listed, i)), item(open_lanes, i)
        ahead = np.intp(item(listed, min(i + 2, count - 1))) * d
        fetch(centres, ahead, ahead + d)
        while within:
            row, measured = lane + trailing_zeros(within), measured + 1
            within &= within - 1
            square = squared_distance(values, start + row, centres, centre)
            insert(lists, row, square, centre)
    return measured


@kernel
def rank_pruned(values: NDArray, described: Any, most: float, labels: NDArray, squares: NDArray) -> tuple[int, bool]:
    """`ranking.rank_all`, until rows need over `most` distances each or one is too long.

    Return the number of rows done, and whether it was the former. `described` is from `pruner.for_pruning`.
    """
    centres, origin, unit, longest, basis, whole, fours, terms = described
    n, d, measured = labels.shape[1], values.shape[1], 0
    tile, pairs = scratch(len(origin) * lanes(values), values.dtype), scratch(len(origin) // 2 * ROWS, np.int32)
    lengths, ceilings = scratch(np.intp(ROWS), np.float32), scratch(np.intp(ROWS), np.float32)
    width, lists, rounding = lanes(broad(lengths)), empty_lists(values, n), 1e-5 + d * 1e-7
    quads = scratch((fours.shape[1] - 1) * width, np.int32)
    parts = scratch(4 * len(quads), np.float32)
    tables = scratch(len(terms) * width, np.float32), scratch(len(fours) * width, np.float32)
    room = np.empty(len(fours) + 1, np.int32), np.empty(len(terms) + 1, np.int32), np.empty(len(terms) + 1, np.int64)
    first_count = n + n // 2 + 1
    kept = scratch(first_count * width, np.float32)
    for start in range(0, len(values), ROWS):
        if measured > most * (start + 2 * ROWS):
            return start, True
        if not quantize(values, start, origin, unit, tile, pairs, lengths) < np.inf:
            return start, False
        start_lists(lists)
        for lane in range(0, min(ROWS, len(values) - start), width):
            length = load_as(broad(lengths), lengths, lane)
            if bits(length > longest):
                return start, False
            _components(pairs, lane, basis, parts)
            _bound_all(quads, _to_bytes(parts, length, whole, quads), fours, terms, tables, values, start + ROWS + lane)
            floor, ceiling = fill(length, -np.inf), _first_ceiling(length, tables[1], kept, first_count)
            for _ in range(2):  # The second ceiling is the n-th least distance so far, in the terms of the bounds.
                count = _open_centres(floor, ceiling, tables, len(centres), room)
                measured += _measure(values, start, lane, centres, room, count, lists)
                for row in range(lane, lane + width):
                    last = item(lists[0], row * lists[2] + lanes(values) + n - 1) / unit / unit
                    own = np.float64(item(lengths, row)) ** 2
                    ceilings[np.uintp(row)] = last - own + rounding * (last + own)
                floor, ceiling = ceiling, load_as(length, ceilings, lane)
        copy_lists(lists, start, labels, squares)
    return len(values), False
