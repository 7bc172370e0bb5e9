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
from peakmeans.kernels.tiles import load_tile, round_up
from peakmeans.kernels.vectors import (
    bits,
    fill,
    fma,
    lanes,
    load,
    load_some,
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
    whole = d & -width
    gap = load_some(values, row * d + whole, d - whole) - load_some(centres, centre * d + whole, d - whole)
    sums = gap * gap
    for feature in range(0, whole, width):
        gap = load(values, row * d + feature) - load(centres, centre * d + feature)
        sums = fma(gap, gap, sums)
    return total(sums)


@inlined
def _quantize(values: NDArray, row: int, origin: NDArray, out: NDArray, at: int) -> float:
    """Write the row's direction from the origin in int16, and return its distance from the origin."""
    d, width = values.shape[1], lanes(values)
    norm = np.sqrt(_squared_distance(values, row, origin, np.intp(0)))
    scale = LENGTH / norm if norm > 0 else 0.0
    whole = d & -width
    for feature in range(0, whole, width):
        store(out, at + feature, rint((load(values, row * d + feature) - load(origin, feature)) * scale))
    if whole < d:
        gap = load_some(values, row * d + whole, d - whole) - load_some(origin, whole, d - whole)
        store(out, at + whole, rint(gap * scale))
    return norm


@kernel
def quantize(values: NDArray, origin: NDArray, out: NDArray, norms: NDArray) -> None:
    for row in range(len(values)):
        norms[row] = _quantize(values, row, origin, out, row * out.shape[1])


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
def _bound(product: Any, norm: Any, terms: NDArray, centre: int, lowers: NDArray, at: int, ceiling: Any) -> Any:
    """Store a lower bound of ‖v‖² − 2 x·v, and return the least upper bound so far."""
    doubt = spread(terms, 4 * centre + 1)
    lower = fma(fma(as_float32(product), spread(terms, 4 * centre), doubt), norm, spread(terms, 4 * centre + 2))
    store(lowers, at + centre * ROWS, lower)
    return minimum(fma(doubt, norm * -2.0, lower) + spread(terms, 4 * centre + 3), ceiling)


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
    tile_size, lowers_size = round_up(d, ROWS) // 2 * ROWS, len(terms) * ROWS
    pairs = np.zeros((ROWS, tile_size // ROWS), np.int32)
    directions = pairs.view(np.int16)
    tiles = np.empty(TILES * tile_size, np.int32)
    lowers = np.empty(TILES * lowers_size, np.float32)
    norms, ceilings = np.empty(TILES * ROWS, np.float32), np.empty(TILES * ROWS, np.float32)
    for start in range(0, n, TILES * ROWS):
        for t in range(TILES):
            for lane in range(ROWS):
                row = min(start + t * ROWS + lane, n - 1)
                norm = _quantize(values, row, origin, directions, lane * directions.shape[1])
                norms[t * ROWS + lane] = norm / unit
            load_tile(pairs, np.intp(0), tiles, t * tile_size)
            store(ceilings, t * ROWS, fill(ceilings, np.inf))
        # The next rows arrive a little at a time, during the arithmetic on these.
        ahead, lines = (start + TILES * ROWS) * d, -(-TILES * ROWS * d // (lanes(values) * len(fours)))
        for four in range(len(fours)):
            for line in range(four * lines, four * lines + lines):
                prefetch(values, ahead + line * lanes(values))
            for t in range(TILES):
                a, b, c, e = _four_products(tiles, t * tile_size, fours, four)
                length, ceiling, at = load(norms, t * ROWS), load(ceilings, t * ROWS), t * lowers_size
                ceiling = _bound(a, length, terms, 4 * four, lowers, at, ceiling)
                ceiling = _bound(b, length, terms, 4 * four + 1, lowers, at, ceiling)
                ceiling = _bound(c, length, terms, 4 * four + 2, lowers, at, ceiling)
                ceiling = _bound(e, length, terms, 4 * four + 3, lowers, at, ceiling)
                store(ceilings, t * ROWS, ceiling)
        for t in range(TILES):
            first = start + t * ROWS
            if first >= n:
                break
            for lane in range(ROWS):
                best[first + lane] = second[first + lane] = np.inf
            ceiling, least_ruled_out = load(ceilings, t * ROWS), fill(ceilings, np.inf)
            for centre in range(len(centres)):
                lower = load(lowers, t * lowers_size + centre * ROWS)
                ruled_out = lower > ceiling
                least_ruled_out = minimum(select(ruled_out, lower, np.inf), least_ruled_out)
                open_lanes = bits(ruled_out) ^ 0xFFFF
                while open_lanes:
                    row = first + trailing_zeros(open_lanes)
                    open_lanes &= open_lanes - 1
                    distance = _squared_distance(values, min(row, n - 1), centres, centre)
                    second[row] = min(second[row], max(best[row], distance))
                    if distance < best[row]:
                        labels[row], best[row] = centre, distance
            length = load(norms, t * ROWS)
            store(ceilings, t * ROWS, fma(length, length * (1 - 1e-5), least_ruled_out))
            for lane in range(ROWS):
                row = first + lane
                second[row] = max(best[row], min(second[row], ceilings[t * ROWS + lane] * unit * unit))
