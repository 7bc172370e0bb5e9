"""Nearest centres for few features and many centres: find the nearest group in int16, then measure its centres.

Rows and centres are rounded to one grid, where squared distances are exact integers and a distance is off by at most
`slack` steps. Only the least of each GROUP consecutive centres is kept, since with so few features, noting which
centre it was would cost more than the distance. Exact distances have the same bits as those of `nearest.py`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel, trailing_zeros
from peakmeans.kernels.layouts import GROUP, LENGTH
from peakmeans.kernels.nearest import rank
from peakmeans.kernels.screening import ROWS, four_products
from peakmeans.kernels.simd.shuffles import add_pair_products, rounded_pairs
from peakmeans.kernels.simd.vectors import (
    bits,
    broad,
    fill,
    fma,
    hidden,
    item,
    keep_rolled,
    lanes,
    load,
    load_as,
    maximum,
    minimum,
    select,
    sixteen,
    smallest,
    sqrt,
    store,
    total,
)
from peakmeans.kernels.tiles import load_tile, scratch


@inlined
def round_rows(
    values: NDArray, start: int, origin: NDArray, scale: float, tile: NDArray, pairs: NDArray, lengths: NDArray
) -> float:
    """For ROWS rows: write their places on the grid in pairs of int16, and their squared lengths. Return their sum."""
    width, sums = lanes(values), fill(values, 0.0)
    for lane in range(0, ROWS, width):
        load_tile(values, start + lane, tile, np.intp(0), width)
        squares = fill(values, 0.0)
        for pair in range(len(origin) // 2):
            keep_rolled()
            even = load(tile, 2 * pair * width) - item(origin, 2 * pair)
            odd = load(tile, (2 * pair + 1) * width) - item(origin, 2 * pair + 1)
            store(pairs, pair * ROWS + lane, rounded_pairs(even, odd, fill(values, scale)))
            squares = fma(even, even, fma(odd, odd, squares))
        store(lengths, lane, squares * scale * scale)
        sums = sums + squares
    return total(sums)


@inlined
def least_of_groups(pairs: NDArray, lane: int, fours: NDArray, squares: NDArray, table: NDArray) -> None:
    """For a broad vector of rows, write the least squared distance on the grid to each group."""
    own = broad(pairs)
    for pair in range(fours.shape[1]):
        keep_rolled()
        x = load_as(own, pairs, pair * ROWS + lane)
        own = add_pair_products(own, x, x)
    for group in range(len(squares) // GROUP):
        least = fill(own, 2**31 - 1)
        for centre in range(group * GROUP, group * GROUP + GROUP, 4):
            keep_rolled()
            a, b = fill(own, item(squares, centre)), fill(own, item(squares, centre + 1))
            c, e = fill(own, item(squares, centre + 2)), fill(own, item(squares, centre + 3))
            a, b, c, e = four_products(pairs, lane, fours, centre >> 2, (a, b, c, e))
            least = minimum(minimum(minimum(a, b), minimum(c, e)), least)
        store(table, group * lanes(own), least + own)


@inlined
def widened(squares: Any, steps: float, lengths: NDArray, lane: int) -> Any:
    """Squared distances on the grid, made `steps` longer. Infinite for rows that lie off the grid."""
    reach = sqrt(squares) + steps
    return select(load_as(squares, lengths, lane) < LENGTH**2, reach * reach, np.inf)


@inlined
def group_distances(values: NDArray, row: int, columns: NDArray, group: int) -> Any:
    """Exact and squared. Here the lanes are centres."""
    d, sums = values.shape[1], sixteen(values)
    x = min(row, len(values) - 1) * d
    for feature in range(d):
        keep_rolled()
        gap = load_as(sums, columns, (group * d + feature) * GROUP) - item(values, x + feature)
        sums = fma(gap, gap, sums)
    return sums


@inlined
def _nearest_in(values: NDArray, row: int, columns: NDArray, group: int, with_second: bool) -> Any:
    distances = group_distances(values, row, columns, group)
    second = least = smallest(distances)
    nearest = bits(distances <= least)
    if with_second and not nearest & (nearest - 1):
        second = smallest(select(distances > least, distances, np.inf))
    return group * GROUP + trailing_zeros(nearest), least, second


@kernel
def find_nearest(values: NDArray, described: Any, labels: NDArray, best: NDArray, second: NDArray) -> bool:
    """Write each row's label and, unless they are empty, its least squared distance and a tight bound of the next.

    Give up, and return False, on a row too long to square, or once the grid proves too coarse to save work.
    `described` is what `layouts.for_groups` gives for the centres.
    """
    columns, origin, scale, slack, fours, squares = described
    tile, pairs = scratch(len(origin) * lanes(values), values.dtype), scratch(len(origin) // 2 * ROWS, np.int32)
    lengths, leasts = scratch(np.intp(ROWS), np.float32), scratch(np.intp(ROWS), values.dtype)
    zero, n_groups, measures, extra = broad(lengths), len(columns), best.size > 0, 0
    table, rests = scratch(n_groups * lanes(zero), np.float32), scratch(np.intp(ROWS), np.float32)
    for start in range(0, len(values), ROWS):
        if 6 * extra > (start + 8 * ROWS) * n_groups:
            return False
        if not round_rows(values, start, origin, scale, tile, pairs, lengths) < np.inf:
            return False
        for lane in range(0, ROWS, lanes(zero)):
            least_of_groups(pairs, lane, fours, squares, table)
            own, least, rest = zero, fill(zero, np.inf), fill(zero, np.inf)
            for group in range(n_groups):
                keep_rolled()
                own, least, rest = rank(load_as(zero, table, group * lanes(zero)), group, own, least, rest)
            first, ceiling = start + lane, widened(least, 2 * slack, lengths, lane)
            store(labels, first, own)
            for at in range(lanes(zero)):
                keep_rolled()
                row = np.uintp(first + at)
                found = _nearest_in(values, first + at, columns, np.intp(labels[row]), measures)
                labels[row], leasts[np.uintp(at)] = found[:2]
                if measures:
                    second[row] = found[2]
            if bits(rest <= ceiling):
                rest = fill(zero, np.inf)
                for group in range(n_groups):
                    rounded = load_as(zero, table, group * lanes(zero))
                    open_lanes = bits(rounded <= ceiling) & bits(own != group)
                    if measures:
                        rest = minimum(select(rounded > ceiling, rounded, np.inf), rest)
                    while open_lanes:
                        at, extra = trailing_zeros(open_lanes), extra + 1
                        open_lanes &= open_lanes - 1
                        row, held = np.uintp(first + at), item(leasts, at)
                        label, distance, after = _nearest_in(values, first + at, columns, group, measures)
                        if measures:
                            second[row] = min(second[row], after, max(held, distance))
                        if distance < held or (distance == held and label < labels[row]):
                            labels[row], leasts[np.uintp(at)] = label, distance
            if measures:
                store(rests, np.intp(0), maximum(sqrt(rest) - slack, 0.0))
                for at in range(0, lanes(zero), lanes(values)):
                    bound = load_as(fill(values, 0.0), rests, at) * (1 / scale)
                    store(best, first + at, load(leasts, at))
                    store(second, hidden(first + at), minimum(bound * bound, load(second, first + at)))
    return True
