"""Nearest centres for many features and many centres: screen in int16, then decide in full precision.

With x and v measured from a common origin, ‖x − v‖² = ‖x‖² + (‖v‖² − 2 x·v). Each vector is rounded to int16 at
length LENGTH, which bounds the error of x·v by `slack` ‖x‖ ‖v‖. Only the centres that this cannot rule out get an
exact distance: usually one or two.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel
from peakmeans.kernels.shuffles import add_pair_products, as_float32
from peakmeans.kernels.tiles import load_tile, round_up, store_four
from peakmeans.kernels.vectors import (
    bits,
    fill,
    fma,
    keep_rolled,
    lanes,
    load,
    load_some,
    maximum,
    minimum,
    prefetch,
    rint,
    select,
    spread,
    store,
    total,
)

LENGTH = 32_000.0
ROWS = 16
#: Tiles that share each block of centres while it is in cache.
TILES = 4


@inlined
def _squared_distance(values: NDArray, row: int, centres: NDArray, centre: int) -> float:
    d, width = values.shape[1], lanes(values)
    whole, sums = d & -width, fill(values, 0.0)
    for feature in range(0, whole, width):
        keep_rolled()
        gap = load(values, row * d + feature) - load(centres, centre * d + feature)
        sums = fma(gap, gap, sums)
    if whole < d:
        gap = load_some(values, row * d + whole, d - whole) - load_some(centres, centre * d + whole, d - whole)
        sums = fma(gap, gap, sums)
    return total(sums)


@inlined
def _quantize(values: NDArray, first: int, origin: NDArray, out: NDArray, norms: NDArray) -> None:
    """For the rows from `first`, write the direction from the origin in int16, and the distance from it."""
    n, d = values.shape
    width, stride = lanes(values), out.shape[1]
    whole = d & -width
    for i in range(len(out)):
        keep_rolled()
        norms[i] = np.sqrt(_squared_distance(values, min(first + i, n - 1), origin, np.intp(0)))
    for i in range(len(out)):
        row = min(first + i, n - 1) * d
        scale = fill(values, LENGTH / norms[i] if norms[i] > 0 else 0.0)
        for feature in range(0, whole, width):
            keep_rolled()
            store(out, i * stride + feature, rint((load(values, row + feature) - load(origin, feature)) * scale))
        if whole < d:
            gap = load_some(values, row + whole, d - whole) - load_some(origin, whole, d - whole)
            store(out, i * stride + whole, rint(gap * scale))


@kernel
def quantize(values: NDArray, origin: NDArray, out: NDArray, norms: NDArray) -> None:
    _quantize(values, np.intp(0), origin, out, norms)


@inlined
def _four_products(tile: NDArray, at: int, fours: NDArray, four: int) -> Any:
    pairs = fours.shape[1]
    a = b = c = e = fill(tile, 0)
    for pair in range(pairs):
        x = load(tile, at + pair * ROWS)
        centre = 4 * (four * pairs + pair)
        a = add_pair_products(a, x, spread(fours, centre))
        b = add_pair_products(b, x, spread(fours, centre + 1))
        c = add_pair_products(c, x, spread(fours, centre + 2))
        e = add_pair_products(e, x, spread(fours, centre + 3))
    return a, b, c, e


@inlined
def _lower_bound(products: NDArray, at: int, length: Any, terms: NDArray, centre: int) -> Any:
    """Of ‖v‖² − 2 x·v."""
    product = as_float32(load(products, at + centre * ROWS))
    slope = fma(product, spread(terms, 4 * centre), spread(terms, 4 * centre + 1))
    return fma(slope, length, spread(terms, 4 * centre + 2))


@inlined
def _decide(
    values: NDArray,
    first: int,
    centres: NDArray,
    products: NDArray,
    at: int,
    length: Any,
    terms: NDArray,
    found: Any,
    room: NDArray,
) -> Any:
    """Label a tile, with exact distances. Return a lower bound of ‖v‖² − 2 x·v over the centres that got none."""
    labels, best, second = found
    last = len(values) - 1
    label = centre = fill(length, 0.0)
    least = rest = fill(length, np.inf)
    for j in range(len(centres)):
        keep_rolled()
        lower = _lower_bound(products, at, length, terms, j)
        rest = minimum(maximum(least, lower), rest)
        label, least, centre = select(lower < least, centre, label), minimum(lower, least), centre + 1.0
    store(labels, first, label)
    for lane in range(ROWS):
        keep_rolled()
        slot = np.uintp(first + lane)
        own = np.uintp(labels[slot])
        best[slot], second[slot] = _squared_distance(values, min(first + lane, last), centres, np.intp(own)), np.inf
        room[0, lane], room[1, lane] = terms[own, 1], terms[own, 3]
    ceiling = fma(load(room, 0), length * -2.0, least) + load(room, ROWS)
    if bits(rest > ceiling) == 0xFFFF:
        return rest
    rest = fill(length, np.inf)
    for j in range(len(centres)):
        lower = _lower_bound(products, at, length, terms, j)
        rest = minimum(select(lower > ceiling, lower, np.inf), rest)
        open_lanes = (bits(lower > ceiling) ^ 0xFFFF) & (bits(label < j) | bits(label > j))
        while open_lanes:
            row = first + trailing_zeros(open_lanes)
            open_lanes &= open_lanes - 1
            distance = _squared_distance(values, min(row, last), centres, j)
            second[row] = min(second[row], max(best[row], distance))
            if distance < best[row] or (distance == best[row] and j < labels[row]):
                labels[row], best[row] = j, distance
    return rest


@kernel
def screen_nearest(
    values: NDArray,
    centres: NDArray,
    origin: NDArray,
    unit: float,
    fours: NDArray,
    terms: NDArray,
    labels: NDArray,
    best: NDArray,
    second: NDArray,
) -> None:
    """Write each row's label, its least squared distance, and a tight lower bound of the next one.

    `terms` holds, for each centre and in lengths of `unit`: the factor that turns an integer product into
    −2 x·v / ‖x‖; minus that value's greatest error; a lower bound of ‖v‖²; and the gap to its upper bound.
    """
    n, d = values.shape
    tile_size, products_size = round_up(d, ROWS) // 2 * ROWS, len(terms) * ROWS
    pairs = np.zeros((TILES * ROWS, tile_size // ROWS), np.int32)
    directions = pairs.view(np.int16)
    tiles, products = np.empty(TILES * tile_size, np.int32), np.empty(TILES * products_size, np.int32)
    norms, room = np.empty(TILES * ROWS, values.dtype), np.empty((2, ROWS), np.float32)
    for start in range(0, n, TILES * ROWS):
        _quantize(values, start, origin, directions, norms)
        for t in range(TILES):
            load_tile(pairs, t * ROWS, tiles, t * tile_size)
        # The next rows arrive a little at a time, during the arithmetic on these.
        ahead, lines = (start + TILES * ROWS) * d, -(-TILES * ROWS * d // (lanes(values) * len(fours)))
        for four in range(len(fours)):
            for line in range(four * lines, four * lines + lines):
                keep_rolled()
                prefetch(values, ahead + line * lanes(values))
            for t in range(TILES):
                keep_rolled()
                four_products = _four_products(tiles, t * tile_size, fours, four)
                store_four(products, t * products_size + 4 * four * ROWS, np.intp(ROWS), four_products)
        for first in range(start, min(start + TILES * ROWS, n), ROWS):
            for lane in range(ROWS):
                room[0, lane] = norms[np.uintp(first - start + lane)] / unit
            length, at = load(room, 0), (first - start) // ROWS * products_size
            rest = _decide(values, first, centres, products, at, length, terms, (labels, best, second), room)
            store(room, 0, fma(length, length * (1 - 1e-5), rest))
            for lane in range(ROWS):
                row = np.uintp(first + lane)
                second[row] = max(best[row], min(second[row], room[0, lane] * unit * unit))
